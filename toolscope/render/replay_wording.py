"""How the terminal, the HTML file and the dashboard word a replay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.figures import UNKNOWN, dollars, number, percent
from toolscope.plural import count
from toolscope.render.columns import Column, dollar_column, share_column, text_column
from toolscope.render.finding_wording import agent_of, catch
from toolscope.replay.build import PolicyFigures, Recommendation, Replay, change_of
from toolscope.replay.choose import NOTABLE_SHARE
from toolscope.report.headline import Figures

NOTHING_TO_RECOMMEND = "No way to cache, compact or mask that you can set is sure to pay here."
HOW_TO_WRITE = """\
* `mask=N[,every=M][,over=T]`: replace all but the newest N results with a placeholder, once M more have
come and the input would pass T tokens.
* `compact=T[,summary=S]`: replace the history with a summary when the input would pass T tokens.
* `cap=N`: cut every result at N tokens.
* `cache=5m`, `cache=1h`: cache the prompt for that long.
* `minify`: send JSON results in their shortest form.
* `TOOL:cap=N[,fetch=PERCENT]`, `TOOL:drop=FIELD,FIELD`, `TOOL:minify`, `TOOL:tsv`: change one tool's results.
* `without=TOOL,TOOL`, `instructions=N`: shorten the opening prompt.
* `refill`: after a cut, Claude Code and Codex compact later, at the size where they did before.
* The `policy` of any finding in `toolscope report --json`, such as `tool_output_token_limit=5000`.

Join policies with `+`, as in `mask=10,every=30+cache=1h`."""
_EXAMPLES = 3


def signed(change: float | None) -> str:
    if change is None:
        return UNKNOWN
    return "0%" if abs(change) < 0.0005 else f"{change:+.1%}" if abs(change) < 0.1 else f"{change:+,.0%}"


def loss(policy: Figures) -> str:
    return "nothing" if policy["lossless"] else "some" if policy["modest"] else "much"


def sentence(policy: Figures) -> str:
    return f"{policy['description'][:1].upper()}{policy['description'][1:]}."


def _break_even(policy: Figures) -> str:
    return "" if policy["break_even_calls"] is None else f"{signed(policy['break_even_calls'])} calls"


POLICIES = (
    text_column("Policy", "policy"),
    Column("Input tokens", "input_tokens"),
    Column("Change", "tokens_change", lambda row: signed(row["tokens_change"])),
    dollar_column("Input cost", "input_usd"),
    Column("Change", "cost_change", lambda row: signed(row["cost_change"])),
    Column("Break-even", "break_even_calls", _break_even),
    Column("What the model loses", "lossless", loss, "text"),
)
VALUES_LOST = share_column("Quoted values lost", "values_lost_share")


def recorded_line(replay: Replay) -> str:
    recorded = replay["recorded"]
    cost = "" if recorded["input_usd"] is None else f"{dollars(recorded['input_usd'])} for "
    cached = recorded["cache_read_share"]
    return (
        f"Recorded: {cost}{number(recorded['input_tokens'])} input tokens in "
        f"{count(replay['tasks'], 'task')}"
        + ("." if cached is None else f". Where the source says, {percent(cached)} was read from the cache.")
    )


def recommendations(replay: Replay) -> Iterator[tuple[str, str]]:
    """For each recommended policy, what it saves and how to adopt it."""
    for rank, one in enumerate(replay["recommended"], 1):
        agent = agent_of(one, replay["recommended"])
        saves = f"{one['policy']} saves {saving_of(one)}, {catch(one)}".rstrip(", ")
        yield f"{rank}. {f'For {agent}, ' if agent else ''}{saves}.", one["advice"]


def notable(rows: Sequence[PolicyFigures]) -> list[PolicyFigures]:
    return [row for row in rows if abs(change_of(row)) >= NOTABLE_SHARE]


def reason_lines(rows: Sequence[PolicyFigures]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for row in rows:
        if row["reason"]:
            alike.setdefault(row["reason"], []).append(row["policy"])
    return [f"{' and '.join(names)}: {reason}" for reason, names in alike.items()]


def saving_of(one: Recommendation) -> str:
    if not one["saving_usd"]:
        return f"{number(one['saving_tokens'])} tokens, {percent(one['saving_share'])} of the input"
    margin = f" (give or take {dollars(one['saving_usd_margin'])})" if one["saving_usd_margin"] else ""
    return f"{dollars(one['saving_usd'])}{margin}, {percent(one['saving_share'])} of the input cost"


def loss_lines(policy: Figures) -> Iterator[str]:
    """What a policy would have hidden from the model."""
    if policy["values_lost"]:
        yield (
            f"{policy['policy']} would have hidden {number(policy['values_lost'])} of the "
            f"{count(policy['values_quoted'], 'value')} that the model quoted from results, "
            f"in {count(policy['tasks_affected'], 'task')}."
        )
    for example in policy["examples"][:_EXAMPLES]:
        # A log that is one JSON document has all its calls on line 1.
        where = f":{example['line']}" if example["line"] > 1 else f", task {example['task_id']}"
        yield f"  `{example['value']}` from {example['tool']}, at {example['file']}{where}"
    quoted = [field for field in policy["fields"] if field["values_lost"]]
    for field in sorted(quoted, key=lambda field: -field["values_lost"]):
        lost = f"{count(field['values_lost'], 'value')} in {count(field['tasks_affected'], 'task')}"
        yield f"  Dropping only {field['field']} hides {lost} ({percent(field['values_lost_share'])})."
    if others := [field["field"] for field in policy["fields"] if not field["values_lost"]]:
        yield f"  Never quoted, though the model may well have used them: {', '.join(others)}."
