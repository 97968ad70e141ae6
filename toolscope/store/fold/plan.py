"""A fold against a database of either engine. It puts off long tasks, and sets aside what it cannot take."""

from __future__ import annotations

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from toolscope.analysis.assemble.ownership import links
from toolscope.analysis.tables.rows import TaskRows
from toolscope.measure import identity_hash
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store.codec import pack
from toolscope.store.fold.late_outcomes import copied_to_variants
from toolscope.store.fold.merge import Change, FoldedTask, Links, by_task, is_strict, merged
from toolscope.store.fold.version import stamp
from toolscope.store.interface import Reader, StoreError
from toolscope.store.schema import ROW_TABLES, LinkRow, RecordsRow

MINUTE_NS = 60 * 10**9
# A task of this many records takes too long to analyse at every fold. Its new records wait for `backlog.py`.
LONG_TASK = 2000

TableRows = dict[str, list[Any]]


class Entry(NamedTuple):
    """A row of `_records`, without its records."""

    task_key: int
    fold: int  # the transaction that wrote it
    size: int
    waits_for: int


class Snapshot(Reader, Protocol):
    def entries(self, keys: Collection[int]) -> dict[int, Entry]: ...

    def linked_tasks(self, links: Links) -> dict[int, set[int]]:
        """The stored tasks that a record may move to or from along these links, each with its links."""


class Database(Snapshot, Protocol):
    def write(self, old: Collection[int], new: TableRows) -> None:
        """Remove these tasks and add these rows, all or nothing."""


def fold_records(database: Database, records: Sequence[Record], settings: Settings) -> list[Record]:
    """Returns the records that could not be taken in, for the caller to set aside."""
    records = copied_to_variants(records, database)
    refused: list[Record] = []
    if (change := _attempt(database, records, settings)) is None:
        groups = by_task(records)
        refused = [
            it for key in _at_fault(database, groups, list(groups), settings) for it in groups.pop(key)
        ]
        rest = [record for group in groups.values() for record in group]
        if (change := _attempt(database, rest, settings)) is None:
            return list(records)
    save(database, change, settings)
    return refused


def save(database: Database, change: Change, settings: Settings, *, rebuilt: bool = False) -> None:
    if not any(change):
        return
    now, analysis = time.time_ns() // 1000, stamp(settings)
    rows: TableRows = {"_records": [], "_links": []}
    for task in change.new:
        name = task.name if task.failure or task.waits_for else (None, None)
        rows["_records"].append(
            RecordsRow(
                task.key, task.packed, task.size, task.waits_for, now, analysis, rebuilt, task.failure, *name
            )
        )
        rows["_links"] += (
            LinkRow(task.key, link, at // MINUTE_NS, moves) for link, (at, moves) in task.links.items()
        )
    for table in ROW_TABLES:
        rows[table] = [row for task in change.new for row in getattr(task.rows, table)]
    database.write(change.old, rows)


def waiting_for(key: int, records: Sequence[Record], *, traced: bool = True) -> FoldedTask:
    """The records, stored unanalysed. If `traced`, later spans of their traces find them and wait too."""
    traces = {record.trace_id: record.started_at for record in records if traced and record.trace_id}
    found = {identity_hash(trace_id): (at, False) for trace_id, at in traces.items()}
    name = (records[0].variant, records[0].task_id)
    return FoldedTask(
        secrets.randbits(63), pack(records), found, TaskRows(), name, len(records), waits_for=key
    )


def _attempt(database: Database, records: Sequence[Record], settings: Settings) -> Change | None:
    try:
        return _plan(database, records, settings)
    except (StoreError, OSError, MemoryError):
        raise
    except Exception as error:
        if is_strict(error):
            raise
        return None


def _at_fault(
    database: Database, groups: dict[int, list[Record]], keys: list[int], settings: Settings
) -> list[int]:
    """Of tasks whose records cannot be folded together, those that fail alone."""
    if len(keys) == 1:
        return keys
    return [
        key
        for half in (keys[: len(keys) // 2], keys[len(keys) // 2 :])
        if _attempt(database, [record for key in half for record in groups[key]], settings) is None
        for key in _at_fault(database, groups, half, settings)
    ]


def _plan(database: Database, records: Sequence[Record], settings: Settings) -> Change:
    """The result of a fold does not depend on the order of arrival, so any record may be put off."""
    groups = by_task(records)
    entries = database.entries(groups)
    waiting = [
        waiting_for(key, groups.pop(key))
        for key in list(groups)
        if len(groups[key]) + (entries[key].size if key in entries else 0) >= LONG_TASK
    ]
    linked = database.linked_tasks(links(_flat(groups)))
    entries.update(database.entries(linked.keys() - entries.keys()))
    long = {key: it.waits_for or key for key, it in entries.items() if it.waits_for or it.size >= LONG_TASK}
    if leads := {link: long[key] for key in linked.keys() & long.keys() for link in linked[key]}:
        waiting += _linked_to_long_tasks(groups, leads)
    stored = database.packed_tasks((groups.keys() | linked.keys()) & entries.keys() - long.keys())
    change = merged(stored, _flat(groups), settings)
    change.new.extend(waiting)
    return change


def _linked_to_long_tasks(groups: dict[int, list[Record]], leads: dict[int, int]) -> list[FoldedTask]:
    """Takes the unnamed spans of a long task's traces out of `groups`.

    Any other link may be chance, such as a tool of the same name. Those records are folded now, so that their
    alerts are not late, and a copy waits in case they belong to the long task after all.
    """
    taken: dict[tuple[int, bool], list[Record]] = defaultdict(list)
    for key, group in list(groups.items()):
        if all(it.named_by == "trace" for it in group) and (
            to := leads.get(identity_hash(group[0].trace_id))
        ):
            taken[to, True] += groups.pop(key)
        elif to := next((leads[link] for link in links(group) if link in leads), None):
            taken[to, False] += group
    return [waiting_for(key, records, traced=traced) for (key, traced), records in taken.items()]


def _flat(groups: dict[int, list[Record]]) -> list[Record]:
    return [record for group in groups.values() for record in group]
