"""OTLP's bodies: undoing compression, decoding, and the replies."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from toolscope.measure.json_text import decode_json
from toolscope.server import density
from toolscope.sources.claude_code_events import LogEvent
from toolscope.sources.spans import MalformedSpans, Span, spans_from_json, spans_from_protobuf
from toolscope.sources.spans.otlp import json_attributes, protobuf_attributes

JSON = "application/json"
PROTOBUF = "application/x-protobuf"
ENCODINGS = ("identity", "gzip", "deflate")
MAX_BODY_BYTES = 64 * 2**20
# A small span takes far more memory than it takes on the wire.
MAX_ITEMS = 100_000

# The gRPC code for each HTTP status.
GRPC_CODES = {400: 3, 401: 16, 404: 5, 405: 12, 413: 8, 415: 3, 503: 14}
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large() -> Refusal:
    limit = f"{MAX_BODY_BYTES // 2**20} MiB"
    return Refusal(413, f"The body is over {limit}, before or after decompression. Send smaller batches.")


def decompress(body: bytearray, encoding: str, limit: int = MAX_BODY_BYTES) -> bytes:
    """Stops just past `limit`."""
    if encoding == "identity" or not body:
        return bytes(body[: limit + 1] if len(body) > limit else body)
    try:
        if encoding == "gzip":
            data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        else:
            stream = zlib.decompressobj()
            data = stream.decompress(body, limit + 1)
            if not stream.eof and len(data) <= limit:
                raise EOFError
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, f"The body is not whole {encoding} data.") from None
    if len(data) > MAX_BODY_BYTES:
        raise too_large()
    return data


def decode_spans(data: bytes, media_type: str, rejected: list[str]) -> list[Span]:
    try:
        if media_type == JSON:
            spans = spans_from_json(_parse_json(data), rejected)
            _check_count(len(spans))
            return spans
        request = _parse_protobuf(traces.ExportTraceServiceRequest, data)
        _check_count(
            sum(len(scoped.spans) for group in request.resource_spans for scoped in group.scope_spans)
        )
        return spans_from_protobuf(request, rejected)
    except (DecodeError, MalformedSpans) as error:
        raise Refusal(400, f"The body cannot be decoded: {str(error)[:200]}") from None


def decode_events(data: bytes, media_type: str, rejected: list[str]) -> list[LogEvent]:
    try:
        if media_type == JSON:
            found = _json_events(_parse_json(data), rejected)
        else:
            found = _protobuf_events(_parse_protobuf(logs.ExportLogsServiceRequest, data))
        events = list(islice(found, MAX_ITEMS + 1))
    except (DecodeError, *_MALFORMED):
        raise Refusal(400, "The body is not an OTLP logs request.") from None
    _check_count(len(events))
    return events


def _check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise Refusal(413, f"The batch has over {MAX_ITEMS:,} spans or log records. Send smaller batches.")


def success(signal: str, rejected: list[str], media_type: str) -> bytes:
    reply: Any = (
        traces.ExportTraceServiceResponse() if signal == "traces" else logs.ExportLogsServiceResponse()
    )
    if rejected:
        counter = "rejected_spans" if signal == "traces" else "rejected_log_records"
        setattr(reply.partial_success, counter, len(rejected))
        reply.partial_success.error_message = _encodable("; ".join(list(dict.fromkeys(rejected))[:3]))
    return _encode(reply, media_type)


def failure(refusal: Refusal, media_type: str) -> bytes:
    return _encode(Status(code=GRPC_CODES[refusal.status], message=_encodable(str(refusal))), media_type)


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def _encode(message: Message, media_type: str) -> bytes:
    data: bytes = (
        MessageToJson(message, indent=None).encode() if media_type == JSON else message.SerializeToString()
    )
    return data


def _too_dense() -> Refusal:
    return Refusal(413, f"The batch has over {density.MAX_VALUES:,} values. Send smaller batches.")


def _parse_protobuf(request: Any, data: bytes) -> Any:
    if density.protobuf_is_too_dense(data, request.DESCRIPTOR):
        raise _too_dense()
    return request.FromString(data)


def _parse_json(data: bytes) -> Any:
    if density.json_is_too_dense(data):
        raise _too_dense()
    try:
        return decode_json(data or b"{}")
    except ValueError as error:
        raise Refusal(400, f"The body is not JSON: {error}") from None
    except RecursionError:
        raise Refusal(400, "The body is nested too deeply.") from None


def _event_name(name: Any, body: Any) -> str:
    return str(name or (body if isinstance(body, str) and body.startswith("claude_code.") else ""))


def _json_events(document: Any, rejected: list[str]) -> Iterator[LogEvent]:
    for group in document.get("resourceLogs") or ():
        resource = json_attributes((group.get("resource") or {}).get("attributes"))
        for scoped in group.get("scopeLogs") or ():
            for log in scoped.get("logRecords") or ():
                try:
                    name = _event_name(log.get("eventName"), (log.get("body") or {}).get("stringValue"))
                    at = int(log.get("timeUnixNano") or 0) or int(log.get("observedTimeUnixNano") or 0)
                    yield LogEvent(name, at, json_attributes(log.get("attributes")), resource)
                except _MALFORMED:
                    rejected.append("a log record is malformed")


def _protobuf_events(request: Any) -> Iterator[LogEvent]:
    for group in request.resource_logs:
        resource = protobuf_attributes(group.resource.attributes)
        for scoped in group.scope_logs:
            for log in scoped.log_records:
                name = _event_name(log.event_name, log.body.string_value)
                at = log.time_unix_nano or log.observed_time_unix_nano
                yield LogEvent(name, at, protobuf_attributes(log.attributes), resource)
