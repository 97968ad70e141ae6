"""Hands one process's records to its store, endpoint, alerts and metrics, and counts what the store refuses."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from toolscope.errors import shield, warn_once
from toolscope.instrument.drops import Drops
from toolscope.instrument.metrics import AgentMetrics, application_meter_provider
from toolscope.instrument.routes import Routes
from toolscope.measure.green import in_real_thread
from toolscope.measure.loading import importing
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store import Store, StoreError

if TYPE_CHECKING:
    from toolscope.alerts.in_process import InProcessAlerts
    from toolscope.alerts.incidents import Incident
    from toolscope.instrument.export import Export


class Outgoing(NamedTuple):
    record: Record
    repeat_count: int = 0  # of a tool call, so far; 0 when unknown


class Outputs:
    """Without `threads`, which cannot start while Python exits, it sends at once and follows no alerts."""

    def __init__(
        self,
        settings: Settings,
        routes: Routes,
        store: Store,
        on_meter_provider: Callable[[], None],
        threads: bool,
    ) -> None:
        self._settings, self._routes, self._store = settings, routes, store
        self._on_meter_provider, self._threads = on_meter_provider, threads
        self._unstored = Drops()
        self._stored = True
        # A folder takes writes side by side. A connection does not.
        self._writing = threading.RLock() if settings.store_is_url else contextlib.nullcontext()
        self._metrics: AgentMetrics | None = None
        self._alerts: InProcessAlerts | None = None
        self._export: Export | None = None
        if routes.start_alerts and threads:
            self._alerts = routes.start_alerts(self._on_incident)
        if routes.destination:
            from toolscope.instrument.export import Export

            # The standard variables may name something that does not speak OTLP over HTTP.
            self._export = Export(
                routes.destination, self._append if routes.to_any_backend else None, threads
            )

    def save(self, entries: Sequence[Outgoing]) -> bool:
        """Write records that `deliver` will get too, so a failure loses nothing."""
        self._send(entries)
        return not self._routes.to_store or self._append([entry.record for entry in entries])

    def deliver(
        self, entries: Sequence[Outgoing], saved: Sequence[Outgoing] = (), durable: bool = False
    ) -> None:
        """`saved` are records that `save` has already written just as they are."""
        self._send(entries)
        records = [entry.record for entry in entries]
        if self._routes.to_store and (unwritten := records + self._unstored.take()):
            self._write(unwritten, durable)
        if records := records + [entry.record for entry in saved]:
            with shield:
                self._observe(records)

    def flush(self, deadline: float) -> bool:
        sent = self._export is None or self._export.flush(deadline - time.monotonic())
        if self._alerts:
            self._alerts.flush(deadline - time.monotonic())
        return sent and self._stored

    def close(self) -> None:
        for output in (self._export, self._alerts):
            if output is not None:
                with shield:
                    output.close()

    def _send(self, entries: Sequence[Outgoing]) -> None:
        if entries and self._export and self._routes.destination:
            self._export.add(entries)

    def _write(self, records: list[Record], durable: bool) -> None:
        self._stored = False
        try:
            self._stored = self._append(records, durable)
        except (TypeError, ValueError, OverflowError):
            # A record that cannot be encoded costs only itself.
            if len(records) > 1:
                for record in records:
                    self._write([record], durable)
                return
            warn_once("unwritable", "a record could not be written, and is counted as dropped.")
        if self._stored:
            with shield:
                self._store.start_fold_if_due()
        else:
            self._unstored.add_records(records)

    def _append(self, records: Sequence[Record], durable: bool = False) -> bool:
        try:
            with self._writing:
                self._store.append(records, durable=durable)
        except (OSError, StoreError) as error:
            warn_once(
                f"store {self._store.location}",
                f"cannot write to {self._store.location} ({error}). Until that works again, records are "
                "dropped, and the report will say how many.",
            )
            return False
        return True

    def _observe(self, records: list[Record]) -> None:
        if self._metrics is None and (provider := application_meter_provider()) is not None:
            self._metrics = AgentMetrics(provider)
            self._on_meter_provider()
            if self._alerts is None and self._threads:
                with contextlib.suppress(RuntimeError):  # from Python 3.12, no thread can start during exit
                    self._alerts = in_real_thread(_incident_finder)((), self._settings, self._on_incident)
        if self._alerts:
            self._alerts.add(records)
        if self._metrics:
            self._metrics.add(records)

    def _on_incident(self, incident: Incident) -> None:
        if self._metrics:
            self._metrics.add_incident(incident)


def _incident_finder() -> type[InProcessAlerts]:
    with importing():
        from toolscope.alerts.in_process import InProcessAlerts
    return InProcessAlerts
