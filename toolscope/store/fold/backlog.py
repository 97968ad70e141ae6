"""Work that is too much for one fold: all the records that wait, long tasks, and tasks of another version.

It goes in slices, so folds, readers and alerts carry on between them, and a kill costs only the slice in hand.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from functools import partial

from toolscope.analysis.assemble.correlation import correlation_keys
from toolscope.analysis.tables.rows import TaskRows
from toolscope.settings import Settings
from toolscope.store.codec import UNREADABLE, unpack
from toolscope.store.fold import due
from toolscope.store.fold.commit import save
from toolscope.store.fold.merge import AnalysedTask, Rewrite, analysed, by_task, merged, unpacked
from toolscope.store.fold.plan import copies_for, plan_analysis
from toolscope.store.fold.version import analysis_version
from toolscope.store.interface import Database, Snapshot, Store, StoreReader, on_progress
from toolscope.store.portions import in_portions

# What one transaction takes in: of tasks analysed beforehand, and of those analysed while alerts wait.
SLICE_RECORDS = 15_000
LOCKED_SLICE_RECORDS = 6000
_SLICE_TASKS = 2000
_UNKNOWN_SIZE = 50  # the first store format did not count a task's records
_FOLLOW_SECONDS = 1


def has_stale_tasks(reader: StoreReader) -> bool:
    return bool(_count(reader, _stale(reader)))


def is_behind(snapshot: Snapshot) -> bool:
    return bool(_count(snapshot, f"waits_for <> 0 OR {_stale(snapshot)}"))


def catch_up(store: Store) -> None:
    """For a reader, which sees every record, as this version analyses it."""
    analyse_waiting(store)
    rebuild(store, stale_only=True)


def follow(store: Store, *, rebuild_stale: bool) -> None:
    """For whoever watches: analyse long tasks as they fall due, until none is."""
    for _ in _rebuilding(store, stale_only=True) if rebuild_stale else ():
        _analyse_long_tasks(store, due_only=True)
    while _analyse_long_tasks(store, due_only=True):
        time.sleep(_FOLLOW_SECONDS)


def analyse_waiting(store: Store, *, long_ones_when_due: bool = False) -> None:
    with store.snapshot() as snapshot:
        groups = due.waiting_groups(snapshot)
    short = (group for group in groups if not group.is_long)
    for some in in_portions(short, lambda group: group.stored + group.size, LOCKED_SLICE_RECORDS):
        store.change(partial(analyse_now, keys={key for group in some for key in group.keys}))
    if groups:
        _analyse_long_tasks(store, due_only=long_ones_when_due)


def rebuild(store: Store, *, stale_only: bool = False) -> int:
    """Analyse stored tasks again, and return how many there were."""
    done, tell = 0, on_progress.get()
    for done, total in _rebuilding(store, stale_only=stale_only):
        tell(done, total)
    return done


def analyse_now(database: Database, keys: Collection[int]) -> None:
    save(database, plan_analysis(database, keys))


def _stale(reader: StoreReader) -> str:
    return f"waits_for = 0 AND analysis <> {analysis_version(reader.settings)}"


def _count(reader: StoreReader, condition: str) -> int:
    return int(reader.query(f"SELECT count(*) AS tasks FROM _records WHERE {condition}")[0]["tasks"])


def _rebuilding(store: Store, *, stale_only: bool) -> Iterator[tuple[int, int]]:
    """Rebuilds the newest tasks first. Yields how many are done and their total, around each slice."""
    with store.snapshot() as snapshot:
        # Whatever is written from now on has a later fold, so the work has an end.
        condition = f"{_stale(snapshot) if stale_only else 'waits_for = 0'} AND fold <= {snapshot.revision}"
        total = _count(snapshot, condition)
    done = 0
    while done < total:
        yield done, total
        rebuilt = _rebuild_slice(store, condition)
        done = min(total, done + rebuilt) if rebuilt else total  # others may have done the rest
    if total:
        yield total, total


def _rebuild_slice(store: Store, condition: str) -> int:
    """It is analysed with the store let go, and each task is written unless somebody else got there first."""
    with store.snapshot() as snapshot:
        found = snapshot.query(
            f"SELECT task_key, size FROM _records WHERE {condition} ORDER BY fold DESC LIMIT {_SLICE_TASKS}"
        )
        first = next(in_portions(found, lambda row: row["size"] or _UNKNOWN_SIZE, SLICE_RECORDS), [])
        seen = snapshot.entries([row["task_key"] for row in first])
        stored, settings = snapshot.packed_tasks(seen), snapshot.settings
    tasks = [_analysed_again(key, packed, settings) for key, packed in stored.items()]

    def write(database: Database) -> None:
        now = database.entries(seen) if database.settings == settings else {}
        untouched = [task for task in tasks if now.get(task.key) == seen[task.key]]
        save(database, Rewrite({task.key for task in untouched}, untouched, []))

    if tasks:
        store.change(write)
    return len(tasks)


def _analysed_again(key: int, packed: bytes, settings: Settings) -> AnalysedTask:
    try:
        records = unpack(packed)
    except UNREADABLE as error:
        return AnalysedTask(key, packed, {}, TaskRows(), ("", f"#{key}"), 0, type(error).__name__)
    # A task is named after one of its records, though the others may have joined it under names of their own.
    first = by_task(records).get(key, records)[0]
    return analysed((first.variant, first.task_id), records, packed, settings)._replace(key=key)


def _analyse_long_tasks(store: Store, *, due_only: bool) -> int:
    with store.snapshot() as snapshot:
        long = [group for group in due.waiting_groups(snapshot) if group.is_long]
    chosen = [group for group in long if group.is_due() or not due_only]
    for group in chosen:
        _analyse_long_task(store, group.keys)
    return len(chosen)


def _analyse_long_task(store: Store, keys: set[int]) -> None:
    """It is analysed with the store let go, so other tasks may change meanwhile."""
    with store.snapshot() as snapshot:
        parcels = snapshot.packed_tasks(snapshot.parcels(keys))
    if not parcels:
        return
    records = unpacked(parcels)
    sought = correlation_keys(records)
    with store.snapshot() as snapshot:
        seen = snapshot.entries({*keys, *by_task(records), *snapshot.correlated_tasks(sought)})
        stored, settings = snapshot.packed_tasks(seen), snapshot.settings
    rewrite = merged(stored, records, settings)
    longest = max(rewrite.tasks, key=lambda task: task.size).key if rewrite.tasks else min(keys)

    def write(database: Database) -> None:
        written = rewrite.old | {task.key for task in rewrite.tasks}
        now = database.entries(written | parcels.keys())
        changed = {key for key in written if now.get(key) != seen.get(key)}
        if (
            longest in changed
            or not (changed | parcels.keys()) <= now.keys()
            or database.settings != settings
        ):
            return  # another process has done this work, or has pruned
        # A short task that came or grew meanwhile waits for the next round, so that traffic cannot starve us.
        late = changed | (database.correlated_tasks(sought).keys() - seen.keys())
        again = [copies_for(longest, unpack(packed)) for packed in database.packed_tasks(late).values()]
        save(database, Rewrite(rewrite.old | changed | parcels.keys(), rewrite.tasks, again))

    store.change(write)
