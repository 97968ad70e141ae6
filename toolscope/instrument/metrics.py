"""OpenTelemetry metrics, on the application's own MeterProvider."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cachetools import LRUCache

from toolscope.measure.operations import OTHER
from toolscope.records import ModelCall, Record, Size, ToolCall
from toolscope.sources.own_spans import SCOPE, VARIANT

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

    from toolscope.alerts.incidents import Incident

# Each name is a series in the user's backend, and a model can invent the names of tools.
MAX_TOOLS, MAX_VARIANTS = 100, 20
_TOKEN_BUCKETS = (50, 100, 250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000, 128_000)
_REMEMBERED_RESULTS = 20_000


def application_meter_provider() -> MeterProvider | None:
    """The global provider, once the application has set one. Until then, the API holds a stand-in of its own."""
    get_provider = getattr(sys.modules.get("opentelemetry.metrics"), "get_meter_provider", None)
    provider: MeterProvider | None = get_provider and get_provider()
    return (
        None
        if provider is None or type(provider).__module__.startswith("opentelemetry.metrics")
        else provider
    )


class AgentMetrics:
    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter(SCOPE)
        self._tokens = meter.create_histogram(
            "toolscope.tool.result.tokens",
            "{token}",
            "The size of tool results",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._truncations = meter.create_counter("toolscope.truncations", "{result}", "Results that were cut")
        self._incidents = {
            "loop": meter.create_counter("toolscope.loops", "{loop}", "Loops that agents went into"),
            "stall": meter.create_counter("toolscope.stalls", "{stall}", "Stalls that agents went into"),
        }
        self._tools: set[str] = set()
        self._variants: set[str] = set()
        # The wrapper, a hook and other instrumentation may all report one call. Only the first to report
        # a tool is counted for it.
        self._reporters: LRUCache[str, tuple[type, str]] = LRUCache(10 * MAX_TOOLS)
        self._seen: LRUCache[tuple[str, int], bool] = LRUCache(_REMEMBERED_RESULTS)

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, ToolCall):
                self._add_result(record, record.tool, record.result)
            elif isinstance(record, ModelCall):
                # A client's hook sees a result only in requests, and again in each one.
                for held in record.held or ():
                    if held.size and not self._seen.get(key := (held.call_id, held.size.digest)):
                        self._seen[key] = True
                        self._add_result(record, held.tool, held.size)

    def add_incident(self, incident: Incident) -> None:
        attributes = self._attributes(incident.tool, incident.variant)
        self._incidents[incident.kind].add(1, {**attributes, "toolscope.cause": incident.cause})

    def _add_result(self, record: Record, tool: str, size: Size | None) -> None:
        if not tool or size is None or size.tokens is None:
            return
        reporter = type(record), record.origin
        if self._reporters.setdefault(tool, reporter) != reporter:
            return
        attributes = self._attributes(tool, record.variant)
        self._tokens.record(size.tokens, {**attributes, "toolscope.result.basis": size.basis})
        if size.truncation != "none":
            self._truncations.add(1, {**attributes, "toolscope.result.truncation": size.truncation})

    def _attributes(self, tool: str, variant: str) -> dict[str, str]:
        return {
            "gen_ai.tool.name": _bounded(tool, self._tools, MAX_TOOLS),
            VARIANT: _bounded(variant, self._variants, MAX_VARIANTS),
        }


def _bounded(name: str, known: set[str], most: int) -> str:
    if len(known) < most:
        known.add(name)
    return name.encode("utf-8", "replace").decode() if name in known else OTHER
