"""How the terminal, the HTML file and the dashboard word a replay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.figures import UNKNOWN, dollars, number, percent
from toolscope.plural import count
from toolscope.render.columns import Column, dollar_column, text_column
from toolscope.render.finding_wording import agent_of, catch
from toolscope.replay.build import PolicyFigures, Recommendation, Replay, change_of
from toolscope.replay.choose import NOTABLE_SHARE
from toolscope.report.headline import Figures

NOTHING_TO_RECOMMEND = "No way to cache, compact or mask that you can set is sure to pay here."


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
    Column("What the model loses", "lossless", loss, "text", ("modest",)),
)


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
        saves = f"{one['policy']} saves {_saving(one)}, {catch(one)}".rstrip(", ")
        yield f"{rank}. {f'For {agent}, ' if agent else ''}{saves}.", one["advice"]


def notable(rows: Sequence[PolicyFigures]) -> list[PolicyFigures]:
    return [row for row in rows if abs(change_of(row)) >= NOTABLE_SHARE]


def reason_lines(rows: Sequence[PolicyFigures]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for row in rows:
        if row["reason"]:
            alike.setdefault(row["reason"], []).append(row["policy"])
    return [f"{' and '.join(names)}: {reason}" for reason, names in alike.items()]


def _saving(one: Recommendation) -> str:
    if not one["saving_usd"]:
        return f"{number(one['saving_tokens'])} tokens, {percent(one['saving_share'])} of the input"
    margin = f" (give or take {dollars(one['saving_usd_margin'])})" if one["saving_usd_margin"] else ""
    return f"{dollars(one['saving_usd'])}{margin}, {percent(one['saving_share'])} of the input cost"
