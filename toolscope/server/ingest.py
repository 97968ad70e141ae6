"""One request's body to durable records. It runs off the event loop, and never waits for a fold."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

from toolscope.errors import warn_once
from toolscope.measure import Measurer, Sealer
from toolscope.measure.memory import Memory
from toolscope.records import Record
from toolscope.server import otlp_codec
from toolscope.sources import claude_code_events, codex_events
from toolscope.sources.claude_code_events import LogEvent
from toolscope.sources.spans import Span, SpanReader
from toolscope.store import Store, StoreError

T = TypeVar("T")

# Decoding can take a hundred times a body's size, so bodies larger than this go one at a time.
_LARGE_BYTES = 2 * 2**20


class Receipt(NamedTuple):
    accepted: int
    rejected: list[str]  # a reason for each


class Ingest:
    def __init__(self, store: Store, measurer: Measurer, memory: Memory | None = None) -> None:
        self._store, self._measurer = store, measurer
        self._spans = SpanReader(measurer, measurer.settings.variant, memory)
        self._sealer = Sealer(measurer.settings)
        self._large = threading.Lock()
        self._readers: dict[str, tuple[Callable[..., list[Any]], Callable[[Any], list[Record]]]] = {
            "traces": (otlp_codec.decode_spans, self._read_span),
            "logs": (otlp_codec.decode_events, self._read_event),
        }

    def receive(self, signal: str, body: bytearray, media_type: str, encoding: str) -> Receipt:
        """Raises `otlp_codec.Refusal`."""
        rejected: list[str] = []
        data = otlp_codec.decompress(body, encoding, _LARGE_BYTES)
        with self._large if len(data) > _LARGE_BYTES else nullcontext():
            if len(data) > _LARGE_BYTES:
                data = otlp_codec.decompress(body, encoding)
            decode, read = self._readers[signal]
            items = decode(data, media_type, rejected)
            del data
            accepted, records = self._measure(items, read, rejected)
            del items
        try:
            self._store.append(records, durable=True)
        except (OSError, StoreError) as error:
            warn_once(
                "append", f"cannot write to {self._store.location} ({error}). Senders are told to retry."
            )
            raise otlp_codec.Refusal(503, "The store cannot be written to. Retry later.") from None
        return Receipt(accepted, rejected)

    def _read_span(self, span: Span) -> list[Record]:
        # Any span may be the parent of one that comes later, or that goes to another server.
        return self._spans.read(span, is_parent=True)

    def _read_event(self, event: LogEvent) -> list[Record]:
        reader = codex_events if event.text("event.name").startswith("codex.") else claude_code_events
        record = reader.read_event(event, self._measurer, self._measurer.settings.variant)
        return [] if record is None else [record]

    def _measure(
        self, items: Iterable[T], read: Callable[[T], list[Record]], rejected: list[str]
    ) -> tuple[int, list[Record]]:
        accepted = 0
        records: list[Record] = []
        for item in items:
            try:
                records += map(self._sealer.seal, read(item))
                accepted += 1
            except Exception as error:
                # Any other message could quote content.
                stated = isinstance(item, LogEvent) and type(error) is ValueError
                rejected.append(str(error) if stated else f"one could not be read ({type(error).__name__})")
        return accepted, records
