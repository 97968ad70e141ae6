"""A comparison in words, for the terminal and the dashboard alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from toolscope.figures import UNKNOWN, dollars, number, percent, rounded, shortened, signed_dollars
from toolscope.plural import count
from toolscope.render.columns import Column, tool_or_operation
from toolscope.report.compare import MIN_TASKS
from toolscope.report.conclusion import CLEAR, SMALLEST_CHANGE
from toolscope.report.diff import Diff
from toolscope.report.headline import Figures

VERDICTS = {
    "lower": "clearly lower",
    "higher": "clearly higher",
    "no_clear_difference": "no clear difference",
    "missing_usage": "too much usage is missing to tell",
    "too_few_tasks": f"too few tasks to tell (under {MIN_TASKS} on one side)",
    "unpriced": "a model has no price",
    "lengths_differ": "the two sides have no lengths to compare",
}
_CONCLUSIONS = {"better": "Better", "worse": "Worse", "trade_off": "A trade-off", "unclear": "Unclear"}
_BASES = {
    "cost_per_task": ("cost per task", "is"),
    "cost_at_equal_length": ("cost at equal length", "is"),
    "input_tokens_per_task": ("input tokens per task", "are"),
}
_PARTS = {
    "opening": "the opening prompt",
    "definitions": "tool definitions",
    "turns": "the model's and the user's turns",
    "passes": "compaction and advisor passes",
    "unexplained": "input that toolscope cannot explain",
}
# A tool or part is named from this share of the whole change on.
_NOTABLE_SHARE = 0.1
_NAMED = 3
_OPERATIONS_SHOWN = 3
_TOTALS: dict[str, tuple[Callable[[Figures], Any], Callable[[Any], str]]] = {
    "Input tokens per resolved task": (lambda side: side["input_tokens_per_resolved_task"], number),
    "Resolve rate": (lambda side: side["resolve_rate"], percent),
    "Input tokens per task": (lambda side: side["input_tokens_per_task"], number),
    "Cost per task": (lambda side: side["cost_per_task_usd"], dollars),
    "Tasks": (lambda side: side["tasks"]["total"], number),
    "Model calls": (lambda side: side["model_calls"], number),
    "Tool calls": (lambda side: side["tool_calls"], number),
    "Input tokens": (lambda side: side["input_tokens"], number),
    "Cost": (lambda side: side["cost"]["usd"], dollars),
    "Read from the cache": (lambda side: side["cache"]["read_share"], percent),
    "Cache misses": (lambda side: side["cache"]["misses"], number),
    "Loops": (lambda side: side["loop_count"], number),
    "Stalls": (lambda side: side["stall_count"], number),
}


class Measure(NamedTuple):
    title: str
    change: Figures
    sides: str = ""  # A's figure and B's, where each has one
    unit: str = "%"
    better: str = "lower"


def conclusion_line(diff: Diff) -> str:
    """The comparison in one sentence, about side B."""
    figures: Figures = diff
    conclusion, basis = diff["conclusion"], diff["conclusion_basis"]
    cost, calls = figures[f"{basis}_change"], diff["model_calls_per_task_change"]
    opening, (what, verb) = _CONCLUSIONS[conclusion], _BASES[basis]
    if conclusion == "unclear":
        return f"{opening}: {_why_unclear(diff, cost)}"
    if cost["verdict"] in CLEAR:
        spent = f"{what} {verb} {_by(cost)}"
    elif cost["verdict"] == "no_clear_difference":
        spent = f"no clear difference in {what}"
    else:
        spent = "the change in cost is unknown"
    if basis == "cost_at_equal_length":
        spent += f", the typical task is clearly {'cheaper' if cost['verdict'] == 'lower' else 'dearer'} too"
    elif calls["verdict"] == "higher" and conclusion != "better":
        spent += f", with {percent(calls['value'])} more model calls"
    return f"{opening}: {spent}, {_outcomes(diff, cost)}."


def _by(change: Figures) -> str:
    return f"{percent(abs(change['value']))} {change['verdict']}"


def _ends(change: Figures) -> str:
    return " to ".join(percent(change[end], signed=True) for end in ("low", "high"))


def _outcomes(diff: Diff, cost: Figures) -> str:
    verdict = diff["resolve_rate_change"]["verdict"]
    if verdict == "too_few_tasks":
        return "but too few tasks have an outcome to say whether as many are resolved"
    rates = f"{percent(diff['b']['resolve_rate'])} against {percent(diff['a']['resolve_rate'])}"
    if verdict not in CLEAR:
        return f"and the resolve rate shows no clear difference ({rates})"
    joining = "but" if verdict == cost["verdict"] else "and"
    return f"{joining} clearly {'fewer' if verdict == 'lower' else 'more'} tasks are resolved ({rates})"


def _why_unclear(diff: Diff, cost: Figures) -> str:
    needed, at_equal_length = diff["tasks_needed"], diff["cost_at_equal_length_change"]
    calls = diff["model_calls_per_task_change"]
    said = f"{VERDICTS[cost['verdict']]}."
    if cost["verdict"] == "no_clear_difference":
        said = f"no clear difference in {_BASES[diff['conclusion_basis']][0]}"
        seen = []
        if at_equal_length["verdict"] in CLEAR:
            seen.append(f"cost at equal length is {_by(at_equal_length)}")
        if calls["verdict"] in CLEAR:
            seen.append(f"model calls per task are {_by(calls)}")
        elif seen:
            seen.append(
                f"model calls per task changed by {percent(calls['value'], signed=True)} ({_ends(calls)})"
            )
        said += f", though {' and '.join(seen)}." if seen else "."
    if needed is None:
        return said
    if not needed:
        return f"{said} Any change is under about {percent(SMALLEST_CHANGE)}."
    if cost["verdict"] == "too_few_tasks":
        return f"{said} It takes at least {count(needed, 'more task')}."
    return f"{said} About {count(needed, 'more task')} would settle it."


def measures(diff: Figures) -> list[Measure]:
    """What was compared. The JSON's `verdict` is about the first."""

    def sides(key: str, show: Callable[[Any], str] = rounded) -> str:
        return " → ".join(show(diff[side][key]) for side in "ab")

    per_task = [
        Measure(
            "Input tokens per task", diff["input_tokens_per_task_change"], sides("input_tokens_per_task")
        ),
        Measure("Cost per task", diff["cost_per_task_change"], sides("cost_per_task_usd", dollars)),
        Measure("Cost at equal length", diff["cost_at_equal_length_change"]),
        Measure("Model calls per task", diff["model_calls_per_task_change"]),
    ]
    if diff["basis"] == "task":
        return per_task
    tokens = "input_tokens_per_resolved_task"
    return [
        Measure("Input tokens per resolved task", diff[f"{tokens}_change"], sides(tokens)),
        Measure(
            "Resolve rate", diff["resolve_rate_change"], sides("resolve_rate", percent), " points", "higher"
        ),
        *per_task,
    ]


