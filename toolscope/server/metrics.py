"""`/metrics`. No label holds a task, and `totals` bounds the rest."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Iterator, MutableSequence
from typing import cast, get_args

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from toolscope.server.ingest import Receipt
from toolscope.server.status import Status
from toolscope.server.totals import FAMILIES, Family
from toolscope.settings import AlertKind
from toolscope.store.queries.metrics import Series

_DELIVERIES = {
    "sent": "Alerts delivered.",
    "failed": "Attempts to deliver an alert that failed.",
    "abandoned": "Alerts given up on.",
}


_SIGNALS = ("traces", "logs")
_OWN = {
    "requests": Family("Export requests.", ("signal", "code")),
    "accepted": Family("Spans and log records taken in, retries too.", ("signal",)),
    "rejected": Family("Spans and log records that were malformed.", ("signal",)),
}
# Every series exists from the start, since one that first appears at 1 shows no increase.
_OWN_SERIES: list[Series] = [
    *(
        ("requests", signal, code)
        for signal in _SIGNALS
        for code in ("200", "400", "401", "413", "415", "503")
    ),
    *((name, signal) for name in ("accepted", "rejected") for signal in _SIGNALS),
]


def shared_counts(workers: int) -> MutableSequence[int]:
    """Memory in which each worker has counters of its own, so that none needs a lock."""
    return cast("MutableSequence[int]", multiprocessing.RawArray("q", workers * len(_OWN_SERIES)))


class Metrics(Collector):
    """Counts one worker's requests, and reports those of all."""

    def __init__(self, status: Callable[[], Status], counts: MutableSequence[int], worker: int) -> None:
        self.status, self._counts, self._first = status, counts, worker * len(_OWN_SERIES)
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def count(self, signal: str, receipt: Receipt) -> None:
        self._add(("requests", signal, "200"), 1)
        self._add(("accepted", signal), receipt.accepted)
        self._add(("rejected", signal), len(receipt.rejected))

    def count_refusal(self, signal: str, status: int) -> None:
        self._add(("requests", signal, str(status)), 1)

    def _add(self, series: Series, amount: int) -> None:
        self._counts[self._first + _OWN_SERIES.index(series)] += amount

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        own = {
            series: sum(self._counts[index :: len(_OWN_SERIES)]) for index, series in enumerate(_OWN_SERIES)
        }
        totals = {
            name: CounterMetricFamily(f"toolscope_{name}", meaning, labels=labels)
            for name, (meaning, labels) in (_OWN | FAMILIES).items()
        }
        for (name, *values), total in (own | status.totals).items():
            totals[name].add_metric(values, total)
        yield from totals.values()
        for name, meaning in _DELIVERIES.items():
            deliveries = CounterMetricFamily(f"toolscope_alerts_{name}", meaning, labels=["target"])
            for target, counts in status.targets.items():
                deliveries.add_metric([target], counts[name])
            yield deliveries
        waiting = GaugeMetricFamily("toolscope_alerts_waiting", "Alerts still to deliver.", labels=["target"])
        for target, counts in status.targets.items():
            waiting.add_metric([target], counts["waiting"])
        incidents = GaugeMetricFamily("toolscope_incidents", "Incidents in running tasks.", labels=["kind"])
        for kind in get_args(AlertKind):
            incidents.add_metric([kind], status.incidents.get(kind, 0))
        yield from (waiting, incidents)
        meaning = "When the store was last checked for incidents."
        yield GaugeMetricFamily("toolscope_watched_timestamp_seconds", meaning, status.read_at)
