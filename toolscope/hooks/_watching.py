"""Watches a streamed reply go by: the bytes of an HTTP body, or the events that a client has made of them."""

from __future__ import annotations

import time
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any, Protocol

from toolscope.errors import shield
from toolscope.hooks._jobs import Unread
from toolscope.hooks._steps import ModelHookStep


class GrowingReply(Unread[dict[str, Any]], Protocol):
    def add(self, piece: Any) -> None: ...


class WatchedStream:
    """Stands in for a stream, and ends `step` when that is read to the end, fails, or is closed or dropped.

    `gap` is the reason to give if the reply brings no usage.
    """

    def __init__(self, stream: Any, step: ModelHookStep, reply: GrowingReply, gap: str = "streaming") -> None:
        self._inner, self._watch = stream, _Watch(step, reply, gap)
        weakref.finalize(self, self._watch.end).atexit = False
        if gap:
            step.opened()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """httpx tells a sync body from an async one by its class, and a host may check botocore's."""
        return type(self._inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __iter__(self) -> Iterator[Any]:
        try:
            for piece in self._inner:
                self._watch.add(piece)
                yield piece
        except Exception:
            self._watch.end("error")
            raise
        self._watch.end()

    def __aiter__(self) -> AsyncIterator[Any]:
        return _AsyncPieces(self)

    def close(self) -> Any:
        self._watch.end()
        return self._inner.close()

    async def aclose(self) -> None:
        self._watch.end()
        await self._inner.aclose()


class _AsyncPieces:
    """Not a generator, which would be one more thing for the event loop to finalise."""

    def __init__(self, watched: WatchedStream) -> None:
        self._watched = watched  # which counts as dropped once nothing holds it
        self._pieces, self._watch = aiter(watched._inner), watched._watch

    def __aiter__(self) -> _AsyncPieces:
        return self

    async def __anext__(self) -> Any:
        try:
            piece = await anext(self._pieces)
        except Exception as error:
            self._watch.end("" if isinstance(error, StopAsyncIteration) else "error")
            raise
        self._watch.add(piece)
        return piece

    async def aclose(self) -> None:
        if (close := getattr(self._pieces, "aclose", None)) is not None:
            await close()


class _Watch:
    """What has been heard of a stream. It stands apart, since it has to outlive a stream that is dropped."""

    def __init__(self, step: ModelHookStep, reply: GrowingReply, gap: str) -> None:
        self._step, self._gap, self._last_heard = step, gap, time.time_ns()
        self._reply: GrowingReply | None = reply

    def add(self, piece: Any) -> None:
        with shield:
            if self._reply is not None:
                self._last_heard = time.time_ns()
                self._reply.add(piece)

    def end(self, gap: str = "") -> None:
        with shield:
            reply, self._reply = self._reply, None
            self._step.answered(reply, self._last_heard, usage_gap=gap or self._gap)
