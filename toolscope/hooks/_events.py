"""Watches the events of a stream go by, for clients that parse a stream before we see it."""

from __future__ import annotations

import time
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from toolscope.errors import shield
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._wire import StreamedEvents


class StreamWatch:
    """Ends `step` when its stream is read to the end, fails, or is closed or dropped."""

    def __init__(self, step: ModelHookStep, as_json: Callable[[Any], str | bytes]) -> None:
        self._step, self._as_json = step, as_json
        self._events = StreamedEvents()
        self._last_heard = time.time_ns()
        step.opened()

    def end_with(self, holder: object) -> None:
        weakref.finalize(holder, self.end).atexit = False

    def over(self, events: Iterable[Any]) -> Iterator[Any]:
        try:
            for event in events:
                self._add(event)
                yield event
        except Exception:
            self.end("error")
            raise
        self.end()

    async def over_async(self, events: AsyncIterable[Any]) -> AsyncIterator[Any]:
        try:
            async for event in events:
                self._add(event)
                yield event
        except Exception:
            self.end("error")
            raise
        self.end()

    def end(self, gap: str = "streaming") -> None:
        with shield:
            events, self._events = self._events, StreamedEvents()
            self._step.answered(events, self._last_heard, usage_gap=gap)

    def _add(self, event: Any) -> None:
        with shield:
            self._last_heard = time.time_ns()
            self._events.add(self._as_json(event))
