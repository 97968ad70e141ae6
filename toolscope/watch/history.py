"""Tells what is happening now from what the logs already held.

It goes by when a log grew, and not by the times in it, which may be missing or from another machine's clock.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

from msgspec.structs import replace

from toolscope.alerts.incidents import Incident
from toolscope.alerts.stored import StoredIncidents
from toolscope.analysis.tables.tabulate import pair_key, task_key
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store import StoreReader
from toolscope.store.queries import sessions


class NewIncidents(StoredIncidents):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._began = time.time()
        self._history: dict[int, float] = {}  # for each task that was there: the time of its last record
        # By pair key, since a log's task may be stored under any variant.
        self._grown_at: dict[int, float] = {}

    def note_history(self, reader: StoreReader, *, still_written: bool) -> None:
        """A first import takes a while. If logs are `still_written`, the rows of that while are no history."""
        now = time.time()
        self._history = {
            key: self._began if still_written and self._began < ended_at <= now else ended_at
            for key, ended_at in sessions.last_times(reader).items()
        }

    def note_records(self, records: Iterable[Record]) -> None:
        for task_id in {record.task_id for record in records}:
            self._grown_at[pair_key(task_id)] = time.time()

    def grown_since(self, since: float) -> dict[int, float]:
        return {key: grown_at for key, grown_at in self._grown_at.items() if grown_at > since}

    def read(self, reader: StoreReader, since: float) -> list[Incident]:
        self._grown_at = self.grown_since(min(since, time.time() - sessions.ACTIVE_SECONDS))
        return list(map(self._retimed, self._read(reader, since, self.grown_since(since))))

    def _retimed(self, incident: Incident) -> Incident:
        """An incident whose `last_at` is 0 raises no alert, though one that is already open stays so."""
        grown_at = self._grown_at.get(pair_key(incident.task_id))
        active_at = grown_at or min(incident.active_at, time.time())
        history_ends = self._history.get(task_key((incident.variant, incident.task_id)), 0)
        # A new file may repeat an old session, as when one is resumed or a folder is copied.
        is_new = incident.last_at > history_ends and (incident.ongoing or incident.last_at > self._began)
        return replace(incident, active_at=active_at, last_at=active_at if is_new else 0)
