"""Which tools, operations and other parts of the input account for a change per task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict, TypeVar

from toolscope.findings.evidence import OperationFigures, ToolFigures
from toolscope.report.summary import Summary


class PerTask(TypedDict):
    calls_per_task: float
    carried_tokens_per_task: int | None
    cost_per_task_usd: float | None


class ToolPerTask(PerTask):
    p95_tokens: int | None


class _Changed(TypedDict):
    carried_tokens_per_task_change: int | None
    cost_per_task_change_usd: float | None


class OperationChange(_Changed):
    operation: str
    a: PerTask
    b: PerTask


class ToolChange(_Changed):
    tool: str
    a: ToolPerTask
    b: ToolPerTask
    operations: list[OperationChange]


_Row = TypeVar("_Row", bound=_Changed)


def tool_changes(a: Summary, b: Summary) -> list[ToolChange]:
    """The largest change comes first."""
    before, after = ({tool["tool"]: tool for tool in side.tools} for side in (a, b))
    rows: list[ToolChange] = []
    for name in sorted(before.keys() | after.keys()):
        first, second = _tool_per_task(before.get(name), a), _tool_per_task(after.get(name), b)
        operations = _operation_changes(_operations(before.get(name)), _operations(after.get(name)), a, b)
        rows.append(
            {"tool": name, "a": first, "b": second, **_changed(first, second), "operations": operations}
        )
    return _largest_first(rows)


def part_changes(a: Summary, b: Summary) -> dict[str, int]:
    """For the report's `input_parts`. They sum to the change in input tokens per task, but for rounding."""
    before, after = a.input_parts, b.input_parts
    if before is None or after is None:
        return {}
    return {
        part: round(
            after.get(part, 0) / b.headline["measured_tasks"]
            - before.get(part, 0) / a.headline["measured_tasks"]
        )
        for part in before | after
    }


def _operations(tool: ToolFigures | None) -> dict[str, OperationFigures]:
    return {use["operation"]: use for use in tool["operations"]} if tool else {}


def _operation_changes(
    before: Mapping[str, OperationFigures], after: Mapping[str, OperationFigures], a: Summary, b: Summary
) -> list[OperationChange]:
    rows: list[OperationChange] = []
    for name in sorted(before.keys() | after.keys()):
        first, second = _per_task(before.get(name), a), _per_task(after.get(name), b)
        rows.append({"operation": name, "a": first, "b": second, **_changed(first, second)})
    return _largest_first(rows)


def _tool_per_task(tool: ToolFigures | None, side: Summary) -> ToolPerTask:
    return {**_per_task(tool, side), "p95_tokens": tool["p95_tokens"] if tool else None}


def _per_task(used: ToolFigures | OperationFigures | None, side: Summary) -> PerTask:
    tasks, priced = side.headline["tasks"]["total"], side.headline["input_usd"] is not None
    if used is None:
        return {
            "calls_per_task": 0,
            "carried_tokens_per_task": 0,
            "cost_per_task_usd": 0.0 if priced else None,
        }
    carried, usd = used["carried_tokens"], used["cost_usd"]
    return {
        "calls_per_task": round(used["calls"] / tasks, 2),
        "carried_tokens_per_task": None if carried is None else round(carried / tasks),
        "cost_per_task_usd": None if usd is None else round(usd / tasks, 6),
    }


def _changed(a: PerTask, b: PerTask) -> _Changed:
    tokens, usd = (
        (a["carried_tokens_per_task"], b["carried_tokens_per_task"]),
        (a["cost_per_task_usd"], b["cost_per_task_usd"]),
    )
    return {
        "carried_tokens_per_task_change": None
        if tokens[0] is None or tokens[1] is None
        else tokens[1] - tokens[0],
        "cost_per_task_change_usd": None if usd[0] is None or usd[1] is None else round(usd[1] - usd[0], 6),
    }


def _largest_first(rows: Sequence[_Row]) -> list[_Row]:
    return sorted(rows, key=lambda row: -abs(row["carried_tokens_per_task_change"] or 0))
