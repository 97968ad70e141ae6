"""MCP's stdio framing: one JSON-RPC message, or one batch of them, on each line."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Callable
from typing import Any

from toolscope.errors import shield, warn_once
from toolscope.measure.exact_json import read_exactly, write_exactly
from toolscope.measure.json_text import decode_json

Message = dict[str, Any]
# Sees a message, and may return another to send in its place.
Handler = Callable[[Message], Message | None]

# A longer line passes through unread.
MAX_LINE_BYTES = 256 * 2**20
_READ_BYTES = 2**20


class Relay:
    """Copies one direction of the stream, and shows `handle` each message before its line ends.

    Bytes go on as they come, unless `rewrites` is set: then each line waits for its end.
    """

    def __init__(self, source: int, sink: int, handle: Handler, *, rewrites: bool) -> None:
        self._source, self._sink, self._handle, self._rewrites = source, sink, handle, rewrites
        self._line = bytearray()
        self._overlong = False
        self.waiting_since: float | None = None

    def run(self) -> None:
        """Until either side closes."""
        try:
            while chunk := self._read():
                self._write(self.feed(chunk))
            self._write(self._end_line())
        except OSError:
            return

    def feed(self, chunk: bytes) -> bytes:
        """What to send on for these bytes."""
        *ends, rest = chunk.split(b"\n")
        held = [self._add(end + b"\n") + self._end_line() for end in ends]
        held.append(self._add(rest))
        return b"".join(held) if self._rewrites else chunk

    def _add(self, piece: bytes) -> bytes:
        if self._overlong:
            return piece
        self._line += piece
        if len(self._line) <= MAX_LINE_BYTES:
            return b""
        warn_once("mcp line", f"a message over {MAX_LINE_BYTES >> 20} MB passed through unmeasured.")
        start, self._line, self._overlong = bytes(self._line), bytearray(), True
        return start

    def _end_line(self) -> bytes:
        line, self._line, self._overlong = bytes(self._line), bytearray(), False
        with shield:
            line = _handled(line, self._handle, self._rewrites)
        return line if self._rewrites else b""

    def _read(self) -> bytes:
        self.waiting_since = time.monotonic()
        while True:
            try:
                chunk = os.read(self._source, _READ_BYTES)
            except BlockingIOError:  # Node may hand over its streams in non-blocking mode
                select.select([self._source], [], [])
            else:
                self.waiting_since = None
                return chunk

    def _write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[os.write(self._sink, left) :]
            except BlockingIOError:
                select.select([], [self._sink], [])


def _handled(line: bytes, handle: Handler, rewrites: bool) -> bytes:
    try:
        # What a guard leaves of a message keeps the digits that the server wrote.
        parsed = (rewrites and read_exactly(line.decode("utf-8", "replace"))) or decode_json(line)
    except (ValueError, RecursionError):
        return line
    messages = parsed if isinstance(parsed, list) else [parsed]
    others = [handle(message) if isinstance(message, dict) else None for message in messages]
    if not any(others):
        return line
    sent = [other or message for other, message in zip(others, messages, strict=True)]
    return write_exactly(sent if parsed is messages else sent[0]).encode() + b"\n"
