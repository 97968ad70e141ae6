"""A comparison in words, for the terminal and the dashboard alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from toolscope.figures import signed_dollars
from toolscope.plural import count
from toolscope.report.compare import MIN_TASKS
from toolscope.report.diff import Diff
from toolscope.report.headline import Figures

VERDICTS = {
    "lower": "clearly lower",
    "higher": "clearly higher",
    "no_clear_difference": "no clear difference",
    "missing_usage": "too much usage is missing to tell",
    "too_few_tasks": f"too few tasks to tell (under {MIN_TASKS} on one side)",
    "unpriced": "a model has no price",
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


class Measure(NamedTuple):
    title: str
    change: Figures
    unit: str = "%"


def measures(diff: Diff) -> list[Measure]:
    """What was compared. The verdict is about the first."""
    per_task = [
        Measure("Input tokens per task", diff["input_tokens_per_task_change"]),
        Measure("Cost per task", diff["cost_per_task_change"]),
    ]
    if diff["basis"] == "task":
        return per_task
    return [
        Measure("Input tokens per resolved task", diff["input_tokens_per_resolved_task_change"]),
        Measure("Resolve rate", diff["resolve_rate_change"], " points"),
        *per_task,
    ]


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
                f"{change:+,} from {it['operation']}"
                for it in tool["operations"]
                if it["operation"] and (change := it["carried_tokens_per_task_change"] or 0) / tokens >= 0.25
            ]
            if moved and len(tool["operations"]) > 1:
                text += f", with {' and '.join(moved[:2])}"
            yield tokens, text
