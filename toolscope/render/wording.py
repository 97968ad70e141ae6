"""The sentences that the terminal, the HTML file and the dashboard share. Each takes a report, or a part of one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from toolscope.figures import SYMPTOMS, dollars, number, percent
from toolscope.plural import count
from toolscope.report.headline import Figures

_NAMES_SHOWN = 6
_NEARLY_ALL = 0.95


class Lead(NamedTuple):
    """The figure that a report opens with."""

    tokens: int | None
    usd: float | None
    unit: str


def lead(report: Figures) -> Lead:
    if (tokens := report["input_tokens_per_resolved_task"]) is not None:
        return Lead(tokens, report["cost_per_resolved_task_usd"], "per resolved task")
    return Lead(report["input_tokens_per_task"], report["cost_per_task_usd"], "per task")


def tools_by_cost(report: Figures) -> list[Figures]:
    """A tool without a price stands where its tokens would at the average rate."""
    rate = (report["input_usd"] or 1) / (report["input_tokens"] or 1)

    def weight(tool: Figures) -> float:
        return float((tool["carried_tokens"] or 0) * rate if tool["cost_usd"] is None else tool["cost_usd"])

    return sorted(report["tools"], key=weight, reverse=True)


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
    return count(number_of, "miss", "misses")


def call_place(call: Figures | None, task_id: str = "") -> str:
    """Where to find a finding's example call, without a log's folder.

    Where the text stands beside a `task_id`, a log that is named after that task is not named again.
    """
    if call is None:
        return ""
    source = PurePath(call["source"] or "").name
    if task_id and source.startswith(f"{task_id}."):
        return f"line {source.rpartition(':')[2]}" if names_a_line(call) else f"turn {call['turn']:,}"
    if names_a_line(call):
        return source
    where = source.removesuffix(":1") if source else call["trace_id"] and f"trace {call['trace_id']}"
    return f"turn {call['turn']:,}" + (f", {where}" if where else "")


def names_a_line(call: Figures) -> bool:
    """A log that is one JSON document has all its calls on line 1."""
    return bool(call["source"]) and not call["source"].endswith(":1")


def tool_lines(defined: Figures | None, guards: Sequence[Figures]) -> list[str]:
    """What stands under the table of tools."""
    return [*([_definitions_line(defined)] if defined else []), *map(_guard_line, guards)]


def _definitions_line(defined: Figures) -> str:
    line = f"Tool definitions: {number(defined['tokens'])} tokens a request"
    if defined["carried_tokens"] is not None:
        line += f", {number(defined['carried_tokens'])} in all"
    if unused := defined["never_called"]:
        more = f" and {len(unused) - _NAMES_SHOWN:,} more" if len(unused) > _NAMES_SHOWN else ""
        line += f". Never called: {', '.join(unused[:_NAMES_SHOWN])}{more}"
    return f"{line}."


def _guard_line(guard: Figures) -> str:
    if guard["tokens_after"] >= guard["tokens_before"]:
        return f"Guard {guard['guard']} on {guard['tool']}: it stepped in on {count(guard['calls'], 'call')}."
    return (
        f"Guard {guard['guard']} on {guard['tool']}: {guard['tokens_before']:,} tokens became "
        f"{guard['tokens_after']:,} in {count(guard['calls'], 'call')}, saving {guard['saved_tokens']:,} carried."
    )


def telling_symptoms(report: Figures) -> list[Figures]:
    """Leaves out a repeated error that a stall finding already tells of."""
    stalling = {one["tool"] for one in report["findings"] if one["kind"] == "stall"}
    return [
        one for one in report["symptoms"] if one["kind"] != "repeated_error" or one["tool"] not in stalling
    ]


def symptom_line(symptom: Figures) -> str:
    tool = f" ({symptom['tool']})" if symptom["tool"] else ""
    return f"Symptom in {count(symptom['tasks'], 'task')}: {SYMPTOMS[symptom['kind']]}{tool}."
