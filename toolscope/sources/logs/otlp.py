"""OTLP/JSON trace exports, as the Collector's file exporter writes them, or as Tempo does under older names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.logs.trace_stores import records_of
from toolscope.sources.source import Source
from toolscope.sources.spans import MalformedSpans, Span, spans_from_json

NAME = "OTLP/JSON spans (Tempo's too)"

# Tempo's API, and Jaeger's third, put the request in an envelope.
_GROUPS = ("resourceSpans", "resource_spans", "batches", "trace.resourceSpans", "result.resourceSpans")


def recognises(value: Any) -> bool:
    request = value[0] if isinstance(value, list) else value
    if "batches" in request:
        return not {"scopeSpans", "instrumentationLibrarySpans"}.isdisjoint(request["batches"][0])
    return isinstance(request, dict) and any(name in request or lookup(request, name) for name in _GROUPS)


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    return records_of(_spans(values, source), source)


def _spans(values: Iterator[Any], source: Source) -> Iterator[Span]:
    requests = (request for value in values for request in (value if isinstance(value, list) else [value]))
    for number, request in enumerate(requests, 1):
        rejected: list[str] = []
        with source.part(f"request {number}"):
            try:
                yield from spans_from_json(_renamed(request), rejected)
            except MalformedSpans as error:
                rejected.append(str(error))
        source.skipped.extend(f"request {number}: {reason}" for reason in rejected)


def _renamed(request: Any) -> Any:
    if not isinstance(groups := lookup(request, *_GROUPS), list):
        return request
    for group in groups:
        if old := lookup(group, "instrumentationLibrarySpans"):
            group["scopeSpans"] = [{**scope, "scope": scope.get("instrumentationLibrary")} for scope in old]
    return {"resourceSpans": groups}
