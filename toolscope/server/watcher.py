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
from toolscope.alerts.monitor import Monitor
from toolscope.alerts.state import is_live
from toolscope.alerts.stored import StoredIncidents
from toolscope.alerts.targets import open_targets
from toolscope.server.status import Status
from toolscope.server.totals import Counters
from toolscope.settings import Settings
from toolscope.store import open_store
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.metrics import totals

_REST_SECONDS = 0.2


def watch(settings: Settings, urls: Sequence[str], server: Connection) -> None:
    """Run until the server says to stop, or dies. It answers each status with whether to go on."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # they reach the whole process group, and the server drains first
    store, counters, costs = open_store(settings), Counters(), Costs(settings.prices)
    alerter = Alerter(open_targets(urls), settings.alerts, in_store(store))
    monitor = Monitor(
        store, alerter, StoredIncidents(settings), lambda reader: counters.refresh(totals(reader, costs))
    )

    def next_status() -> Status:
        monitor.round()
        now = time.time()
        live = Counter[str](found.kind for found in monitor.incidents if is_live(found, now, settings.alerts))
        return Status(
            not monitor.problem, monitor.looked_at, dict(counters.values), live, monitor.alerter.counts
        )

    # A fold makes millions of objects and no cycles, so the collector's usual pace only wastes time.
    gc.freeze()
    gc.set_threshold(100_000)
    with contextlib.suppress(EOFError, ConnectionError):
        server.send(next_status())
        while server.recv():
            monitor.rest(_REST_SECONDS)
            server.send(next_status())
        monitor.round()
    monitor.close()
