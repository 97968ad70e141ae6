"""Keeps one version of each record, and puts the records in order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from toolscope.analysis.assemble.evidence import is_logged
from toolscope.analysis.assemble.runs import settle_runs
from toolscope.records import ModelCall, Record, ToolCall


def distinct(records: Iterable[Record]) -> list[Record]:
    """One record for each identity, in order of time. The choice does not depend on the order of arrival."""
    kept: dict[tuple[object, ...], Record] = {}
    for record in settle_runs(records):
        identity = (type(record), record.variant, record.trace_id or record.task_id, record.id, record.run)
        rival = kept.setdefault(identity, record)
        if rival is not record and rival != record:
            kept[identity] = _in_first_task(_better(record, rival), min(record, rival, key=time_order))
    return parents_first(sorted(kept.values(), key=time_order))


def time_order(record: Record) -> tuple[int, int, str, str, str, int]:
    return record.started_at, -record.ended_at, record.id, record.trace_id, record.task_id, record.run


def parents_first(records: list[Record]) -> list[Record]:
    """A span from a machine whose clock is behind, or coarse, seems to start before its parent."""
    if not any(record.parent_id for record in records):
        return records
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


def _in_first_task(fullest: Record, first: Record) -> Record:
    """A fork's copy of a call may say more than the original, but the call stays in the task that made it."""
    if is_logged(first) and first.task_id != fullest.task_id and first.started_at < fullest.started_at:
        return replace(fullest, task_id=first.task_id, started_at=first.started_at)
    return fullest


def _better(first: Record, second: Record) -> Record:
    """Which of two different versions of one record stands."""
    if first.imported_at == second.imported_at:
        if (ours := _completeness(first)) != (theirs := _completeness(second)):
            return first if ours > theirs else second
        # Nothing speaks for either, but the order of arrival must not decide.
        return max(first, second, key=repr)
    older, newer = (first, second) if first.imported_at < second.imported_at else (second, first)
    if older.labels != newer.labels:  # an import adds labels and changes them, but takes none away
        labels = tuple(sorted(dict((*older.labels, *newer.labels)).items()))
        older, newer = replace(older, labels=labels), replace(newer, labels=labels)
    if older.measured_with != newer.measured_with:
        return newer  # a new version or new settings measured it again
    # The same import again must change nothing, so that its tasks are not even written again.
    unchanged = replace(newer, imported_at=older.imported_at) == older
    return older if unchanged or _completeness(older) > _completeness(newer) else newer


def _completeness(record: Record) -> tuple[object, ...]:
    known: tuple[object, ...]
    if isinstance(record, ToolCall):
        size = record.result
        known = (size is not None, bool(size and size.digest), bool(size and size.basis == "counted"))
        known += (record.tool != "unknown", bool(size and size.truncation != "none"))
    elif isinstance(record, ModelCall):
        counted = all(held.size is None or held.size.basis == "counted" for held in record.held or ())
        known = (record.input_tokens or 0, record.output_tokens or 0, record.held is not None, counted)
        known += (len(record.issued), record.writes_summary, bool(record.model))
    else:
        known = (record.outcome != "unknown", record.decided_at, record.ended_at > 0, record.dropped)
    return (not record.provisional, *known, -record.started_at, record.ended_at)
