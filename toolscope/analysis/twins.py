"""Counts each call once, however many spans and hooks reported it."""

from __future__ import annotations

from collections import deque
from typing import Any

from msgspec.structs import replace

from toolscope.analysis.contexts import Call
from toolscope.records import OWN_ORIGIN, ModelCall, Record, Size, Task, ToolCall

# Reports of one call start close together; this many other calls may start in between.
_NEIGHBOURS = 32
# `model_call(response)` comes just after the instrumented request that it repeats.
REPORTING_LAG_NS = 5 * 10**9
_USAGE = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "output_tokens")


def merge_twins(records: list[Record]) -> list[Record]:
    """Fold each second report of a call into the first. A plain span stays in its place, as a parent."""
    by_id = {record.id: record for record in records}
    wrappers = _wrapping_model_calls(records, by_id)
    merged: list[Record] = []
    recent: dict[type, deque[tuple[int, list[Any]]]] = {
        kind: deque(maxlen=_NEIGHBOURS) for kind in (ToolCall, ModelCall)
    }
    one_origin = len({record.origin for record in records if not isinstance(record, Task)}) < 2
    for record in records:
        if record.id in wrappers:
            merged.append(_as_span(record, record.parent_id))
            continue
        if isinstance(record, Task) or one_origin:
            merged.append(record)
            continue
        if found := _find_twin(record, recent[type(record)], by_id):
            position, reports = found
            reports.append(record)
            first: Any = merged[position]
            merged[position] = _combine(first, record)
            merged.append(_as_span(record, first.id))
        else:
            recent[type(record)].append((len(merged), [record]))
            merged.append(record)
    return merged


def _as_span(record: Record, parent_id: str) -> Task:
    return Task(id=record.id, task_id=record.task_id, parent_id=parent_id, started_at=record.started_at)


def _ancestors(record: Record, by_id: dict[str, Record]) -> list[Record]:
    """Its parents, up to the nearest tool call."""
    found: list[Record] = []
    while (parent := by_id.get(record.parent_id)) is not None and len(found) < 16:
        found.append(record := parent)
        if isinstance(parent, ToolCall):
            break
    return found


def _wrapping_model_calls(records: list[Record], by_id: dict[str, Record]) -> set[str]:
    """Model spans that only repeat the usage of model spans inside them."""
    inside: dict[str, list[ModelCall]] = {}
    for record in records:
        if isinstance(record, ModelCall) and record.parent_id:
            outer = next((up for up in _ancestors(record, by_id) if isinstance(up, ModelCall)), None)
            if outer is not None:
                inside.setdefault(outer.id, []).append(record)
    wrappers = set()
    for outer_id, inner in inside.items():
        wrapper = by_id[outer_id]
        if len(inner) == 1 and inner[0].origin != wrapper.origin:
            continue  # twins, which each may know something
        if any(call.input_tokens for call in inner) or not getattr(wrapper, "input_tokens", None):
            wrappers.add(outer_id)
        else:
            wrappers.update(call.id for call in inner)
    return wrappers


def _find_twin(
    call: Call, recent: deque[tuple[int, list[Any]]], by_id: dict[str, Record]
) -> tuple[int, list[Any]] | None:
    above = {record.id for record in _ancestors(call, by_id)}
    likeness: Any = _model_likeness if isinstance(call, ModelCall) else _tool_likeness
    best, best_score = None, 0
    for entry in reversed(recent):
        reports = entry[1]
        if all(report.origin != call.origin for report in reports):
            score = max(likeness(report, call, report.id in above) for report in reports)
            if score > best_score:
                best, best_score = entry, score
    return best


def _model_likeness(first: ModelCall, second: ModelCall, nested: bool) -> int:
    """0 for different calls; higher for better evidence that they are one."""
    overlaps = second.started_at <= first.ended_at
    if nested:
        return 3
    if first.response_id and first.response_id == second.response_id:
        return 3 if overlaps or first.input_tokens == second.input_tokens else 0
    if first.input_tokens is None or second.input_tokens is None:
        within = overlaps and second.ended_at <= first.ended_at
        return int(within and second.parent_id in ("", first.parent_id))
    same = (first.input_tokens, first.output_tokens) == (second.input_tokens, second.output_tokens)
    lag = REPORTING_LAG_NS if OWN_ORIGIN in (first.origin, second.origin) else 0
    return 2 * (same and second.started_at <= first.ended_at + lag)


def _tool_likeness(first: ToolCall, second: ToolCall, nested: bool) -> int:
    # MCP clients prefix a tool's name with its server's.
    same_name = first.tool.endswith(second.tool) or second.tool.endswith(first.tool)
    same_result = bool(first.result and second.result and 0 != first.result.digest == second.result.digest)
    if first.call_id and second.call_id:
        return 4 * (same_name and first.call_id == second.call_id)
    if nested:
        return 3 * (same_name or (same_result and second.origin == OWN_ORIGIN))
    overlaps = second.started_at <= first.ended_at
    return (overlaps and same_name) * (1 + (same_result or first.arguments == second.arguments))


def _quality(size: Size | None) -> int:
    return 0 if size is None else 1 + (size.tokens is not None) + (size.basis == "counted")


def _combine(outer: Call, inner: Call) -> Call:
    """The outer report, with its gaps filled from the inner."""
    gaps = {
        name: value
        for name in outer.__struct_fields__
        if name not in ("parent_id", "context", "agent", "held")
        and getattr(outer, name) in (None, "", (), "none")
        and (value := getattr(inner, name)) is not None
    }
    if isinstance(outer, ModelCall) and isinstance(inner, ModelCall):
        # The inner report is nearer to the wire.
        if inner.input_tokens is not None:
            gaps.update({name: value for name in _USAGE if (value := getattr(inner, name)) is not None})
        if outer.held is None or (inner.held and all(_quality(held.size) == 3 for held in inner.held)):
            gaps["held"] = inner.held
    if isinstance(outer, ToolCall) and isinstance(inner, ToolCall):
        ours = inner.origin == OWN_ORIGIN and inner.result is not None
        if ours or _quality(inner.result) > _quality(outer.result):
            gaps["result"] = inner.result
            if _quality(outer.result) == 3 and outer.delivered is None:
                gaps["delivered"] = outer.result
    return replace(outer, **gaps)
