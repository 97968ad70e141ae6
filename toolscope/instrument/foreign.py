"""Spans from other instrumentation, as they end in the application's provider."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode

from toolscope.instrument.jobs import Job
from toolscope.measure import Measurer
from toolscope.measure.forks import after_fork
from toolscope.records import Record
from toolscope.sources.own_spans import VARIANT
from toolscope.sources.spans import Span, SpanReader
from toolscope.sources.spans.common import common_fields
from toolscope.sources.spans.dialects import MARKS, NAMED
from toolscope.sources.spans.parents import AwaitedParents
from toolscope.sources.spans.span import Event

_ATTRIBUTE_BYTES = 150  # a key, and its place in the mapping
# A lightened span keeps its names and numbers, and previews as long as this.
_LIGHT_CHARS = 2200
_HISTORY = ("llm.input_messages.", "gen_ai.prompt.")

_parents = AwaitedParents()
_reader = functools.lru_cache(maxsize=2)(SpanReader)  # one for counting, and one for estimating at exit
# A reader has a lock, which another thread may hold at the moment of a fork.
after_fork(_reader.cache_clear)


def job_for(span: ReadableSpan, variant: str | None) -> Job | None:
    """Runs in the agent's thread for every span of the application, so it only decides and weighs."""
    attributes, context = span.attributes or {}, span.context
    if context is None:
        return None
    is_parent = context.span_id in _parents
    if not is_parent and MARKS.isdisjoint(attributes) and span.name not in NAMED:
        return None
    if span.parent is not None:
        _parents.add(span.parent.span_id)
    neutral = Span(
        trace_id=f"{context.trace_id:032x}",
        id=f"{context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else "",
        name=span.name,
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
        started_at=span.start_time or 0,
        ended_at=span.end_time or 0,
        attributes=dict(attributes),
        resource=span.resource.attributes,
        events=tuple(Event(event.name, event.attributes or {}) for event in span.events),
        failed=span.status.status_code is StatusCode.ERROR,
        serves=span.kind is SpanKind.SERVER,
        dropped_attributes=span.dropped_attributes,
        dropped_events=span.dropped_events,
        attribute_limit=getattr(getattr(span, "_attributes", None), "max_value_len", None),
    )
    # Inside a task, the span is stamped with that task's variant, which may be its own.
    variant = None if VARIANT in neutral.attributes else variant
    return _SpanJob(common_fields(neutral, variant), neutral, is_parent)


class _SpanJob(Job):
    def __init__(self, common: dict[str, Any], span: Span, is_parent: bool) -> None:
        super().__init__(common)
        self._foreign, self._is_parent = span, is_parent
        self.weight = _weigh(span.attributes) + sum(_weigh(event.attributes) for event in span.events)

    def records(self, measurer: Measurer) -> Iterable[Record]:
        return _reader(measurer).read(
            self._foreign, is_parent=self._is_parent, variant=self.common["variant"]
        )

    def lighten(self) -> None:
        """The call and its usage are kept. Its result is then sized by the growth of the input."""
        span = self._foreign
        kept = {
            key: value
            for key, value in span.attributes.items()
            if _length(value) <= _LIGHT_CHARS and not key.startswith(_HISTORY)
        }
        self._foreign, self.weight = replace(span, attributes=kept, events=()), _weigh(kept)


def _weigh(attributes: Mapping[str, Any]) -> int:
    return sum(map(_length, attributes.values())) + _ATTRIBUTE_BYTES * len(attributes)


def _length(value: Any) -> int:
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, (tuple, list)):
        return sum(map(_length, value))
    return _weigh(value) if isinstance(value, dict) else 0
