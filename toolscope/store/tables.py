"""How a fold reads its own tables, as far as the SQL is the same for both engines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from toolscope.analysis.assemble.correlation import CORRELATION_REACH_NS
from toolscope.analysis.tables.tabulate import task_key
from toolscope.records import Record, TaskKey
from toolscope.store.codec import unpack
from toolscope.store.interface import Correlations, Entry, Waiting

MINUTE_NS = 60 * 10**9
# Some models number their calls from 0 in every run, so one key can lead to any number of tasks.
TASKS_A_CORRELATION = 8


class Tables(ABC):
    def records(self, key: TaskKey) -> list[Record]:
        return [record for packed in self.packed_tasks([task_key(key)]).values() for record in unpack(packed)]

    def entries(self, keys: Collection[int]) -> dict[int, Entry]:
        sql = f"""SELECT task_key, fold, size, {self._microseconds("stored_at")} FROM _records
            WHERE task_key IN {self._listed(keys)}"""
        return {row[0]: Entry(*row) for row in self._rows(sql)} if keys else {}

    def waiting(self) -> list[Waiting]:
        first, last = self._microseconds("min(stored_at)"), self._microseconds("max(stored_at)")
        sql = f"""SELECT waits_for, trace, sum(size), {first}, {last}, max(urgency) FROM _records
            WHERE waits_for <> 0 GROUP BY waits_for, trace"""
        return [Waiting(*row) for row in self._rows(sql)]

    def parcels(self, keys: Collection[int]) -> dict[int, int]:
        sql = f"SELECT task_key, waits_for FROM _records WHERE waits_for <> 0 AND waits_for IN {self._listed(keys)}"
        return dict(self._rows(sql)) if keys else {}

    @abstractmethod
    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]: ...

    @abstractmethod
    def _rows(self, sql: str) -> list[Any]: ...

    @abstractmethod
    def _listed(self, keys: Collection[int]) -> str:
        """What may follow `IN`."""

    @abstractmethod
    def _microseconds(self, time: str) -> str: ...


def within_reach(minute: str, correlations: Correlations) -> str:
    """The condition that a stored key was used near enough in time to these. Some keys have no time, and 0."""
    minutes = [used // MINUTE_NS for used, _ in correlations.values() if used] or [0]
    reach = CORRELATION_REACH_NS // MINUTE_NS
    near = f"{minute} BETWEEN {min(minutes) - reach} AND {max(minutes) + reach}"
    return near if len(minutes) == len(correlations) else f"({minute} = 0 OR {near})"
