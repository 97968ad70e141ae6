"""Takes the body of an HTTP response as it goes by, beneath the stream objects that the host holds."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._watching import WatchedStream
from toolscope.hooks._wire import WireReply

# Usage is at the two ends of an event stream, so only this much of each end is kept.
_END_BYTES = 4 * 2**20


def watch(response: Any, step: ModelHookStep) -> None:
    """End `step` with this response's body: now if it has been read, else when it is closed or dropped."""
    if response.is_stream_consumed or response.is_closed:
        step.answered(WireReply(response.content))
    else:
        gap = "" if "json" in response.headers.get("content-type", "") else "streaming"
        response.stream = WatchedStream(response.stream, step, _Body(response), gap)


class _Body:
    def __init__(self, response: Any) -> None:
        self._http = sys.modules[type(response).__module__.partition(".")[0]]  # httpx or httpx2
        self._encoding = response.headers.get("content-encoding", "")
        self._may_skip = not self._encoding and "event-stream" in response.headers.get("content-type", "")
        self._head: list[bytes] = []
        self._tail: deque[bytes] = deque()
        self._head_bytes = self._tail_bytes = 0

    @property
    def weight(self) -> int:
        return self._head_bytes + self._tail_bytes

    def add(self, chunk: bytes) -> None:
        if self._may_skip and self._head_bytes >= _END_BYTES:
            self._tail.append(chunk)
            self._tail_bytes += len(chunk)
        else:
            self._head.append(chunk)
            self._head_bytes += len(chunk)
        while self._tail and self._tail_bytes - len(self._tail[0]) >= _END_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def read(self) -> dict[str, Any]:
        headers, raw = {"content-encoding": self._encoding}, b"".join((*self._head, *self._tail))
        try:
            body = self._http.Response(200, headers=headers, content=raw).content
        except self._http.DecodingError:
            body = b""
        return WireReply(body).read()
