"""OTLP/JSON trace exports, one request to a line or to a file, as the Collector's file exporter writes them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.records import Record
from toolscope.sources.files import Source, UnreadableFile
from toolscope.sources.spans import MalformedSpans, SpanReader, spans_from_json

NAME = "OTLP/JSON spans"


def recognises(value: Any) -> bool:
    request = value[0] if isinstance(value, list) and value else value
    return isinstance(request, dict) and ("resourceSpans" in request or "resource_spans" in request)


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    reader = SpanReader(source.meter, source.variant)
    requests = (request for value in values for request in (value if isinstance(value, list) else [value]))
    seen = used = 0
    for number, request in enumerate(requests, 1):
        rejected: list[str] = []
        try:
            for span in spans_from_json(request, rejected):
                records = reader.read(span)
                seen, used = seen + 1, used + len(records)
                yield from records
        except MalformedSpans as error:
            rejected.append(str(error))
        source.skipped.extend(f"request {number}: {reason}" for reason in rejected)
    if source.skipped and not seen:
        raise UnreadableFile(source.skipped.pop())
    if seen and not used:
        source.skipped.append(f"none of its {seen:,} spans is from a model, a tool or an agent")
