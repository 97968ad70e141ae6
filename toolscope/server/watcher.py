"""Folds the store, alerts on it and totals it. It has a process of its own, so that ingest has its own GIL."""

from __future__ import annotations

import contextlib
import gc
import signal
import time
from collections import Counter
from collections.abc import Sequence
from multiprocessing.connection import Connection

from toolscope.alerts.alerter import Alerter, in_store
from toolscope.alerts.incidents import Incident
from toolscope.alerts.state import is_live
from toolscope.alerts.stored import StoredIncidents
from toolscope.alerts.targets import open_targets
from toolscope.errors import logger
from toolscope.server.status import Status
from toolscope.server.totals import Totals
from toolscope.settings import Settings
from toolscope.store import StoreError, open_store
from toolscope.store.fold.background import Follower
from toolscope.store.interface import Busy
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.metrics import totals

_REST_SECONDS = 0.2
# Another process may write to the store for this long before that counts as a problem.
_BUSY_SECONDS = 120
# Totals read the whole store, so they may take no more than one part in this many of our time.
_TOTALS_FACTOR = 20
_DRAIN_SECONDS = 5


class Watcher:
    def __init__(self, settings: Settings, urls: Sequence[str]) -> None:
        self._settings, self._store = settings, open_store(settings)
        self._alerter = Alerter(open_targets(urls), settings.alerts, in_store(self._store))
        self._stored, self._totals = StoredIncidents(settings), Totals()
        self._incidents: list[Incident] = []
        self._read = self._totalled = object()  # the revisions that those stand for
        self._totals_due = self._read_at = 0.0
        self._problem = ""
        self._follower, self._free_at = Follower(self._store), time.monotonic()

    def round(self) -> Status:
        try:
            self._look()
            self._problem = ""
        except (StoreError, OSError) as error:
            if str(error) != self._problem:
                logger.warning("toolscope: alerts and metrics are held up. %s", error)
            self._problem = str(error)
        now = time.time()
        live = Counter[str](
            found.kind for found in self._incidents if is_live(found, now, self._settings.alerts)
        )
        return Status(
            not self._problem, self._read_at, dict(self._totals.counters), live, self._alerter.counts
        )

    def rest(self) -> None:
        try:
            self._store.rest(_REST_SECONDS)
        except StoreError as error:
            logger.warning("toolscope: %s", error)

    def close(self) -> None:
        self._follower.stop()
        self._store.release()
        self._alerter.drain(_DRAIN_SECONDS)
        self._alerter.close()

    def _look(self) -> None:
        now, revision = time.time(), self._store.revision()
        total = revision != self._totalled and time.monotonic() > self._totals_due
        if total or revision != self._read or self._follower.wants_a_look():
            try:
                self._read_store(revision, self._alerter.horizon(now), total=total)
            except Busy:
                if time.monotonic() - self._free_at < _BUSY_SECONDS:
                    return
                raise
        self._alerter.observe(self._incidents, now)
        self._read_at, self._free_at = now, time.monotonic()

    def _read_store(self, revision: object, since: float, *, total: bool) -> None:
        with self._store.watching() as reader:
            self._incidents = self._stored.read(reader, since)
            self._follower.look(reader)
            if total:
                began = time.monotonic()
                self._totals.refresh(totals(reader, Costs(self._settings.prices)))
                self._totalled = revision
                self._totals_due = began + min(30, _TOTALS_FACTOR * (time.monotonic() - began))
        self._read = revision


def watch(settings: Settings, urls: Sequence[str], server: Connection) -> None:
    """Run until the server says to stop, or dies. It answers each status with whether to go on."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # they reach the whole process group, and the server drains first
    watcher = Watcher(settings, urls)
    # A fold makes millions of objects and no cycles, so the collector's usual pace only wastes time.
    gc.freeze()
    gc.set_threshold(100_000)
    with contextlib.suppress(EOFError, ConnectionError):
        server.send(watcher.round())
        while server.recv():
            watcher.rest()
            server.send(watcher.round())
        watcher.round()
    watcher.close()
