"""Counts each call once, however many spans and hooks reported it."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolscope.records import OWN_ORIGIN, Call, ModelCall, Record, Size, TaskEvent, ToolCall

# Reports of one call start close together; this many other calls may start in between.
_NEIGHBOURS = 64
# `model_call(response)` comes just after the instrumented request that it repeats.
REPORTING_LAG_NS = 5 * 10**9
_USAGE = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "output_tokens")

# Claude Code's events call every MCP tool "mcp_tool", unless they are told to log details.
_NAMELESS = ("unknown", "mcp_tool")
_ZERO_IS_UNKNOWN = (
    *("reply_digest", "user_digest", "last_text_digest"),
    *("cleared_results", "cleared_tokens", "programmatic"),
)


class _Group(NamedTuple):
    """The reports of one call, and its place among the merged records."""

    position: int
    reports: list[Any]


def merge_copies(records: list[Record]) -> list[Record]:
    """Fold each second report of a call into the first. A plain span stays in its place, as a parent."""
    by_id = {record.id: record for record in records if record.id}
    repeats, only_children = _nested_model_calls(records, by_id)
    if (
        not repeats
        and not only_children
        and len({r.origin for r in records if not isinstance(r, TaskEvent)}) < 2
    ):
        return records
    merged: list[Record] = []
    # For each kind of call: by the ids of their records, and the ids that the model issued.
    by_key: dict[type, dict[str | None, _Group]] = {ToolCall: {}, ModelCall: {}}
    recent: dict[type, deque[_Group]] = {kind: deque(maxlen=_NEIGHBOURS) for kind in (ToolCall, ModelCall)}
    for record in records:
        if isinstance(record, TaskEvent) or record.id in repeats:
            merged.append(record if isinstance(record, TaskEvent) else _as_span(record, record.parent_id))
            continue
        groups = by_key[type(record)]
        issued = [f"call:{record.call_id}"] if isinstance(record, ToolCall) and record.call_id else []
        above = [up.id for up in _ancestors(record, by_id) if type(up) is type(record)]
        known = [groups[key] for key in (*above, *issued) if key in groups]
        group = groups.get(only_children.get(record.id)) or _find_copy(
            record, [*known, *reversed(recent[type(record)])], above
        )
        if group:
            group.reports.append(record)
            first: Any = merged[group.position]
            merged[group.position] = _combine(first, record)
            merged.append(_as_span(record, first.id))
        else:
            recent[type(record)].append(group := _Group(len(merged), [record]))
            merged.append(record)
        groups.update((key, group) for key in (record.id, *issued))
    return merged


def resemblance(first: Record, second: Record) -> int:
    """How much two reports agree on, to pair off calls that ran at the same time."""
    if isinstance(first, ToolCall) and isinstance(second, ToolCall):
        same_arguments = first.arguments is not None and first.arguments == second.arguments
        return same_arguments + _same_result(first, second)
    if isinstance(first, ModelCall) and isinstance(second, ModelCall):
        same_id = "" != first.response_id == second.response_id
        return same_id + (first.issued == second.issued) + (first.context == second.context)
    return 0


def _as_span(record: Record, parent_id: str) -> TaskEvent:
    return TaskEvent(id=record.id, task_id=record.task_id, parent_id=parent_id, started_at=record.started_at)


def _ancestors(record: Record, by_id: dict[str, Record]) -> list[Record]:
    """Its parents, up to the nearest tool call or agent."""
    found: list[Record] = []
    while (parent := by_id.get(record.parent_id)) is not None and len(found) < 16:
        found.append(record := parent)
        if isinstance(parent, ToolCall) or (isinstance(parent, TaskEvent) and parent.agent):
            break
    return found


def _nested_model_calls(records: list[Record], by_id: dict[str, Record]) -> tuple[set[str], dict[str, str]]:
    """Model spans that only repeat others' usage; and the outer span of each that is alone inside one."""
    inside: dict[str, list[ModelCall]] = {}
    for record in records:
        if isinstance(record, ModelCall) and record.parent_id:
            outer = next((up for up in _ancestors(record, by_id) if isinstance(up, ModelCall)), None)
            if outer is not None and outer is not record:
                inside.setdefault(outer.id, []).append(record)
    repeats, only_children = set(), {}
    for outer_id, inner in inside.items():
        if len(inner) == 1 and len(inside.get(inner[0].id, ())) < 2:
            only_children[inner[0].id] = outer_id  # copies of one call, and each may know something
        elif any(call.input_tokens for call in inner) or not getattr(by_id[outer_id], "input_tokens", None):
            repeats.add(outer_id)
        else:
            repeats.update(call.id for call in inner)
    return repeats, only_children


