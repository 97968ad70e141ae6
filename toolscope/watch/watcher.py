"""Reads what is new in the logs, folds it and alerts on it, until it is told to stop."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from cachetools import LRUCache
from msgspec.structs import replace

from toolscope.alerts.alerter import Alerter, in_store
from toolscope.alerts.monitor import Monitor
from toolscope.alerts.targets import Target
from toolscope.analysis.cost.rates import listed_rates
from toolscope.errors import ToolscopeError
from toolscope.importing.importer import Importer
from toolscope.records import ModelCall
from toolscope.settings import AlertKind, Settings
from toolscope.sources.files import TORN
from toolscope.store import StoreReader, open_store
from toolscope.store.queries.sessions import ACTIVE_SECONDS
from toolscope.watch.history import NewIncidents
from toolscope.watch.logs import Logs
from toolscope.watch.screen import Screen
from toolscope.watch.sessions import Sessions

_BUSY_REST_SECONDS = 0.2
_IDLE_REST_SECONDS = 1
_TABLE_SECONDS = 1.5
# One user has few sessions, and the longest is the one whose loop costs most.
_LONGEST_SUSPECT = 30_000
_KINDS: tuple[AlertKind, ...] = ("loop", "stall", "token_ceiling")


class LogWatcher:
    def __init__(
        self,
        settings: Settings,
        paths: Sequence[Path],
        harnesses: Sequence[str],
        targets: Sequence[Target],
        screen: Screen,
    ) -> None:
        settings = for_coding_agents(settings)
        self._store, self._sessions = open_store(settings), Sessions(settings)
        self._logs = Logs(paths, harnesses, None if settings.store_is_url else Path(self._store.location))
        self._importer, self._incidents = Importer(self._store), NewIncidents(settings)
        # Its record of alerts is its own, since a `serve` on this store sees other incidents.
        alerter = Alerter(targets, settings.alerts, in_store(self._store, "watch"), once=True)
        self._monitor = Monitor(
            self._store,
            alerter,
            self._incidents,
            self._read_sessions,
            read_within=_TABLE_SECONDS,
            longest_suspect=_LONGEST_SUSPECT,
        )
        self._screen, self._targets = screen, ", ".join(target.name for target in targets)
        self._complained: LRUCache[object, bool] = LRUCache(1000)
        self._unread: set[Path] = set()

    def read_history(self, progress: AbstractContextManager[Callable[[float], None]]) -> None:
        """Nothing is printed to a pipe before this is done, so its first line says that we are ready."""
        with progress as on_progress:
            due, _ = self._importer.due(self._logs.to_read())
            self._importer.read_due(due, on_progress)
            # Loading these takes a second, which the first alert cannot spare.
            self._importer.prepare()
            listed_rates(ModelCall(id="", task_id="", model="gpt-5"))
        with self._store.reading() as reader:
            self._incidents.note_history(reader, still_written=self._logs.changes.arrived.is_set())
            self._read_sessions(reader)
        about = f"Store: {self._store.location}. Alerts go to: {self._targets}."
        self._screen.begin(self._logs, self._sessions.shown(time.time()), about)

    def run(self, stop: threading.Event) -> None:
        while not (stop.is_set() or self._screen.is_gone):
            self._read_logs()
            self._monitor.round()
            self._screen.refresh(self._logs.roots, self._sessions.shown(time.time()))
            # Rows come in bursts, which this rest gathers.
            self._monitor.rest(_BUSY_REST_SECONDS)
            if self._monitor.is_idle and self._logs.is_settled:
                self._store.release()
                self._logs.changes.arrived.wait(_IDLE_REST_SECONDS - _BUSY_REST_SECONDS)

    def close(self) -> None:
        self._logs.changes.close()
        self._monitor.close()

    def _read_logs(self) -> None:
        self._unread.update(self._logs.to_read())
        if not self._unread:
            return
        try:
            readings = self._importer.read(sorted(self._unread), self._incidents.note_records)
        except (ToolscopeError, OSError) as error:  # such as a full disk, so the files are tried again
            self._complain_once(str(error), f"The logs cannot be imported just now. {error}")
            return
        self._unread.clear()
        for path, reading in readings.items():
            # A last line that is still being written is read when it is whole.
            damage = [reason for reason in reading.skipped if not reason.endswith(TORN)]
            if reading.changed and reading.readable and damage:
                self._complain_once(path, f"Skipped in {path}: {damage[-1]}")

    def _complain_once(self, about: object, message: str) -> None:
        if not self._complained.get(about):
            self._complained[about] = True
            self._screen.event("problem", message, "yellow")

    def _read_sessions(self, reader: StoreReader) -> None:
        self._sessions.read(reader, self._incidents.grown_since(time.time() - ACTIVE_SECONDS))


def for_coding_agents(settings: Settings) -> Settings:
    """A coding agent reads a large file every few steps, so a result alerts only against a budget that was set."""
    defaults = Settings()
    if settings.alerts.kinds != defaults.alerts.kinds:
        return settings
    budgeted: tuple[AlertKind, ...] = (*_KINDS, "over_budget")
    tools = {
        name: replace(tool, alert_kinds=budgeted) if tool.budget and tool.alert_kinds is None else tool
        for name, tool in settings.tools.items()
    }
    kinds = _KINDS if settings.budget == defaults.budget else budgeted
    return replace(settings, tools=tools, alerts=replace(settings.alerts, kinds=kinds))
