"""Spans, from any instrumentation, to records. `reader.SpanReader` is the one way in."""

from toolscope.sources.spans.otlp import MalformedSpans, spans_from_json, spans_from_protobuf
from toolscope.sources.spans.reader import SpanReader
from toolscope.sources.spans.span import Span

__all__ = ["MalformedSpans", "Span", "SpanReader", "spans_from_json", "spans_from_protobuf"]
