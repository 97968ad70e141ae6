"""`/metrics`. No label holds a task or a variant, and `status` bounds the tools."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Metric, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from toolscope.server.ingest import Receipt
from toolscope.server.status import Status
from toolscope.settings import AlertKind

_TOTALS = {
    "tool_calls": ("Tool calls.", ["tool"]),
    "result_tokens": ("Tokens in tools' results.", ["tool"]),
    "carried_tokens": ("Results' tokens, summed over the model calls that held them.", ["tool"]),
    "truncations": ("Results that were cut.", ["tool", "truncation"]),
    "loops": ("Loops.", ["tool", "cause"]),
    "input_tokens": ("Input tokens, as providers reported them.", []),
    "dropped_records": ("Records that agents had to drop.", []),
}
_DELIVERIES = {
    "sent": "Alerts delivered.",
    "failed": "Attempts to deliver an alert that failed.",
    "abandoned": "Alerts given up on.",
}


class Metrics(Collector):
    def __init__(self, status: Callable[[], Status]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._status = status
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "toolscope_requests", "Export requests.", ["signal", "code"], registry=registry
        )
        self._accepted = Counter(
            "toolscope_accepted",
            "Spans and log records taken in, retries too.",
            ["signal"],
            registry=registry,
        )
        self._rejected = Counter(
            "toolscope_rejected", "Spans and log records that were malformed.", ["signal"], registry=registry
        )
        # A series that first appears at 1 shows no increase.
        for signal in ("traces", "logs"):
            self.requests.labels(signal, 503)
            self._rejected.labels(signal)
        registry.register(self)

    def count(self, signal: str, receipt: Receipt) -> None:
        self.requests.labels(signal, 200).inc()
        self._accepted.labels(signal).inc(receipt.accepted)
        self._rejected.labels(signal).inc(len(receipt.rejected))

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        totals = {
            name: CounterMetricFamily(f"toolscope_{name}", meaning, labels=labels)
            for name, (meaning, labels) in _TOTALS.items()
        }
        for (name, *values), total in status.totals.items():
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
