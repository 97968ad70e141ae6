"""Spans from Arize Phoenix: as its API lists them, or as rows of its data frame."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.logs.trace_stores import (
    KIND,
    likely_dropped,
    likely_scope,
    records_of,
    rows_in,
    start_time,
)
from toolscope.sources.source import Source
from toolscope.sources.spans import Span, spans_from_json
from toolscope.sources.spans.span import Event
from toolscope.times import nanoseconds

NAME = "Phoenix spans"

# Phoenix parses these, and the dialect reads them whole.
_DOCUMENTS = ("metadata", "invocation_parameters", "json_schema", "parameters", "arguments", ".value")
_TRANSLATED = (KIND, "llm.token_count.", "llm.model_name", "llm.input_messages.", "llm.output_messages.")


def recognises(value: Any) -> bool:
    row = rows_in(value, "data", "spans")[0]
    if "start_time_unix_nano" in row:  # its `otlpv1` route gives OTLP's spans with no resource or scope
        return "next_cursor" in value and "trace_id" in row
    return "start_time" in row and bool(row.get("context.trace_id") or lookup(row, "context.trace_id"))


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    return records_of(_spans(values, source), source, sifted=True)


def _spans(values: Iterator[Any], source: Source) -> Iterator[Span]:
    for value in values:
        rows = rows_in(value, "data", "spans")
        for number, row in enumerate(rows, 1):
            with source.part(f"span {number}" if len(rows) > 1 else ""):
                yield _span(row)


def _span(row: dict[str, Any]) -> Span:
    if "start_time_unix_nano" in row:
        (span,) = spans_from_json({"resourceSpans": [{"scopeSpans": [{"spans": [row]}]}]})
    else:
        span = _from_row(row)
    attributes = dict(_flattened(span.attributes, ""))
    if row.get("span_kind") not in (None, "UNKNOWN"):
        attributes.setdefault(KIND, row["span_kind"])
    metadata = {
        name.removeprefix("metadata."): value
        for name, value in attributes.items()
        if name.startswith("metadata.")
    }
    attributes = _as_sent({"metadata": metadata, **attributes})
    return replace(
        span,
        attributes=attributes,
        scope=likely_scope(span.name, attributes, "phoenix"),
        dropped_attributes=likely_dropped(attributes),
    )


def _from_row(row: dict[str, Any]) -> Span:
    stated = row.get("attributes") or {
        name.removeprefix("attributes."): value
        for name, value in row.items()
        if name.startswith("attributes.")
    }
    return Span(
        trace_id=_id(row.get("context.trace_id") or row["context"]["trace_id"]),
        id=_id(row.get("context.span_id") or row["context"]["span_id"]),
        parent_id=_id(row["parent_id"]) if isinstance(row.get("parent_id"), str) else "",
        name=str(row.get("name") or ""),
        started_at=start_time(row["start_time"]),
        ended_at=nanoseconds(row.get("end_time")) or 0,
        attributes=json.loads(stated) if isinstance(stated, str) else stated,
        events=tuple(
            Event(str(event.get("name")), event.get("attributes") or {}) for event in row.get("events") or ()
        ),
        failed=lookup(row, "status_code", "status.status_code") == "ERROR",
    )


def _as_sent(attributes: dict[str, Any]) -> dict[str, Any]:
    """Phoenix translates `gen_ai.*` into OpenInference beside the original, which says more."""
    if "input.value" in attributes or not any(name.startswith("gen_ai.") for name in attributes):
        return attributes  # a translation has no input, and a span that OpenInference wrote has one
    return {name: value for name, value in attributes.items() if not name.startswith(_TRANSLATED)}


def _id(text: str) -> str:
    return text.lower().removeprefix("0x")


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Nested attributes under the dotted names that they were sent with. A data frame fills its gaps with NaN."""
    is_nested = isinstance(value, dict) or (
        isinstance(value, list) and any(isinstance(member, dict) for member in value)
    )
    if is_nested and not name.endswith(_DOCUMENTS):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(member, f"{name}.{key}" if name else str(key))
    elif value is not None and value == value:
        yield name, value
