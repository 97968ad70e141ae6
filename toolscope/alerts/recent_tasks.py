"""An agent's recent tasks, kept in memory and folded by the code that folds a store."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from toolscope.alerts.incidents import Facts, Incident, find_incidents, loops_and_stalls
from toolscope.alerts.trigger import AlertTrigger
from toolscope.analysis.cost.charges import unpriced
from toolscope.errors import shield
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store import own_settings
from toolscope.store.codec import pack, unpack
from toolscope.store.fold import due
from toolscope.store.fold.merge import AnalysedTask, Rewrite
from toolscope.store.fold.plan import plan_analysis, plan_fold
from toolscope.store.interface import Correlations, Entry, Waiting
from toolscope.store.schema import RecordsRow
from toolscope.store.tables import TASKS_A_CORRELATION

MAX_TASKS = 2000
MAX_RECORDS = 4000  # of one task; past this, its older half is forgotten
MAX_PARCELS = 10_000
_MAX_BYTES = 8 * 2**20
_LOOK_SECONDS = 1

OnIncident = Callable[[Incident], None]


class _Kept(NamedTuple):
    entry: Entry
    packed: bytes
    correlations: Correlations
    incidents: list[Incident]

    @property
    def weight(self) -> int:
        return len(self.packed) + 400 * len(self.correlations)


class RecentTasks:
    """The `Tasks` of a fold. It forgets those that it has not heard of for longest, and loads no prices."""

    def __init__(self, settings: Settings, on_incident: OnIncident | None = None) -> None:
        self.settings = own_settings.only_these(settings)
        self._alert_settings, self._on_incident = settings, on_incident
        self._trigger = AlertTrigger(settings)
        self._announced: LRUCache[tuple[str, float], bool] = LRUCache(4 * MAX_TASKS)
        self._tasks: dict[int, _Kept] = {}
        self._parcels: dict[int, RecordsRow] = {}
        self._correlated: dict[int, dict[int, bool]] = defaultdict(dict)
        self._bytes, self._next_look = 0, 0.0

    def fold(self, records: Sequence[Record], *, thorough: bool = False) -> None:
        if records:
            self._trigger.note_incidents(self.incidents(0), time.time())
            self._apply(plan_fold(self, records, trigger=self._trigger, thorough=thorough, pricing=unpriced))
        thorough = thorough or len(self._parcels) > MAX_PARCELS
        if thorough or time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            keys = {
                key for group in due.waiting_groups(self) if thorough or group.is_due() for key in group.keys
            }
            if keys:
                self._apply(plan_analysis(self, keys, pricing=unpriced))

    def incidents(self, since: float) -> list[Incident]:
        found = (incident for task in self._tasks.values() for incident in task.incidents)
        return [incident for incident in found if incident.active_at > since]

    def entries(self, keys: Collection[int]) -> dict[int, Entry]:
        return {key: self._tasks[key].entry for key in keys if key in self._tasks}

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        return {
            key: found.packed for key in keys if (found := self._tasks.get(key) or self._parcels.get(key))
        }

    def correlated_tasks(
        self, correlations: Correlations, most: int = TASKS_A_CORRELATION
    ) -> dict[int, set[int]]:
        shared = defaultdict(set)
        for correlation, (_, moves) in correlations.items():
            for key, theirs in list(self._correlated.get(correlation, {}).items())[-most:]:
                if moves or theirs:
                    shared[key].add(correlation)
        return shared

    def waiting(self) -> list[Waiting]:
        return [
            Waiting(row.waits_for, row.trace, row.size, row.stored_at, row.stored_at, row.urgency)
            for row in self._parcels.values()
        ]

    def parcels(self, keys: Collection[int]) -> dict[int, int]:
        return {key: row.waits_for for key, row in self._parcels.items() if row.waits_for in keys}

    def _apply(self, rewrite: Rewrite) -> None:
        for key in rewrite.old:
            if self._parcels.pop(key, None) is None:
                self._forget(key)
        self._parcels.update((row.task_key, row) for row in rewrite.parcels)
        for task in rewrite.tasks:
            self._keep(task)
        while len(self._tasks) > MAX_TASKS or (self._bytes > _MAX_BYTES and len(self._tasks) > 1):
            self._forget(next(iter(self._tasks)))

    def _keep(self, task: AnalysedTask) -> None:
        packed, size = task.packed, task.size
        if size > MAX_RECORDS:
            packed, size = pack(unpack(packed)[-MAX_RECORDS // 2 :]), MAX_RECORDS // 2
        facts = msgspec.convert(task.rows, Facts, from_attributes=True)
        entry, incidents = Entry(task.key, 0, size, 0), find_incidents(facts, self._alert_settings)
        self._tasks[task.key] = kept = _Kept(entry, packed, task.correlations, incidents)
        self._bytes += kept.weight
        for correlation, (_, moves) in task.correlations.items():
            self._correlated[correlation][task.key] = moves
        self._announce(facts)

    def _announce(self, facts: Facts) -> None:
        if self._on_incident is None:
            return
        for incident in loops_and_stalls(facts):
            # Not by its task's id, which a late root span can change.
            if not self._announced.get(mark := (incident.kind, incident.started_at)):
                self._announced[mark] = True
                with shield:
                    self._on_incident(incident)

    def _forget(self, key: int) -> None:
        task = self._tasks.pop(key)
        self._bytes -= task.weight
        for correlation in task.correlations:
            del self._correlated[correlation][key]
            if not self._correlated[correlation]:
                del self._correlated[correlation]
