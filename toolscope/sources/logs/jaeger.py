"""Traces as Jaeger's viewer and API give them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.logs.trace_stores import by_end, likely_dropped, records_of, rows_in
from toolscope.sources.source import Source
from toolscope.sources.spans import Span
from toolscope.sources.spans.span import Event
from toolscope.times import nanoseconds

NAME = "Jaeger traces"


def recognises(value: Any) -> bool:
    trace = rows_in(value, "data")[0]
    return "traceID" in trace and "spans" in trace


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    return records_of(_spans(values, source), source)


def _spans(values: Iterator[Any], source: Source) -> Iterator[Span]:
    for trace in (trace for value in values for trace in rows_in(value, "data")):
        spans = []
        with source.part():
            for number, fields in enumerate(trace["spans"], 1):
                with source.part(f"trace {trace.get('traceID')}, span {number}"):
                    spans.append(
                        _span(fields, fields.get("process") or trace["processes"][fields["processID"]])
                    )
        yield from by_end(spans)


def _span(fields: dict[str, Any], process: dict[str, Any]) -> Span:
    tags = _tags(fields.get("tags"))
    parents = (link["spanID"] for link in fields.get("references") or () if link["refType"] == "CHILD_OF")
    parent = next(parents, fields.get("parentSpanID") or "")
    events = (_tags(log["fields"]) for log in fields.get("logs") or ())
    return Span(
        # Jaeger drops an id's leading zeros.
        trace_id=fields["traceID"].lower().zfill(32),
        id=fields["spanID"].lower().zfill(16),
        parent_id=parent.lower().zfill(16) if parent.strip("0") else "",
        name=str(fields.get("operationName") or ""),
        scope=str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
        started_at=nanoseconds(fields["startTime"]) or 0,
        ended_at=nanoseconds(fields["startTime"] + fields["duration"]) or 0,
        attributes=tags,
        resource={**_tags(process.get("tags")), "service.name": process.get("serviceName")},
        events=tuple(Event(str(event.get("event") or ""), event) for event in events),
        failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
        serves=tags.get("span.kind") == "server",
        dropped_attributes=int(tags.get("otel.dropped_attributes_count") or likely_dropped(tags)),
    )


def _tags(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): lookup(pair, "value") for pair in pairs or ()}
