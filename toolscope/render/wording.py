"""The sentences that the terminal, the HTML file and the dashboard share. Each takes a report, or a part of one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from toolscope.figures import SYMPTOMS, dollars, number, percent
from toolscope.plural import count
from toolscope.report.headline import Figures

_NAMES_SHOWN = 6
_NEGLIGIBLE = 0.02
_NEARLY_ALL = 0.95
_PARTS = {
    "results": "tool results",
    "opening": "opening prompt",
    "definitions": "tool definitions",
    "passes": "compaction and advisor passes",
}
_GROUPS = {True: "Lossless fixes", False: "Fixes that change what the model sees"}


class Lead(NamedTuple):
    """The figure that a report opens with."""

    tokens: int | None
    usd: float | None
    unit: str


class Advised(NamedTuple):
    rank: int
    finding: Figures
    advice: str  # its own, or a pointer to the same advice further up


class FindingGroup(NamedTuple):
    title: str
    lossless: bool
    findings: list[Advised]


def lead(report: Figures) -> Lead:
    if (tokens := report["input_tokens_per_resolved_task"]) is not None:
        return Lead(tokens, report["cost_per_resolved_task_usd"], "per resolved task")
    return Lead(report["input_tokens_per_task"], report["cost_per_task_usd"], "per task")


def is_partial(report: Figures) -> bool:
    return bool(report["model_calls_without_usage"] or report["dropped"])


def cost_of(report: Figures, usd: float) -> str:
    return f"at least {dollars(usd)}" if report["cost"]["unpriced_models"] else dollars(usd)


def scope_line(report: Figures) -> str:
    tasks, missing = report["tasks"], report["model_calls_without_usage"]
    said = [f"{tasks[key]:,} {key}" for key in ("resolved", "failed", "unknown") if tasks[key]]
    said = said if tasks["unknown"] < tasks["total"] else []
    if 0 < report["measured_tasks"] < tasks["total"]:
        said.append(f"{tasks['total'] - report['measured_tasks']:,} without usage")
    about = f" ({', '.join(said)})" if said else ""
    without = f" ({missing:,} without usage)" if missing else ""
    return (
        f"{count(tasks['total'], 'task')}{about} · {count(report['model_calls'], 'model call')}{without} · "
        f"{count(report['tool_calls'], 'tool call')}"
    )


def input_line(report: Figures) -> str:
    """Empty when no usage is known."""
    if not (whole := report["input_tokens"]):
        return ""
    shares = []
    for part, tokens in sorted(report["input_parts"].items(), key=lambda it: -it[1]):
        within = f" ({arguments_share(report)})" if part == "turns" and arguments_share(report) else ""
        if tokens > (_NEGLIGIBLE * whole if part == "unexplained" else 0):
            shares.append(f"{_PARTS.get(part, part)} {percent(tokens / whole)}{within}")
    usd = report["cost"]["usd"]
    cost = "" if usd is None else f" ({cost_of(report, usd)} with output)"
    return f"{'At least ' if is_partial(report) else ''}{whole:,} input tokens{cost}: {', '.join(shares)}"


def arguments_share(report: Figures) -> str:
    """The share of the whole input, not of the turns. Empty when it is unknown or tiny."""
    share = (report["argument_tokens"] or 0) / (report["input_tokens"] or 1)
    return f"tool arguments {percent(share)}" if share >= 0.005 else ""


def cache_line(cache: Figures) -> str:
    """Empty when no source says what was cached."""
    if cache["read_share"] is None:
        return ""
    share = percent(cache["read_share"]) if cache["read_share"] else "None"
    said = f"{share} of the input was read from the cache"
    if cache["stated_share"] < _NEARLY_ALL:
        said += f" (cache use is known for only {percent(cache['stated_share'])} of it)"
    if not cache["misses"]:
        return f"{said}, with no misses." if cache["read_share"] else f"{said}."
    cost = "" if cache["missed_usd"] is None else f", at an extra {dollars(cache['missed_usd'])}"
    return f"{said}. {misses(cache['misses'])} paid again for {cache['missed_tokens']:,} tokens{cost}."


def misses(number_of: int) -> str:
    return f"{number_of:,} {'miss' if number_of == 1 else 'misses'}"


def saving(usd: float | None, tokens: int) -> str:
    """Such as "$3.10 and 458,000 tokens". Empty when nothing is known to be saved."""
    return " and ".join(filter(None, (dollars(usd) if usd else "", f"{tokens:,} tokens" if tokens else "")))


def savings_line(report: Figures) -> str:
    found = count(len(report["findings"]), "finding")
    usd, whole = report["total_saving_usd"], report["cost"]["usd"]
    tokens, together = report["total_saving_tokens"], " together" if len(report["findings"]) > 1 else ""
    if not (usd and whole):
        return f"{found} could save {tokens:,} tokens{together}" if tokens else found
    said = f"{found} could save {dollars(usd)} of {dollars(whole)}{together}"
    if (lossless := report["lossless_saving_usd"]) and lossless < usd:
        said += f", {dollars(lossless)} of it without loss"
    unpriced = any(it["saving_usd"] is None and it["saving_tokens"] for it in report["findings"])
    return f"{said}, and more that has no price" if unpriced else said


def finding_groups(findings: Sequence[Figures], each: int | None = None) -> Iterator[FindingGroup]:
    """The lossless findings and then the others. No advice is given twice.

    With `each`, a group has at most that many, and only a tool's best one, since its fixes overlap.
    """
    given: dict[str, int] = {}
    rank = 0
    for lossless, title in _GROUPS.items():
        group = []
        chosen = [it for it in findings if it["lossless"] == lossless]
        for finding in chosen if each is None else _best_of_each_tool(chosen)[:each]:
            rank += 1
            group.append(Advised(rank, finding, _without_repeats(finding["advice"], rank, given)))
        if group:
            yield FindingGroup(title, lossless, group)


def _without_repeats(advice: str, rank: int, given: dict[str, int]) -> str:
    """`given` has the rank that first gave each piece of advice, and each setting that one opened with."""
    if (first := given.setdefault(advice, rank)) != rank:
        return f"The same as in {first}."
    opening, _, rest = advice.partition(". ")
    if rest and opening.startswith("Set `") and (first := given.setdefault(opening, rank)) != rank:
        return f"The setting in {first} covers this too. {rest}"
    return advice


def _best_of_each_tool(findings: Sequence[Figures]) -> list[Figures]:
    best: dict[str | int, Figures] = {}
    for at, finding in enumerate(findings):
        best.setdefault(finding["tool"] or at, finding)
    return list(best.values())


def call_place(call: Figures | None, *, short: bool = False, task_id: str = "") -> str:
    """Where to find a finding's example call. `short` leaves out a log's folder.

    Where the text stands beside a `task_id`, a log that is named after that task is not named again.
    """
    if call is None:
        return ""
    source = PurePath(call["source"]).name if call["source"] and short else call["source"]
    if task_id and source and source.startswith(f"{task_id}."):
        return f"line {source.rpartition(':')[2]}" if names_a_line(call) else f"turn {call['turn']:,}"
    if names_a_line(call):
        return str(source)
    where = source.removesuffix(":1") if source else call["trace_id"] and f"trace {call['trace_id']}"
    return f"turn {call['turn']:,}" + (f", {where}" if where else "")


def names_a_line(call: Figures) -> bool:
    """A log that is one JSON document has all its calls on line 1."""
    return bool(call["source"]) and not call["source"].endswith(":1")


def definitions_line(defined: Figures) -> str:
    line = f"Tool definitions: {number(defined['tokens'])} tokens a request"
    if defined["carried_tokens"] is not None:
        line += f", {number(defined['carried_tokens'])} in all"
    if unused := defined["never_called"]:
        more = f" and {len(unused) - _NAMES_SHOWN:,} more" if len(unused) > _NAMES_SHOWN else ""
        line += f". Never called: {', '.join(unused[:_NAMES_SHOWN])}{more}"
    return f"{line}."


def guard_line(guard: Figures) -> str:
    return (
        f"Guard {guard['guard']} on {guard['tool']}: {guard['tokens_before']:,} tokens became "
        f"{guard['tokens_after']:,} in {count(guard['calls'], 'call')}, saving {guard['saved_tokens']:,} carried."
    )


def telling_symptoms(report: Figures) -> list[Figures]:
    """Leaves out a repeated error that a stall finding already tells of."""
    stalling = {it["tool"] for it in report["findings"] if it["kind"] == "stall"}
    return [it for it in report["symptoms"] if it["kind"] != "repeated_error" or it["tool"] not in stalling]


def symptom_line(symptom: Figures) -> str:
    tool = f" ({symptom['tool']})" if symptom["tool"] else ""
    return f"Symptom in {count(symptom['tasks'], 'task')}: {SYMPTOMS[symptom['kind']]}{tool}."
