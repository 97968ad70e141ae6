"""The fold: merge new records into the tasks that they touch, and analyse those again."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

from toolscope.analysis.assemble.ownership import assign_tasks, links
from toolscope.analysis.cost.charges import Pricing, unpriced
from toolscope.analysis.cost.rates import listed_rates
from toolscope.analysis.tables.rows import TaskRows
from toolscope.analysis.tables.tabulate import tabulate, task_key
from toolscope.analysis.task import analyse
from toolscope.errors import warn_once
from toolscope.records import Record, TaskKey
from toolscope.settings import Settings
from toolscope.store.codec import pack, unpack
from toolscope.store.fold.version import analysis_settings
from toolscope.store.schema import ROW_TABLES

Links = Mapping[int, tuple[int, bool]]

# Some models number their calls from 0 in every run, so one link can lead to any number of tasks.
TASKS_PER_LINK = 8
_INTEGERS = {
    table: attrgetter("task_key", *(name for name, column in columns.items() if column.kind == "integer"))
    for table, columns in ROW_TABLES.items()
}


class FoldedTask(NamedTuple):
    key: int
    packed: bytes
    links: Links
    rows: TaskRows
    name: TaskKey
    size: int  # how many records
    failure: str = ""
    waits_for: int = 0  # set when these are only records that wait to join that task


class Change(NamedTuple):
    old: set[int]
    new: list[FoldedTask]


class Tasks(Protocol):
    def linked_tasks(self, links: Links) -> Collection[int]:
        """Stored tasks that share one of these links, where a record on either side may move along it."""

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]: ...

    def replace_tasks(self, old: Collection[int], new: Sequence[FoldedTask]) -> None:
        """Remove the old tasks and add the new, all or nothing."""


def merge_records(tasks: Tasks, records: Sequence[Record], settings: Settings) -> None:
    """For tasks that are kept in memory, inside an agent, which must not pay for loading the prices."""
    stored = tasks.packed_tasks({*by_task(records), *tasks.linked_tasks(links(records))})
    if any(change := merged(stored, records, settings, unpriced)):
        tasks.replace_tasks(*change)


def merged(
    stored: Mapping[int, bytes],
    records: Sequence[Record],
    settings: Settings,
    pricing: Pricing = listed_rates,
) -> Change:
    """What becomes of these stored tasks when the records join them."""
    change = Change(set(stored), [])
    earlier = [record for packed in stored.values() for record in unpack(packed)]
    settings = analysis_settings(settings)
    for name, members in assign_tasks([*earlier, *records]).items():
        key, packed = task_key(name), pack(members)
        if stored.get(key) == packed:
            change.old.remove(key)
        else:
            change.new.append(analysed(name, members, packed, settings, pricing))
    return change


def analysed(
    name: TaskKey, records: list[Record], packed: bytes, settings: Settings, pricing: Pricing = listed_rates
) -> FoldedTask:
    """A task that cannot be analysed keeps its records, and does not hold up the others."""
    try:
        rows, failure = tabulate(name, analyse(records, settings), pricing), ""
        _check_range(rows)
    except Exception as error:
        if is_strict(error):
            raise
        rows, failure = TaskRows(), type(error).__name__
        warn_once("analysis", f"a task's analysis failed with {failure}. `toolscope report` names the task.")
    return FoldedTask(task_key(name), packed, links(records), rows, name, len(records), failure)


def is_strict(error: Exception) -> bool:
    """Whether the user has asked to see this error's traceback. A number out of range is not our fault."""
    return bool(os.environ.get("TOOLSCOPE_STRICT")) and not isinstance(error, OverflowError)


def by_task(records: Iterable[Record]) -> dict[int, list[Record]]:
    """Grouped by the key of the task that each record itself names."""
    groups: dict[TaskKey, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.variant, record.task_id].append(record)
    return {task_key(name): group for name, group in groups.items()}


def _check_range(rows: TaskRows) -> None:
    """Each field of a record is bounded, but their sums and products are not."""
    for table, integers in _INTEGERS.items():
        for row in getattr(rows, table):
            if max(map(abs, filter(None, integers(row)))) >= 2**63:
                raise OverflowError
