"""Alerts inside the agent: its recent tasks are folded in memory, by the code that folds a store."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence

from toolscope.alerts.alerter import Alerter, in_memory
from toolscope.alerts.recent_tasks import OnIncident, RecentTasks
from toolscope.alerts.targets import Target
from toolscope.errors import shield, warn_once
from toolscope.records import Record
from toolscope.settings import Settings

_MAX_UNREAD = 50_000
_TICK_SECONDS = 0.2
_DRAIN_SECONDS = 2
# Analysis shares the GIL with the agent, so after a round the thread rests this many times as long.
_REST_FACTOR = 4


class InProcessAlerts:
    def __init__(
        self, targets: Sequence[Target], settings: Settings, on_incident: OnIncident | None = None
    ) -> None:
        """`on_incident` hears of each loop and stall once, in our thread, whatever the alert settings."""
        self._alerter = Alerter(targets, settings.alerts, in_memory())
        self._tasks = RecentTasks(settings, on_incident)
        self._unread: deque[Record] = deque(maxlen=_MAX_UNREAD)
        self._flushes: deque[threading.Event] = deque()
        self._wake = threading.Event()
        self._stopped = False
        threading.Thread(target=self._loop, name="toolscope-incidents", daemon=True).start()

    def add(self, records: Sequence[Record]) -> None:
        if len(self._unread) + len(records) > _MAX_UNREAD:
            warn_once("alerts behind", "records arrive faster than alerts can follow; some may be missed.")
        self._unread += records

    def flush(self, timeout: float) -> None:
        """Wait for the alerts on what was added, though not long for a slow target."""
        deadline, done = time.monotonic() + timeout, threading.Event()
        self._flushes.append(done)
        self._wake.set()
        if done.wait(timeout):
            self._alerter.drain(min(_DRAIN_SECONDS, deadline - time.monotonic()))

    def close(self) -> None:
        self._stopped = True
        self._wake.set()
        self._alerter.close()

    def _loop(self) -> None:
        rest = _TICK_SECONDS
        while not self._stopped:
            self._wake.wait(rest)
            self._wake.clear()
            began = time.thread_time()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            with shield:
                self._tasks.fold(
                    [self._unread.popleft() for _ in range(len(self._unread))], thorough=bool(flushes)
                )
                now = time.time()
                self._alerter.observe(self._tasks.incidents(self._alerter.horizon(now)), now)
            for done in flushes:
                done.set()
            rest = max(_TICK_SECONDS, _REST_FACTOR * (time.thread_time() - began))
