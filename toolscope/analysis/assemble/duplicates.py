"""Counts each call once, however many spans, hooks and logs reported it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

from msgspec.structs import replace

from toolscope.analysis.assemble.bare_tools import with_call_ids
from toolscope.analysis.assemble.candidates import Candidates
from toolscope.analysis.assemble.evidence import (
    NEAR_NS,
    are_other_replies,
    content_keys,
    is_logged,
    resemblance,
    same_result,
)
from toolscope.analysis.assemble.overlaps import merge_overlaps
from toolscope.records import OWN_ORIGIN, Call, ModelCall, Record, Size, TaskEvent, ToolCall

_LAST_WORD = re.compile(r"[^\W_]*$")
_USAGE = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "output_tokens")

# Claude Code's events call every MCP tool "mcp_tool", unless they are told to log details.
_NAMELESS = ("unknown", "mcp_tool")
_ZERO_IS_UNKNOWN = (
    *("reply_digest", "user_digest", "last_text_digest"),
    *("cleared_results", "cleared_tokens", "programmatic"),
    *("thought", "web_searches", "writes_summary"),
)


@dataclass(eq=False)
class _Reports:
    """The reports of one call, in order."""

    reports: list[Any]
    origins: set[str]

    def take(self, other: _Reports) -> None:
        self.reports += other.reports
        self.origins |= other.origins
        other.reports = []


def merge_duplicates(records: list[Record]) -> list[Record]:
    """Fold each second report of a call into the first. A plain span stays in its place, as a parent."""
    if any(isinstance(record, ModelCall) for record in records):
        # `codex exec` prints its calls without ids or times. Any report of the thread's requests has them too.
        records = [record for record in records if record.origin != "codex_exec"]
    return with_call_ids(_merge_reports(merge_overlaps(records, _combine)))


def _merge_reports(records: list[Record]) -> list[Record]:
    by_id = {record.id: record for record in records if record.id}
    repeats, only_children = _nested_model_calls(records, by_id)
    calls = [record for record in records if not isinstance(record, TaskEvent) and record.id not in repeats]
    if not repeats and not only_children and len({call.origin for call in calls}) < 2:
        return records
    groups = _grouped_by_ids(calls, by_id, only_children)
    _group_by_nearness(groups)
    standing: dict[int, Record | None] = {}
    for group in groups:
        if len(group.reports) > 1:
            # A log has the text and the order of its transcript, which live reports may lack.
            first, *others = sorted(group.reports, key=lambda report: not is_logged(report))
            merged = first
            for report in others:
                merged = _combine(merged, report)
                standing[id(report)] = None if report.id == first.id else _as_span(report, first.id)
            standing[id(first)] = merged
    kept = (
        _as_span(record, record.parent_id) if record.id in repeats else standing.get(id(record), record)
        for record in records
    )
    return [record for record in kept if record is not None]


def _grouped_by_ids(
    calls: list[Call], by_id: dict[str, Record], only_children: dict[str, str]
) -> list[_Reports]:
    """Reports are one call if they share an id from the provider, or if one's span is inside the other's."""
    groups: list[_Reports] = []
    of_span: dict[tuple[type, str | None], _Reports] = {}
    named: Candidates[_Reports] = Candidates()
    for call in calls:
        kind, own, keys = type(call), _Reports([call], {call.origin}), _id_keys(call)
        above = [span.id for span in _ancestors(call, by_id) if type(span) is kind]
        found = [of_span[kind, name] for name in above if (kind, name) in of_span]
        for key in keys:
            found += named.open_to(call.origin, key, lambda group: call.origin in group.origins)  # noqa: B023
        if group := of_span.get((kind, only_children.get(call.id))) or _likeliest(own, found, above):
            group.take(own)
        else:
            groups.append(group := own)
        of_span[kind, call.id] = group
        for key in keys:
            named.add(key, group)
    return groups


def _id_keys(call: Call) -> list[Hashable]:
    if isinstance(call, ToolCall):
        return [call.call_id] if call.call_id else []
    # Some relays give every reply one id, so the id alone proves nothing.
    return [(name, call.input_tokens) for name in (call.response_id, call.request_id) if name]


def _group_by_nearness(groups: list[_Reports]) -> None:
    near: Candidates[_Reports] = Candidates()
    for own in groups:
        exact = dict.fromkeys(key for report in own.reports for key in _exact_keys(report))
        loose = dict.fromkeys(map(_loose_key, own.reports))
        found = [group for key in exact for group in _still_near(near, key, own, NEAR_NS)]
        found += (group for key in loose for group in _still_near(near, key, own, 0))
        if group := _likeliest(own, found, ()):
            group.take(own)
        for key in (*exact, *loose):
            near.add(key, group or own)


def _exact_keys(call: Call) -> list[str]:
    if isinstance(call, ToolCall):
        return content_keys(call)
    return [f"input:{call.input_tokens}"] if call.input_tokens is not None else []


def _loose_key(call: Call) -> tuple[str, ...]:
    # MCP clients prefix a tool's name with its server's.
    return tuple(_LAST_WORD.findall(call.tool)[:1]) if isinstance(call, ToolCall) else ()


def _still_near(near: Candidates[_Reports], key: Hashable, own: _Reports, lag: int) -> list[_Reports]:
    since = own.reports[0].started_at - lag

    def is_closed(group: _Reports) -> bool:
        ended = all(max(report.started_at, report.ended_at) < since for report in group.reports)
        return not group.origins.isdisjoint(own.origins) or ended

    return near.open_to(frozenset(own.origins), key, is_closed)


def _likeliest(own: _Reports, candidates: Iterable[_Reports], above: Iterable[str]) -> _Reports | None:
    likeness: Any = _model_likeness if isinstance(own.reports[0], ModelCall) else _tool_likeness
    best, best_score = None, (0, 0)
    for group in candidates:
        if not group.origins.isdisjoint(own.origins):
            continue
        for report, call in product(group.reports, own.reports):
            if strength := likeness(report, call, report.id in above):
                score = (strength, resemblance(report, call))
                if score > best_score:
                    best, best_score = group, score
    return best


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
            only_children[inner[0].id] = outer_id  # reports of one call, and each may know something
        elif any(call.input_tokens for call in inner) or not getattr(by_id[outer_id], "input_tokens", None):
            repeats.add(outer_id)
        else:
            repeats.update(call.id for call in inner)
    return repeats, only_children


def _model_likeness(first: ModelCall, second: ModelCall, nested: bool) -> int:
    """0 for different calls; higher for better evidence that they are one."""
    overlaps = second.started_at <= first.ended_at
    if nested or not set(_id_keys(first)).isdisjoint(_id_keys(second)):
        return 3
    if first.response_id and first.response_id == second.response_id:
        same_output = first.output_tokens == second.output_tokens
        return int(overlaps and (same_output or not _both_billed(first, second)))
    if are_other_replies(first, second):
        return 0
    if not _both_billed(first, second):
        within = overlaps and second.ended_at <= first.ended_at
        return int(within and second.parent_id in ("", first.parent_id))
    if first.input_tokens != second.input_tokens:
        return 0
    same_output = first.output_tokens == second.output_tokens
    if is_logged(first) or is_logged(second):
        return 1 + same_output  # a log may have the output only as it stood when a row was written
    # `model_call(response)` comes after the instrumented request that it repeats.
    return 2 * (same_output and (overlaps or OWN_ORIGIN in (first.origin, second.origin)))


def _both_billed(first: ModelCall, second: ModelCall) -> bool:
    return first.input_tokens is not None and second.input_tokens is not None


def _tool_likeness(first: ToolCall, second: ToolCall, nested: bool) -> int:
    # MCP clients prefix a tool's name with its server's.
    same_name = first.tool.endswith(second.tool) or second.tool.endswith(first.tool)
    if first.call_id and second.call_id:
        nameless = first.tool in _NAMELESS or second.tool in _NAMELESS
        return 4 * ((same_name or nameless) and first.call_id == second.call_id)
    if nested:
        return 3 * (same_name or (second.origin == OWN_ORIGIN and same_result(first, second)))
    alike = (is_logged(first) or is_logged(second)) and resemblance(first, second)
    return int(same_name and (second.started_at <= first.ended_at or bool(alike)))


def _quality(size: Size | None) -> int:
    return 0 if size is None else 1 + (size.tokens is not None) + (size.basis == "counted")


def _combine(outer: Call, inner: Call) -> Call:
    """The outer report, with its gaps filled from the inner."""
    gaps = {
        name: value
        for name in outer.__struct_fields__
        if name not in ("parent_id", "context", "agent", "held", "origin")
        and (
            getattr(outer, name) in (None, "", (), "none")
            or (name in _ZERO_IS_UNKNOWN and not getattr(outer, name))
        )
        and (value := getattr(inner, name)) is not None
    }
    if not outer.ended_at:
        gaps["ended_at"] = inner.ended_at and max(inner.ended_at, outer.started_at)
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
