"""Merges new records into the tasks that they belong to, and analyses those tasks."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from toolscope.analysis.assemble.correlation import correlation_keys, keys_of_spare_tools
from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.cost.charges import Pricing
from toolscope.analysis.cost.rates import listed_rates
from toolscope.analysis.tables.rows import TaskRows
from toolscope.analysis.tables.tabulate import tabulate, task_key
from toolscope.analysis.task import analyse
from toolscope.errors import warn_once
from toolscope.records import Held, Record, TaskKey
from toolscope.settings import Settings
from toolscope.store.codec import pack, unpack
from toolscope.store.interface import Correlations
from toolscope.store.schema import ROW_TABLES, RecordsRow

_INTEGERS = {
    table: attrgetter("task_key", *(name for name, column in columns.items() if column.kind == "integer"))
    for table, columns in ROW_TABLES.items()
    if table not in ("tool_calls", "model_calls")  # no call has more than the totals that it is a part of
}


class AnalysedTask(NamedTuple):
    key: int
    packed: bytes
    correlations: Correlations
    rows: TaskRows
    name: TaskKey
    size: int  # how many records
    failure: str = ""
    spare_tools: Correlations = MappingProxyType({})  # of its tool calls that may be another run's


class Rewrite(NamedTuple):
    """What one transaction does."""

    old: set[int]  # the keys of the tasks and parcels that go
    tasks: list[AnalysedTask]
    parcels: list[RecordsRow]


def merged(
    stored: Mapping[int, bytes],
    records: Sequence[Record],
    settings: Settings,
    pricing: Pricing = listed_rates,
) -> Rewrite:
    """What becomes of these stored tasks when the records join them."""
    rewrite = Rewrite(set(stored), [], [])
    for name, members in assign_tasks([*unpacked(stored), *records]).items():
        key, packed = task_key(name), pack(members)
        if stored.get(key) == packed:
            rewrite.old.remove(key)
        else:
            rewrite.tasks.append(analysed(name, members, packed, settings, pricing))
    return rewrite


def unpacked(stored: Mapping[int, bytes]) -> list[Record]:
    shared: dict[Held, Held] = {}
    return [record for packed in stored.values() for record in unpack(packed, shared)]


def analysed(
    name: TaskKey, records: list[Record], packed: bytes, settings: Settings, pricing: Pricing = listed_rates
) -> AnalysedTask:
    """A task that cannot be analysed keeps its records, and does not hold up the others."""
    try:
        rows, failure = tabulate(name, analyse(records, settings), pricing), ""
        _check_range(rows)
    except Exception as error:
        if is_strict(error):
            raise
        rows, failure = TaskRows(), type(error).__name__
        warn_once("analysis", f"a task's analysis failed with {failure}. `toolscope report` names the task.")
    keys, spare_tools = correlation_keys(records), keys_of_spare_tools(records)
    return AnalysedTask(task_key(name), packed, keys, rows, name, len(records), failure, spare_tools)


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
