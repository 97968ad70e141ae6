"""Turns spans into records, for the live processor, `import` and the OTLP receiver alike."""

from __future__ import annotations

from toolscope.measure import Meter
from toolscope.records import Record
from toolscope.sources.spans.span import Span


class SpanReader:
    """Give it spans in the order that they ended, from one thread. `variant` overrides the spans' own."""

    def __init__(self, meter: Meter, variant: str | None = None) -> None:
        self._meter, self._variant = meter, variant

    def read(self, span: Span) -> list[Record]:
        """The span's records: none for a span that says nothing of an agent."""
        return []
