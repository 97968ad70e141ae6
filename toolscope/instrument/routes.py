"""Where a process's records go besides its store, or instead of it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from toolscope.settings import Settings

if TYPE_CHECKING:
    from toolscope.alerts.in_process import InProcessAlerts
    from toolscope.alerts.recent_tasks import OnIncident
    from toolscope.alerts.targets import TargetSpec
    from toolscope.instrument.export import Destination

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class Routes(Struct):
    """By default, to the store alone."""

    start_alerts: Callable[[OnIncident], InProcessAlerts] | None = None
    destination: Destination | None = None
    store_is_named: bool = True

    @property
    def to_store(self) -> bool:
        return self.store_is_named or self.destination is None

    @property
    def to_any_backend(self) -> bool:
        """Whether records go only to a backend that may show an estimate beside its replacement."""
        return self.destination is not None and self.destination.borrowed and not self.store_is_named

    def leave_variables_to_application(self) -> None:
        """Its provider exports our spans wherever it likes, and we go back to the store."""
        if self.destination is not None and self.destination.borrowed:
            self.destination = None


def plan_routes(
    settings: Settings, alerts: Iterable[TargetSpec], *, store_given: bool, joined: bool
) -> Routes:
    """Raises `ToolscopeError` for a bad target or endpoint. Imports only what will be used."""
    named = store_given or bool(os.environ.get("TOOLSCOPE_STORE")) or settings.store != Settings().store
    routes = Routes(store_is_named=named)
    if alerts:
        from toolscope.alerts.in_process import InProcessAlerts
        from toolscope.alerts.targets import open_targets

        routes.start_alerts = partial(InProcessAlerts, open_targets(alerts), settings)
    if settings.endpoint:
        from toolscope.instrument.export import named_destination

        routes.destination = named_destination(settings.endpoint)
    elif not joined and any(map(os.environ.get, _ENDPOINT_VARIABLES)):
        from toolscope.instrument.export import borrowed_destination

        routes.destination = borrowed_destination()
    return routes
