"""Joins a log's task with another that has the same calls: a copy of the log, a part of it, or live reports."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from toolscope.analysis.assemble.evidence import (
    NEAR_NS,
    UUID,
    Billed,
    are_other_replies,
    call_ids,
    is_logged,
    provider_ids,
    usage_key,
    with_bills,
)
from toolscope.records import Call, ModelCall, Record, TaskEvent, TaskKey

# A call is compared with this many others that have its id or its usage.
_COMPARED = 8
_NAMED, _AFTER_FILE, _AFTER_TRACE = range(3)


class _Joinable(NamedTuple):
    """Of tasks that join, the first in this order gives its name."""

    naming: int
    precedence: int  # a log that was given a variant, then live reports, then a log with no variant
    since: int
    variant: str
    task_id: str
    logged: bool
    has_ids: bool


def in_reported_sessions(records: list[Record]) -> list[Record]:
    """A resumed session's log repeats the calls of the one before. A live report shows which session made each."""
    repeatable = {record.service for record in records if record.trace_id and is_logged(record)}
    sessions = {
        (record.service, name): record.task_id
        for record in records
        if record.origin and record.service in repeatable and record.named_by == "conversation"
        if not isinstance(record, TaskEvent)
        for name in provider_ids(record)
    }

    def placed(record: Record) -> Record:
        if record.trace_id and is_logged(record) and not isinstance(record, TaskEvent):
            for name in provider_ids(record):
                if (session := sessions.get((record.service, name), record.task_id)) != record.task_id:
                    return replace(record, task_id=session)
        return record

    return list(map(placed, records)) if sessions else records


def join_logs(tasks: dict[TaskKey, list[Record]]) -> dict[TaskKey, TaskKey]:
    """For each task that belongs to another, the other."""
    kinds = {
        (is_logged(record), record.named_by == "file") for records in tasks.values() for record in records
    }
    if len(kinds) < 2 and (True, True) not in kinds:  # all are live, or all are logs that name their tasks
        return {}
    described = {_describe(key, records): records for key, records in tasks.items()}
    leaders: dict[_Joinable, _Joinable] = {}

    def leader(task: _Joinable) -> _Joinable:
        while task in leaders:
            task = leaders[task]
        return task

    for _, first, second in sorted({*_pairs(described), *_named_in_files(described)}):
        first, second = sorted((leader(first), leader(second)))
        if first != second and _may_join(first, second):
            leaders[second] = first
    return {(task.variant, task.task_id): (leader(task).variant, leader(task).task_id) for task in leaders}


def log_keys(records: Iterable[Record]) -> Iterator[tuple[str, int, bool]]:
    """The correlation keys by which `join_logs` and `settle_runs` find stored tasks: name, time, and if it moves.

    Most have no time, since a log that states none is dated by its file.
    """
    named: set[tuple[str, str]] = set()
    opened: set[tuple[str, type]] = set()
    for record in records:
        logged, guessed = is_logged(record), record.named_by == "file"
        if (record.task_id, record.named_by) not in named and (logged or record.named_by == "conversation"):
            named.add((record.task_id, record.named_by))
            yield f"session:{record.task_id}", 0, True
            yield from ((f"session:{name}", 0, True) for name in UUID.findall(record.task_id) if guessed)
        if record.run:
            yield f"run:{record.run_sizes}", 0, record.run_so_far == record.run
        if isinstance(record, TaskEvent):
            if record.totals_after:
                yield f"total:{record.totals_after}", 0, False
            if record.forked_after:
                yield f"total:{record.forked_after}", 0, True
        elif logged and record.trace_id:  # its trace is its id already
            continue
        elif logged:
            names = call_ids(record)
            yield from ((name, 0, True) for name in (names if guessed else names[:1]))
            if guessed and not record.run:  # a whole copy of its log may have made a trace of each call
                yield record.id, record.started_at, True
            if record.service and (usage := usage_key(record)):
                yield usage, record.started_at, guessed
        elif (record.task_id, type(record)) not in opened:  # one shared call is enough to find the task
            opened.add((record.task_id, type(record)))
            yield from ((name, 0, False) for name in provider_ids(record))


def _describe(key: TaskKey, records: list[Record]) -> _Joinable:
    calls = [record for record in records if not isinstance(record, TaskEvent)]
    ways = {call.named_by for call in calls}
    naming = _NAMED if ways - {"file", "trace"} else _AFTER_FILE if "file" in ways else _AFTER_TRACE
    logged = any(map(is_logged, calls))
    since = min(record.imported_at or record.started_at for record in records)
    precedence = 1 if not logged else 0 if key[0] else 2
    return _Joinable(naming, precedence, since, *key, logged, any(map(provider_ids, calls)))


def _may_join(first: _Joinable, second: _Joinable) -> bool:
    """Two names that were stated stay two tasks, and so does one log that was imported under two variants."""
    if first.task_id != second.task_id and second.naming == _NAMED:
        return False
    if first.variant == second.variant:
        return True
    if first.logged and second.logged:
        return False
    # Live reports take their variant from the service's version, which a log does not state.
    return first.task_id == second.task_id or not (first if first.logged else second).variant


def _pairs(tasks: Mapping[_Joinable, list[Record]]) -> Iterator[tuple[int, _Joinable, _Joinable]]:
    """Tasks that share a call, with 0 where an id shows it, and 2 where only its usage does."""
    seen: dict[str, deque[tuple[_Joinable, Billed]]] = defaultdict(lambda: deque(maxlen=_COMPARED))
    for task in sorted(tasks):
        own = []
        for billed in with_bills(tasks[task]):
            usage = usage_key(billed.call)
            for key in filter(None, (*call_ids(billed.call), usage)):
                own.append((key, billed))
                for other, theirs in seen.get(key, ()):
                    if not (task.logged or other.logged) or billed.contradicts(theirs):
                        continue
                    if key != usage:
                        yield 0, other, task
                    elif _usage_tells(other, task, theirs.call, billed.call):
                        yield 2, other, task
        for key, billed in dict(own).items():
            seen[key].append((task, billed))


def _usage_tells(first: _Joinable, second: _Joinable, theirs: Call, ours: Call) -> bool:
    """Runs of one prompt may use the same tokens, so this counts only where nothing better can."""
    if not (isinstance(ours, ModelCall) and isinstance(theirs, ModelCall)) or are_other_replies(ours, theirs):
        return False
    apart = abs(ours.started_at - theirs.started_at)
    if first.logged != second.logged:
        return first.task_id == second.task_id and apart <= NEAR_NS
    if second.has_ids or not ours.service or ours.service != theirs.service or (ours.run and theirs.run):
        return False
    # A log that still has its opening dates each call as its other copies do.
    return apart <= (0 if ours.run_so_far else NEAR_NS)


def _named_in_files(tasks: Iterable[_Joinable]) -> Iterator[tuple[int, _Joinable, _Joinable]]:
    """A file that has lost its header may still have its session's id in its name."""
    by_name = {(task.variant, task.task_id): task for task in tasks}
    for task in tasks:
        for name in UUID.findall(task.task_id) if task.naming == _AFTER_FILE else ():
            if session := by_name.get((task.variant, name)):
                yield 1, session, task
