"""Finds the tasks of outcomes that were set without a variant. Only a fold can: a writer reads nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from toolscope.analysis.tables.tabulate import pair_key
from toolscope.records import Record, TaskEvent
from toolscope.store.interface import StoreReader


def copied_to_variants(records: Sequence[Record], store: StoreReader) -> Sequence[Record]:
    """The records, and a copy of each such outcome for every other variant that it is meant for."""
    loose = [record for record in records if isinstance(record, TaskEvent) and record.late == "any_variant"]
    if not loose:
        return records
    pairs = ", ".join(map(str, {pair_key(outcome.task_id) for outcome in loose}))
    variants: dict[str, set[str]] = defaultdict(set)
    for row in (
        *store.query(f"SELECT variant, task_id FROM tasks WHERE pair_key IN ({pairs})"),
        *store.query("SELECT DISTINCT variant, task_id FROM _records WHERE waits_for <> 0 OR failure <> ''"),
    ):
        variants[row["task_id"]].add(row["variant"])
    for record in records:
        if not getattr(record, "late", ""):
            variants[record.task_id].add(record.variant)
    # A process that grades one variant of an experiment must not overwrite the others.
    copies = (
        replace(outcome, variant=variant)
        for outcome in loose
        if not (outcome.variant and outcome.variant in variants[outcome.task_id])
        for variant in variants[outcome.task_id] - {outcome.variant}
    )
    return [*records, *copies]
