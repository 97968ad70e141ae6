"""OTLP's trace export request, as JSON or as protobuf, to spans."""

from __future__ import annotations

import base64
import re
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.sources.spans.span import Event, Span

_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_SERVER_KINDS = (2, "2", "SPAN_KIND_SERVER")
_HEX = re.compile(r"[0-9a-fA-F]*")
_MAX_TIME = 2**63 - 1
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)


class MalformedSpans(ToolscopeError):
    """The document is not a trace export request."""


def spans_from_json(document: Any, rejected: list[str] | None = None) -> list[Span]:
    """The spans of a parsed OTLP/JSON request, in the order that they ended.

    A bad span costs only itself: the reason goes to `rejected`. Raises `MalformedSpans` for a bad request.
    """
    spans = []
    try:
        for group in _member(document, "resourceSpans", "resource_spans") or ():
            resource = json_attributes((group.get("resource") or {}).get("attributes"))
            for scoped in _member(group, "scopeSpans", "scope_spans") or ():
                scope = str((scoped.get("scope") or {}).get("name") or "")
                for fields in scoped.get("spans") or ():
                    try:
                        spans.append(_json_span(fields, scope, resource))
                    except _MALFORMED as error:
                        _reject(rejected, error)
    except _MALFORMED as error:
        raise MalformedSpans(f"not an OTLP trace request ({error})") from None
    return _by_end(spans)


def spans_from_protobuf(request: Any, rejected: list[str] | None = None) -> list[Span]:
    """The same for an `ExportTraceServiceRequest`."""
    spans = []
    for group in request.resource_spans:
        resource = protobuf_attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            for message in scoped.spans:
                try:
                    spans.append(_protobuf_span(message, scope, resource))
                except ValueError as error:
                    _reject(rejected, error)
    return _by_end(spans)


def json_attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _json_value(pair.get("value")) for pair in pairs or ()}


def protobuf_attributes(pairs: Any) -> dict[str, Any]:
    # Most values are text. Slicing hands all the pairs over at once, which is quicker than iterating.
    return {pair.key: (value := pair.value).string_value or _protobuf_value(value) for pair in pairs[:]}


def _reject(rejected: list[str] | None, error: Exception) -> None:
    if rejected is not None:
        rejected.append(f"a span is malformed ({str(error)[:100]})")


def _by_end(spans: list[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.ended_at, -span.started_at))


def _member(fields: Any, camel: str, snake: str) -> Any:
    return fields.get(camel) or fields.get(snake)


def _json_span(fields: Any, scope: str, resource: dict[str, Any]) -> Span:
    return Span(
        trace_id=_required(_json_id(_member(fields, "traceId", "trace_id"), 16), "trace id"),
        id=_required(_json_id(_member(fields, "spanId", "span_id"), 8), "span id"),
        parent_id=_json_id(_member(fields, "parentSpanId", "parent_span_id"), 8),
        name=str(fields.get("name") or ""),
        scope=scope,
        started_at=_time(_member(fields, "startTimeUnixNano", "start_time_unix_nano")),
        ended_at=_time(_member(fields, "endTimeUnixNano", "end_time_unix_nano")),
        attributes=json_attributes(fields.get("attributes")),
        resource=resource,
        events=tuple(
            Event(str(event.get("name") or ""), json_attributes(event.get("attributes")))
            for event in fields.get("events") or ()
        ),
        failed=(fields.get("status") or {}).get("code") in _ERROR_CODES,
        serves=fields.get("kind") in _SERVER_KINDS,
        dropped_attributes=int(_member(fields, "droppedAttributesCount", "dropped_attributes_count") or 0),
        dropped_events=int(_member(fields, "droppedEventsCount", "dropped_events_count") or 0),
    )


def _protobuf_span(message: Any, scope: str, resource: dict[str, Any]) -> Span:
    return Span(
        trace_id=_required(_protobuf_id(message.trace_id), "trace id"),
        id=_required(_protobuf_id(message.span_id), "span id"),
        parent_id=_protobuf_id(message.parent_span_id),
        name=message.name,
        scope=scope,
        started_at=_time(message.start_time_unix_nano),
        ended_at=_time(message.end_time_unix_nano),
        attributes=protobuf_attributes(message.attributes),
        resource=resource,
        events=tuple(map(_protobuf_event, events)) if (events := message.events) else (),
        failed=message.status.code in _ERROR_CODES,
        serves=message.kind in _SERVER_KINDS,
        dropped_attributes=message.dropped_attributes_count,
        dropped_events=message.dropped_events_count,
    )


def _protobuf_event(event: Any) -> Event:
    return Event(event.name, protobuf_attributes(event.attributes))


def _json_id(text: Any, length: int) -> str:
    if not text:
        return ""
    if len(text) <= 2 * length and _HEX.fullmatch(text):
        return str(text).lower().zfill(2 * length) if text.strip("0") else ""
    # OTLP asks for hex, but protobuf's own JSON writer gives base64.
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        raw = b""
    if len(raw) != length:
        raise ValueError(f"an id is not {2 * length} hex digits")
    return _protobuf_id(raw)


def _protobuf_id(raw: bytes) -> str:
    return raw.hex() if any(raw) else ""


def _required(identifier: str, name: str) -> str:
    if not identifier:
        raise ValueError(f"it has no {name}")
    return identifier


def _time(value: Any) -> int:
    nanoseconds = int(value or 0)
    if not 0 <= nanoseconds <= _MAX_TIME:
        raise ValueError("a time is out of range")
    return nanoseconds


def _json_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind in ("intValue", "int_value"):
            return int(inner)
        if kind in ("doubleValue", "double_value"):
            return float(inner)
        if kind in ("arrayValue", "array_value"):
            return [_json_value(item) for item in inner.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return json_attributes(inner.get("values"))
        return base64.b64decode(inner) if kind in ("bytesValue", "bytes_value") else inner
    return None


def _protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return protobuf_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
