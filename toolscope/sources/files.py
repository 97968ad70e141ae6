"""Opens users' files as they are really saved: gzipped, with a byte-order mark, or with a torn last line."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from toolscope.errors import ToolscopeError
from toolscope.measure import Meter

# One JSON value is parsed whole, so it is limited. A file of JSON lines may be of any size.
MAX_VALUE_BYTES = 512 * 2**20
_PROBE_LINES = 20


class UnreadableFile(ToolscopeError):
    """The message completes "skipped FILE: "."""


@dataclass
class Source:
    """One file being imported."""

    path: Path
    meter: Meter
    variant: str | None = None  # as the user named it
    skipped: list[str] = field(default_factory=list)  # what was left out, and why

    @property
    def modified_at(self) -> int:
        """Stands in for the time in logs that state none."""
        return self.path.stat().st_mtime_ns // 1000 * 1000

    @property
    def stem(self) -> str:
        return Path(self.path.name.removesuffix(".gz")).stem


@contextmanager
def open_utf8(path: Path, on_progress: Callable[[int], None] | None = None) -> Iterator[Iterator[bytes]]:
    """The file's lines as UTF-8, whatever its compression and encoding."""
    try:
        with io.BufferedReader(io.FileIO(path), 2**20) as raw:
            gzipped = raw.peek(2)[:2] == b"\x1f\x8b"
            stream = cast("io.BufferedReader", gzip.GzipFile(fileobj=raw) if gzipped else raw)
            yield _lines(
                stream, (lambda: on_progress(raw.tell())) if on_progress and raw.seekable() else None
            )
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableFile(getattr(error, "strerror", None) or str(error)) from None


def json_values(lines: Iterator[bytes], skipped: list[str]) -> Iterator[Any]:
    """One value for a JSON document, or one for each line of JSON lines."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    head: list[tuple[int, bytes]] = []
    for number, line in numbered:
        head.append((number, line))
        whole = line.startswith((b"{", b"[")) and line.rstrip().endswith((b"}", b"]"))
        if whole or len(head) == _PROBE_LINES:
            break
    if not head:
        raise UnreadableFile("it is empty")
    first = head[0][1].strip()
    # A document opens on a line that it does not close; JSON lines may start with a torn one.
    opens = first.startswith((b"{", b"[")) and first.endswith((b"{", b"[", b","))
    if opens or not whole or (len(head) > 1 and first.startswith((b"{", b"[")) and len(head) == _PROBE_LINES):
        yield _document(line for _, line in chain(head, numbered))
        return
    for number, line in chain(head, numbered):
        try:
            yield _parse(line)
        except ValueError as error:
            torn = not line.endswith(b"\n")
            skipped.append(f"line {number}: {'torn last line' if torn else error}")


def _lines(stream: io.BufferedReader, on_progress: Callable[[], None] | None) -> Iterator[bytes]:
    start = stream.peek(4)[:4]
    text: IO[str] | None = None
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = io.TextIOWrapper(stream, "utf-16", "replace")
    elif start.startswith(codecs.BOM_UTF8):
        stream.read(3)
    unreported = 0
    while line := text.readline(MAX_VALUE_BYTES).encode() if text else stream.readline(MAX_VALUE_BYTES):
        if len(line) >= MAX_VALUE_BYTES:
            raise UnreadableFile(f"a line is longer than the limit of {MAX_VALUE_BYTES // 2**20} MB")
        yield line
        unreported += len(line)
        if on_progress and unreported > 2**20:
            unreported = 0
            on_progress()


def _document(lines: Iterator[bytes]) -> Any:
    data = bytearray(next(lines))
    if not data.lstrip().startswith((b"{", b"[")):
        raise UnreadableFile("it is not JSON")
    for line in lines:
        data += line
        if len(data) > MAX_VALUE_BYTES:
            raise UnreadableFile(f"one JSON document is over {MAX_VALUE_BYTES // 2**20} MB; use JSON lines")
    try:
        return _parse(data)
    except ValueError as error:
        raise UnreadableFile(str(error)) from None


def _parse(data: bytes | bytearray) -> Any:
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, ValueError):
            # Python writes, and reads, what the strict parser refuses: NaN and lone surrogates.
            return json.loads(data.decode("utf-8", "replace"))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise ValueError(f"not valid JSON ({error.msg}: {place}column {error.colno})") from None
    except RecursionError:
        raise ValueError("JSON nested deeper than the limit of about 1,000 levels") from None
