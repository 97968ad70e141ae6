"""Watches the body of an HTTP response go by, beneath the stream objects that the host holds."""

from __future__ import annotations

import functools
import sys
import time
import weakref
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

from toolscope.errors import shield
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._wire import WireReply

# Usage is at the two ends of an event stream, so only this much of each end is kept.
_END_BYTES = 4 * 2**20


def watch(response: Any, step: ModelHookStep) -> None:
    """End `step` with this response's body: now if it has been read, else when it is closed or dropped."""
    if response.is_stream_consumed or response.is_closed:
        step.answered(WireReply([response.content]))
        return
    http = sys.modules[type(response).__module__.partition(".")[0]]  # httpx or httpx2
    body = _Body(step, http, response.headers)
    sync = isinstance(response.stream, http.SyncByteStream)
    both = sync and isinstance(response.stream, http.AsyncByteStream)
    bases = (http.SyncByteStream, http.AsyncByteStream)
    response.stream = tap = _tap_class(bases if both else (bases[not sync],))(response.stream, body)
    weakref.finalize(tap, body.end).atexit = False
    if body.is_stream:
        step.opened()


class _Body:
    def __init__(self, step: ModelHookStep, http: Any, headers: Any) -> None:
        self._step, self._http = step, http
        self._encoding = headers.get("content-encoding", "")
        self.is_stream = "json" not in headers.get("content-type", "")
        self._may_skip = not self._encoding and "event-stream" in headers.get("content-type", "")
        self._head: list[bytes] = []
        self._tail: deque[bytes] = deque()
        self._head_bytes = self._tail_bytes = 0
        self._last_heard = time.time_ns()

    def add(self, chunk: bytes) -> None:
        self._last_heard = time.time_ns()
        if self._head_bytes < _END_BYTES or not self._may_skip:
            self._head.append(chunk)
            self._head_bytes += len(chunk)
            return
        self._tail.append(chunk)
        self._tail_bytes += len(chunk)
        while self._tail_bytes - len(self._tail[0]) >= _END_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def end(self, gap: str = "") -> None:
        with shield:
            gap = gap or ("streaming" if self.is_stream else "")
            chunks, self._head, self._tail = [*self._head, *self._tail], [], deque()
            self._head_bytes = self._tail_bytes = 0
            self._step.answered(WireReply(chunks, self._decode), self._last_heard, usage_gap=gap)

    def _decode(self, raw: bytes) -> bytes:
        try:
            return bytes(
                self._http.Response(200, headers={"content-encoding": self._encoding}, content=raw).content
            )
        except self._http.DecodingError:
            return b""


class _Tap:
    def __init__(self, inner: Any, body: _Body) -> None:
        self._tapped, self._body = inner, body

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tapped"), name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._tapped:
                self._body.add(chunk)
                yield chunk
        except Exception:
            self._body.end("error")
            raise

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _AsyncChunks(aiter(self._tapped), self._body)

    def close(self) -> None:
        self._body.end()
        self._tapped.close()

    async def aclose(self) -> None:
        self._body.end()
        await self._tapped.aclose()


class _AsyncChunks:
    """Not a generator, which would be one more thing for the event loop to finalise."""

    def __init__(self, chunks: AsyncIterator[bytes], body: _Body) -> None:
        self._chunks, self._body = chunks, body

    def __aiter__(self) -> _AsyncChunks:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await anext(self._chunks)
        except StopAsyncIteration:
            raise
        except Exception:
            self._body.end("error")
            raise
        self._body.add(chunk)
        return chunk

    async def aclose(self) -> None:
        if (close := getattr(self._chunks, "aclose", None)) is not None:
            await close()


@functools.cache
def _tap_class(bases: tuple[type, ...]) -> Any:
    """httpx tells a sync body from an async one by its class."""
    return type("Tap", (_Tap, *bases), {})