def totals_table(diff: Figures) -> tuple[list[Column], list[Figures]]:
    """Each side's figures, but for those that neither has."""

    def side(key: str) -> Column:
        return Column(shortened(diff[key]["name"], 20), key, lambda row: row["show"](row[key]))

    rows = [
        {"figure": label, "a": read(diff["a"]), "b": read(diff["b"]), "show": show}
        for label, (read, show) in _TOTALS.items()
    ]
    columns = [Column("Figure", "figure", lambda row: row["figure"], "text"), side("a"), side("b")]
    return columns, [row for row in rows if (row["a"], row["b"]) != (None, None)]


def tools_table(diff: Figures, most: int | None = None) -> tuple[list[Column], list[Figures]]:
    """The carried tokens per task of each tool, and under it those of the operations that changed most."""
    rows: list[Figures] = []
    for tool in diff["tools"][:most]:
        operations = tool["operations"][:_OPERATIONS_SHOWN] if len(tool["operations"]) > 1 else []
        for row in (tool, *(one for one in operations if one["carried_tokens_per_task_change"])):
            rows.append(
                {
                    "tool": tool["tool"],
                    "operation": row.get("operation"),
                    **{side: row[side]["carried_tokens_per_task"] for side in "ab"},
                    "change": row["carried_tokens_per_task_change"],
                    "usd": row["cost_per_task_change_usd"],
                    "p95": " → ".join(number(tool[side]["p95_tokens"]) for side in "ab")
                    if row is tool
                    else "",
                }
            )
    return [
        Column("Tool", "tool", tool_or_operation, "name"),
        *(Column(shortened(diff[side]["name"], 20), side) for side in "ab"),
        Column("Change", "change", lambda row: UNKNOWN if row["change"] is None else f"{row['change']:+,}"),
        Column("Cost", "usd", lambda row: signed_dollars(row["usd"])),
        Column("p95", "p95", lambda row: row["p95"]),
    ], rows


def side_notes(diff: Diff) -> list[Figures]:
    sides = (diff["a"], diff["b"])
    return [{**note, "text": f"{side['name']}: {note['text']}"} for side in sides for note in side["notes"]]


def scope_line(diff: Diff) -> str:
    a, b = (count(diff[side]["tasks"]["total"], "task") for side in ("a", "b"))
    paired = f", {diff['paired_tasks']:,} of them paired by id" if diff["paired_tasks"] else ""
    line = f"Compared {diff['compared']}: {a} against {b}{paired}."
    if diff["basis"] == "task":
        line += (
            f" Under {MIN_TASKS} tasks on one side have an outcome, so this compares all tasks, "
            "and cannot tell whether they were resolved as often."
        )
    return line


def causes_line(diff: Diff) -> str:
    """What accounts for a clear change in the input per task. Empty when there is none."""
    direction = {"higher": 1, "lower": -1}.get(diff["input_tokens_per_task_change"]["verdict"], 0)
    whole = abs(sum(diff["input_parts_per_task_change"].values()))
    causes = sorted(
        (cause for cause in _causes(diff) if cause[0] * direction > _NOTABLE_SHARE * whole),
        key=lambda cause: -abs(cause[0]),
    )
    named = "; ".join(text for _, text in causes[:_NAMED])
    return named and f"The largest parts of the change, per task: {named}."


def _causes(diff: Diff) -> Iterator[tuple[int, str]]:
    for part, tokens in diff["input_parts_per_task_change"].items():
        if part in _PARTS:
            yield tokens, f"{_PARTS[part]}, {tokens:+,} tokens"
    for tool in diff["tools"]:
        if tokens := tool["carried_tokens_per_task_change"] or 0:
            usd = tool["cost_per_task_change_usd"]
            text = f"{tool['tool']}, {tokens:+,} tokens" + (f" ({signed_dollars(usd)})" if usd else "")
            moved = [
                f"{change:+,} from {use['operation']}"
                for use in tool["operations"]
                if use["operation"]
                and (change := use["carried_tokens_per_task_change"] or 0) / tokens >= 0.25
            ]
            if moved and len(tool["operations"]) > 1:
                text += f", with {' and '.join(moved[:2])}"
            yield tokens, text
