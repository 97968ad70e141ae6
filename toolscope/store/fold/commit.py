"""Carries out a fold in a database of either engine, and sets aside what it cannot take."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from toolscope.errors import StoreError
from toolscope.records import Record
from toolscope.store.fold.due import microseconds_now
from toolscope.store.fold.late_outcomes import copied_to_variants
from toolscope.store.fold.merge import Rewrite, by_task, is_strict
from toolscope.store.fold.plan import plan_fold
from toolscope.store.fold.version import analysis_version
from toolscope.store.interface import Database, TableRows, Trigger
from toolscope.store.schema import ROW_TABLES, CorrelationRow, RecordsRow
from toolscope.store.tables import MINUTE_NS


def fold_records(
    database: Database, records: Sequence[Record], *, trigger: Trigger | None = None, thorough: bool = True
) -> list[Record]:
    """Returns the records that could not be taken in, for the caller to set aside."""

    def attempt(some: Sequence[Record]) -> Rewrite | None:
        try:
            return plan_fold(database, some, trigger=trigger, thorough=thorough)
        except (StoreError, OSError, MemoryError):
            raise
        except Exception as error:
            if is_strict(error):
                raise
            return None

    records = copied_to_variants(records, database)
    refused: list[Record] = []
    if (rewrite := attempt(records)) is None:
        groups = by_task(records)
        for key in _at_fault(attempt, groups, list(groups)):
            refused += groups.pop(key)
        if (rewrite := attempt([record for group in groups.values() for record in group])) is None:
            return list(records)
    save(database, rewrite)
    return refused


def save(database: Database, rewrite: Rewrite) -> None:
    if not any(rewrite):
        return
    now, version = microseconds_now(), analysis_version(database.settings)
    rows: TableRows = {"_records": list(rewrite.parcels), "_correlations": []}
    for task in rewrite.tasks:
        rows["_records"].append(
            row := RecordsRow(task.key, task.packed, task.size, now, version, task.failure)
        )
        if task.failure:
            row.variant, row.task_id = task.name
        rows["_correlations"] += (
            CorrelationRow(task.key, key, used // MINUTE_NS, moves)
            for key, (used, moves) in task.correlations.items()
        )
    for table in ROW_TABLES:
        rows[table] = [row for task in rewrite.tasks for row in getattr(task.rows, table)]
    database.write(rewrite.old, rows)


def _at_fault(
    attempt: Callable[[Sequence[Record]], Rewrite | None], groups: dict[int, list[Record]], keys: list[int]
) -> list[int]:
    """Of tasks whose records cannot be folded together, those that fail alone."""
    if len(keys) <= 1:
        return keys
    return [
        key
        for half in (keys[: len(keys) // 2], keys[len(keys) // 2 :])
        if attempt([record for key in half for record in groups[key]]) is None
        for key in _at_fault(attempt, groups, half)
    ]
