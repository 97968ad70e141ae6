"""Keeps one copy of each record, and puts the records in order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from toolscope.records import ModelCall, Record, ToolCall


def distinct(records: Iterable[Record]) -> list[Record]:
    """One record for each identity, in order of time. The choice does not depend on the order of arrival."""
    kept: dict[tuple[object, ...], Record] = {}
    for record in records:
        identity = (type(record), record.variant, record.trace_id or record.task_id, record.id)
        rival = kept.setdefault(identity, record)
        if rival is not record and rival != record and _replaces(record, rival):
            kept[identity] = record
    return parents_first(sorted(kept.values(), key=time_order))


def time_order(record: Record) -> tuple[int, int, str, str]:
    return record.started_at, -record.ended_at, record.id, record.trace_id


def parents_first(records: list[Record]) -> list[Record]:
    """A span from a machine whose clock is behind, or coarse, seems to start before its parent."""
    # A file that is imported under two variants has each span twice.
    unplaced = Counter((record.trace_id, record.id) for record in records if record.trace_id)
    waiting: dict[tuple[str, str], list[Record]] = defaultdict(list)
    ordered = []
    for record in records:
        if record.parent_id and unplaced.get((record.trace_id, record.parent_id), 0) > 0:
            waiting[record.trace_id, record.parent_id].append(record)
            continue
        ready = [record]
        while ready:
            ordered.append(placed := ready.pop())
            span = placed.trace_id, placed.id
            unplaced[span] = unplaced.get(span, 0) - 1
            if not unplaced[span]:
                ready += reversed(waiting.pop(span, ()))
    # Only spans that are their own ancestors are left.
    return ordered + [record for cycle in waiting.values() for record in cycle]


def _replaces(record: Record, rival: Record) -> bool:
    """Which of two different reports of one record stands."""
    if record.measured_with != rival.measured_with and record.imported_at != rival.imported_at:
        return record.imported_at > rival.imported_at  # a new version or new settings measured it again
    if (own := _completeness(record)) != (other := _completeness(rival)):
        return own > other
    if record.imported_at != rival.imported_at:
        # The same import again must change nothing, so that its tasks are not even written again.
        same = replace(record, imported_at=rival.imported_at) == rival
        return (record.imported_at < rival.imported_at) == same
    return repr(record) > repr(rival)  # nothing speaks for either, but the order of arrival must not decide


def _completeness(record: Record) -> tuple[object, ...]:
    known: tuple[object, ...]
    if isinstance(record, ToolCall):
        size = record.result
        known = (size is not None, bool(size and size.digest), bool(size and size.basis == "counted"))
    elif isinstance(record, ModelCall):
        counted = all(held.size is None or held.size.basis == "counted" for held in record.held or ())
        known = (record.input_tokens or 0, record.output_tokens or 0, record.held is not None, counted)
        known += (len(record.issued),)
    else:
        known = (record.outcome != "unknown", record.decided_at, record.ended_at > 0, record.dropped)
    return (not record.provisional, *known, -record.started_at, record.ended_at)
