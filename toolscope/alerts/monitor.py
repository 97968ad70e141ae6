"""Keeps a store folded and alerts on it, a round at a time. `serve` and `watch` both do this."""

from __future__ import annotations

import time
from collections.abc import Callable

from toolscope.alerts.alerter import Alerter
from toolscope.alerts.incidents import Incident
from toolscope.alerts.stored import StoredIncidents
from toolscope.alerts.trigger import AlertTrigger
from toolscope.errors import StoreBusy, StoreError, logger, warn_once
from toolscope.store import Store, StoreReader, own_settings
from toolscope.store.fold.background import BacklogRunner

# Another process may write to the store for this long before that counts as a problem.
_BUSY_SECONDS = 120
# A reading brings every task up to date, so readings may take only one part in this many of our time.
_READING_FACTOR = 20
# Tasks fall due as time passes. While some wait, the store is looked at this often even if nothing arrives.
_LOOK_SECONDS = 0.35
_DRAIN_SECONDS = 5


class Monitor:
    def __init__(
        self,
        store: Store,
        alerter: Alerter,
        stored: StoredIncidents,
        read: Callable[[StoreReader], None],
        *,
        read_within: float = 30,
        longest_suspect: int = 0,
    ) -> None:
        """`read` is called when the store has changed, as often as is cheap, but `read_within` seconds."""
        self.alerter = alerter
        self.incidents: list[Incident] = []
        self.problem = ""
        self.looked_at = 0.0
        self._store, self._read, self._read_within = store, read, read_within
        self._trigger, self._stored = AlertTrigger(store.settings, longest_suspect), stored
        self._backlog = BacklogRunner(store)
        self._revision: object = object()
        self._read_revision = -1
        self._changed = self._behind = self._unread = False
        self._next_look = self._next_reading = 0.0
        self._free_at = self._round_began = time.monotonic()

    def round(self) -> None:
        self._round_began = time.monotonic()
        try:
            self._round()
            self.problem = ""
        except (StoreError, OSError) as error:
            if str(error) != self.problem:
                logger.warning("toolscope: alerts and metrics are held up. %s", error)
            self.problem = str(error)

    @property
    def is_idle(self) -> bool:
        """Whether nothing is left to do until the store changes, besides letting incidents expire."""
        return not (self._behind or self._unread or self._changed)

    def rest(self, seconds: float) -> None:
        """After a long round there is more to do already, so there is no rest."""
        try:
            self._store.rest(seconds if time.monotonic() - self._round_began < _LOOK_SECONDS else 0)
        except StoreError as error:
            logger.warning("toolscope: %s", error)

    def close(self) -> None:
        self._backlog.stop()
        self._store.release()
        self.alerter.drain(_DRAIN_SECONDS)
        self.alerter.close()

    def _round(self) -> None:
        now, began, revision = time.time(), time.monotonic(), self._store.revision()
        self._changed, reading = revision != self._revision, began >= self._next_reading
        if self._changed or (self._behind and began >= self._next_look) or (self._unread and reading):
            try:
                self._look(now, reading=reading)
            except StoreBusy:
                if began - self._free_at < _BUSY_SECONDS:
                    return
                raise
            self._revision, self._next_look = revision, began + _LOOK_SECONDS
        self.alerter.observe(self.incidents, now)
        self._trigger.note_incidents(self.incidents, now)
        self.looked_at, self._free_at = now, time.monotonic()

    def _look(self, now: float, *, reading: bool) -> None:
        since, began = self.alerter.horizon(now), time.monotonic()
        with self._store.watching(self._trigger, thorough=reading) as snapshot:
            self.incidents = self._stored.read(snapshot, since)
            self._behind = self._backlog.look(snapshot)
            self._unread = snapshot.revision != self._read_revision
            if reading and self._unread:
                self._read(snapshot)
                self._read_revision, self._unread = snapshot.revision, False
                pause = _READING_FACTOR * (time.monotonic() - began)
                self._next_reading = began + min(pause, self._read_within)
            if differences := own_settings.differences(snapshot.settings, self._store.settings):
                warn_once("store settings", own_settings.describe(differences))
