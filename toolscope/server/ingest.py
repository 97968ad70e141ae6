"""One request's body to durable records. It runs off the event loop, and never waits for a fold."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import NamedTuple, TypeVar

from toolscope.errors import warn_once
from toolscope.measure import Meter
from toolscope.records import Record
from toolscope.server import wire
from toolscope.sources.claude_code_events import LogEvent, read_event
from toolscope.sources.spans import Span, SpanReader
from toolscope.store import Store, StoreError

T = TypeVar("T")

# Decoding takes several times a body's size, so bodies larger than this go one at a time.
_LARGE_BYTES = 8 * 2**20


class Receipt(NamedTuple):
    accepted: int
    rejected: list[str]  # a reason for each


class Ingest:
    def __init__(self, store: Store, meter: Meter) -> None:
        self._store, self._meter = store, meter
        self._spans = SpanReader(meter, meter.settings.variant)
        self._large = threading.Lock()

    def receive(self, signal: str, body: bytes, media_type: str, encoding: str) -> Receipt:
        """Raises `wire.Refusal`."""
        data, rejected = wire.decompress(body, encoding), list[str]()
        with self._large if len(data) > _LARGE_BYTES else nullcontext():
            if signal == "traces":
                spans = wire.decode_spans(data, media_type, rejected)
                accepted, records = self._measure(spans, self._read_span, rejected)
                del spans
            else:
                events = wire.decode_events(data, media_type, rejected)
                accepted, records = self._measure(events, self._read_event, rejected)
                del events
        try:
            self._store.append(records, durable=True)
        except (OSError, StoreError) as error:
            warn_once(
                "append", f"cannot write to {self._store.location} ({error}). Senders are told to retry."
            )
            raise wire.Refusal(503, "The store cannot be written to. Retry later.") from None
        return Receipt(accepted, rejected)

    def _read_span(self, span: Span) -> list[Record]:
        # Any span may be the parent of one that comes later, or that goes to another server.
        return self._spans.read(span, is_parent=True)

    def _read_event(self, event: LogEvent) -> list[Record]:
        record = read_event(event, self._meter, self._meter.settings.variant)
        return [] if record is None else [record]

    def _measure(
        self, items: Iterable[T], read: Callable[[T], list[Record]], rejected: list[str]
    ) -> tuple[int, list[Record]]:
        accepted, records = 0, []
        for item in items:
            try:
                records += read(item)
                accepted += 1
            except Exception as error:
                # Any other message could quote content.
                stated = isinstance(item, LogEvent) and type(error) is ValueError
                rejected.append(str(error) if stated else f"one could not be read ({type(error).__name__})")
        return accepted, records