def _find_copy(call: Call, candidates: list[_Group], above: list[str]) -> _Group | None:
    likeness: Any = _model_likeness if isinstance(call, ModelCall) else _tool_likeness
    best, best_score = None, (0, 0)
    for group in candidates:
        if any(report.origin == call.origin for report in group.reports):
            continue
        for report in group.reports:
            if strength := likeness(report, call, report.id in above):
                score = (strength, resemblance(report, call))
                if score > best_score:
                    best, best_score = group, score
    return best


def _model_likeness(first: ModelCall, second: ModelCall, nested: bool) -> int:
    """0 for different calls; higher for better evidence that they are one."""
    overlaps = second.started_at <= first.ended_at
    if nested:
        return 3
    if first.response_id and first.response_id == second.response_id:
        # Some relays give every reply one id, so the id alone proves nothing.
        if first.input_tokens == second.input_tokens:
            return 3
        return int(
            overlaps and (first.output_tokens == second.output_tokens or not _both_billed(first, second))
        )
    if not _both_billed(first, second):
        within = overlaps and second.ended_at <= first.ended_at
        return int(within and second.parent_id in ("", first.parent_id))
    same = (first.input_tokens, first.output_tokens) == (second.input_tokens, second.output_tokens)
    lag = REPORTING_LAG_NS if OWN_ORIGIN in (first.origin, second.origin) else 0
    return 2 * (same and second.started_at <= first.ended_at + lag)


def _both_billed(first: ModelCall, second: ModelCall) -> bool:
    return first.input_tokens is not None and second.input_tokens is not None


def _tool_likeness(first: ToolCall, second: ToolCall, nested: bool) -> int:
    # MCP clients prefix a tool's name with its server's.
    same_name = first.tool.endswith(second.tool) or second.tool.endswith(first.tool)
    if first.call_id and second.call_id:
        nameless = first.tool in _NAMELESS or second.tool in _NAMELESS
        return 4 * ((same_name or nameless) and first.call_id == second.call_id)
    if nested:
        return 3 * (same_name or (second.origin == OWN_ORIGIN and _same_result(first, second)))
    return int(same_name and second.started_at <= first.ended_at)


def _same_result(first: ToolCall, second: ToolCall) -> bool:
    return bool(first.result and second.result and 0 != first.result.digest == second.result.digest)


def _quality(size: Size | None) -> int:
    return 0 if size is None else 1 + (size.tokens is not None) + (size.basis == "counted")


def _combine(outer: Call, inner: Call) -> Call:
    """The outer report, with its gaps filled from the inner."""
    gaps = {
        name: value
        for name in outer.__struct_fields__
        if name not in ("parent_id", "context", "agent", "held")
        and (
            getattr(outer, name) in (None, "", (), "none")
            or (name in _ZERO_IS_UNKNOWN and not getattr(outer, name))
        )
        and (value := getattr(inner, name)) is not None
    }
    if isinstance(outer, ModelCall) and isinstance(inner, ModelCall):
        # The inner report is nearer to the wire.
        if inner.input_tokens is not None:
            gaps.update({name: value for name in _USAGE if (value := getattr(inner, name)) is not None})
        if outer.held is None or (inner.held and all(_quality(held.size) == 3 for held in inner.held)):
            gaps["held"] = inner.held
        # Requests that the outer span could not bill have a report of their own.
        gaps["unbilled_requests"] = min(outer.unbilled_requests, inner.unbilled_requests)
        if inner.input_tokens is not None or outer.input_tokens is not None:
            gaps["usage_gap"] = ""
    if isinstance(outer, ToolCall) and isinstance(inner, ToolCall):
        if outer.tool in _NAMELESS:
            gaps["tool"] = inner.tool
        ours = inner.origin == OWN_ORIGIN and inner.result is not None
        if ours or _quality(inner.result) > _quality(outer.result):
            gaps["result"] = inner.result
            if _quality(outer.result) == 3 and outer.delivered is None:
                gaps["delivered"] = outer.result
    return replace(outer, **gaps)
