"""Work that is too slow for a fold: long tasks whose new records wait, and tasks with a stale stamp.

Each piece is read, analysed with the store let go, and written unless somebody else got there first. So
folds, readers and alerts carry on meanwhile, and a kill costs only the piece in hand.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

from toolscope.analysis.assemble.ownership import links
from toolscope.analysis.tables.rows import TaskRows
from toolscope.settings import Settings
from toolscope.store.codec import UNREADABLE, unpack
from toolscope.store.fold.merge import Change, FoldedTask, analysed, by_task, merged
from toolscope.store.fold.plan import Database, save, waiting_for
from toolscope.store.fold.version import analysis_settings, stamp
from toolscope.store.interface import Reader, Store, on_progress

# What one transaction of a rebuild takes in.
SLICE_RECORDS = 15_000
_SLICE_TASKS = 2000
_UNKNOWN_SIZE = 50  # the first store format did not count a task's records
# A long task is analysed again when it has grown by this share, which keeps its total cost linear,
_GROWTH = 0.5
# or when new records have waited this long for each record that it has: ten times what the analysis takes.
_WAIT_SECONDS_A_RECORD = 0.001
_FOLLOW_SECONDS = 2

# For each store: this process's stamp, and the store's last fold when it first looked with that stamp.
_first_looks: dict[str, tuple[int, int]] = {}


def long_tasks(reader: Reader, *, due_only: bool) -> list[int]:
    waiting = reader.query(
        """SELECT waits_for, sum(size) AS size, min(stored_at) AS since FROM _records WHERE waits_for <> 0
        GROUP BY waits_for"""
    )
    if not (waiting and due_only):
        return [row["waits_for"] for row in waiting]
    found = reader.query(
        "SELECT task_key, size FROM _records WHERE task_key IN (SELECT waits_for FROM _records WHERE waits_for <> 0)"
    )
    sizes = defaultdict(int, ((row["task_key"], row["size"]) for row in found))
    now = datetime.fromtimestamp(time.time(), timezone.utc).replace(tzinfo=None)
    return [
        row["waits_for"]
        for row in waiting
        if row["size"] >= _GROWTH * (size := sizes[row["waits_for"]])
        or abs((now - row["since"]).total_seconds()) >= _WAIT_SECONDS_A_RECORD * size
    ]


def last_fold(reader: Reader) -> int:
    return reader.query("SELECT max(fold) AS fold FROM _records")[0]["fold"] or 0


def first_look(store: Store, reader: Reader) -> int:
    own = stamp(store.settings)
    if _first_looks.get(store.location, (0, 0))[0] != own:
        _first_looks[store.location] = own, last_fold(reader)
    return _first_looks[store.location][1]


def stale(settings: Settings, since_fold: int) -> str:
    """The condition for a task that this process analyses again unasked.

    What another process rebuilds after our first look is left alone. Otherwise two processes with different
    settings or versions would undo each other's work for ever.
    """
    return f"waits_for = 0 AND analysis <> {stamp(settings)} AND (fold <= {since_fold} OR NOT rebuilt)"


def count_tasks(reader: Reader, condition: str) -> int:
    return int(reader.query(f"SELECT count(*) AS tasks FROM _records WHERE {condition}")[0]["tasks"])


def is_behind(store: Store, reader: Reader, *, due_only: bool = False) -> bool:
    condition = stale(store.settings, first_look(store, reader))
    return bool(count_tasks(reader, condition) or long_tasks(reader, due_only=due_only))


def catch_up(store: Store) -> None:
    finish_long_tasks(store, due_only=False)
    with store.snapshot() as database:
        condition = stale(store.settings, first_look(store, database))
    rebuild(store, condition)


def follow(store: Store, since_fold: int) -> None:
    """For the server: rebuild stale tasks, and finish long ones as they fall due, until none is due."""
    for _ in slices(store, stale(store.settings, since_fold)):
        finish_long_tasks(store, due_only=True)
    while finish_long_tasks(store, due_only=True):
        time.sleep(_FOLLOW_SECONDS)


def finish_long_tasks(store: Store, *, due_only: bool) -> int:
    with store.snapshot() as database:
        keys = long_tasks(database, due_only=due_only)
    for key in keys:
        _finish_long_task(store, key)
    return len(keys)


def rebuild(store: Store, condition: str = "waits_for = 0") -> int:
    """Analyse these tasks again, and return how many there were."""
    done, tell = 0, on_progress.get()
    for done, total in slices(store, condition):
        tell(done, total)
    return done


def slices(store: Store, condition: str) -> Iterator[tuple[int, int]]:
    """Rebuilds the newest tasks first. Yields how many are done and their total, around each slice."""
    with store.snapshot() as database:
        # Whatever is written from now on has a later fold, so the work has an end.
        condition = f"{condition} AND fold <= {last_fold(database)}"
        total = count_tasks(database, condition)
    done = 0
    while done < total:
        yield done, total
        done = min(total, done + (_rebuild_slice(store, condition) or total))
    if total:
        yield total, total


def _rebuild_slice(store: Store, condition: str) -> int:
    with store.snapshot() as database:
        found = database.query(
            f"SELECT task_key, size FROM _records WHERE {condition} ORDER BY fold DESC LIMIT {_SLICE_TASKS}"
        )
        seen = database.entries(_first_slice(found))
        stored = database.packed_tasks(seen)
    settings = analysis_settings(store.settings)
    tasks = [_analysed_again(key, packed, settings) for key, packed in stored.items()]

    def write(database: Database) -> None:
        now = database.entries(seen)
        untouched = [task for task in tasks if now.get(task.key) == seen[task.key]]
        save(database, Change({task.key for task in untouched}, untouched), settings, rebuilt=True)

    if tasks:
        store.change(write)
    return len(tasks)


def _first_slice(found: list[dict[str, Any]]) -> list[int]:
    keys, size = [], 0
    for row in found:
        keys.append(row["task_key"])
        if (size := size + (row["size"] or _UNKNOWN_SIZE)) >= SLICE_RECORDS:
            break
    return keys


def _analysed_again(key: int, packed: bytes, settings: Settings) -> FoldedTask:
    try:
        records = unpack(packed)
    except UNREADABLE as error:
        return FoldedTask(key, packed, {}, TaskRows(), ("", f"#{key}"), 0, type(error).__name__)
    # A task is named after one of its records, though the others may have joined it under names of their own.
    first = by_task(records).get(key, records)[0]
    return analysed((first.variant, first.task_id), records, packed, settings)._replace(key=key)


def _finish_long_task(store: Store, key: int) -> None:
    with store.snapshot() as database:
        found = database.query("SELECT task_key FROM _records WHERE waits_for = $key", {"key": key})
        pieces = database.packed_tasks([row["task_key"] for row in found])
    if not pieces:
        return
    records = [record for packed in pieces.values() for record in unpack(packed)]
    sought = links(records)
    with store.snapshot() as database:
        entries = database.entries({key, *by_task(records), *database.linked_tasks(sought)})
        seen = {key: entry for key, entry in entries.items() if not entry.waits_for}
        stored = database.packed_tasks(seen)
    old, new = merged(stored, records, store.settings)

    def write(database: Database) -> None:
        keys = old | {task.key for task in new}
        now = database.entries(keys | pieces.keys())
        changed = {it for it in keys if now.get(it) != seen.get(it)}
        if key in changed or not (changed | pieces.keys()) <= now.keys():
            return  # another process has done this work, or has pruned
        # A short task that grew meanwhile waits for the next round, so that steady traffic cannot starve us.
        again = [waiting_for(key, unpack(packed)) for packed in database.packed_tasks(changed).values()]
        save(database, Change(old | changed | pieces.keys(), [*new, *again]), store.settings)

    store.change(write)
