"""Opens users' files as they are really saved: compressed, with a byte-order mark, or with a torn last line."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
import zstandard

from toolscope.errors import ToolscopeError
from toolscope.measure import Measurer
from toolscope.measure.json_text import decode_json
from toolscope.sources.signature import Signature, signature

# One JSON value is parsed whole, so it is limited. A file of JSON lines may be of any size.
MAX_VALUE_BYTES = 512 * 2**20
# What reading a value of an unexpected shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
UNKNOWN_FORMAT = "unknown format"
TORN = "torn last line"
_PROBE_LINES = 20
_END = b"\n"
_SPACE = re.compile(r"[\s\ufeff]*")

State = TypeVar("State")


class UnreadableFile(ToolscopeError):
    """The message completes "skipped FILE: "."""


class UnavailableFile(UnreadableFile):
    """The fault is not in its content, so it may pass."""


class UnknownRole(ValueError):
    """A message whose role is unknown could hide a model call, so it is never passed over in silence."""

    def __init__(self, role: object) -> None:
        super().__init__(f"the message has the unknown role {str(role)[:40]!r}")


class Position(NamedTuple):
    offset: int  # in bytes
    lines: int  # how many have ended before it


@dataclass
class Source:
    """One file being imported."""

    path: Path
    measurer: Measurer
    variant: str | None = None  # as the user named it
    skipped: list[str] = field(default_factory=list)  # what was left out, and why
    line: int = 0  # where the latest value starts
    warnings: list[str] = field(default_factory=list)  # why the numbers that were read may mislead
    requested: int = 0  # the tool calls that the model asked for, answered or not
    counts: Counter[str] = field(default_factory=Counter)  # of the records so far, to warn of gaps by
    # The files and folders that are read with it.
    others: dict[bytes, Signature] = field(default_factory=dict)
    format: str = ""  # its reader's name
    state: Any = None  # the reader's, from `resumable`
    position: Position | None = None  # how far its lines have been read. Reading starts here
    # Called when the reader has taken in the last row, with the bytes that were read if they were lines.
    at_end: Callable[[int | None], None] = lambda read: None
    # Hears each transcript's texts and model calls in order. Only a replay of the logs themselves has one.
    listener: Callable[[object, Any], None] | None = None

    def __post_init__(self) -> None:
        self.name = self._reading = _printable(self.path)

    @property
    def modified_at(self) -> int:
        """Stands in for the time in logs that state none."""
        return self.path.stat().st_mtime_ns // 1000 * 1000

    @property
    def place(self) -> str:
        """`FILE:LINE` of the latest value."""
        return f"{self._reading}:{self.line}"

    @property
    def stem(self) -> str:
        return Path(plain_name(self.path)).stem

    def resumable(self, begin: Callable[[], State]) -> State:
        """The object in which a reader keeps all that it knows between rows, made by `begin` for a new file.

        It is saved after the last row, and given back when the file has grown, with only the new rows to read.
        So it must be fit to pickle, and must hold no text of the log. One that does is not saved.
        """
        if self.state is None:
            self.state = begin()
        return cast("State", self.state)

    def part(self, place: str = "") -> AbstractContextManager[None]:
        """Read one row or message in this block. If it is malformed, it alone is skipped, and reported."""
        return _Part(self, place)

    def skip_malformed(self, place: str = "", error: BaseException | None = None) -> None:
        reason = error if isinstance(error, UnknownRole) else "it does not have the fields of its format"
        self.skipped.append(f"{place or f'line {self.line}'}: {reason}")

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def beside(self, path: Path) -> Any:
        """The JSON document in another file of the same run. None if it is absent or, as is reported, damaged."""
        self.depends_on(path)
        try:
            return read_document(path) if path.is_file() else None
        except UnreadableFile as error:
            self.skipped.append(f"{path.name}, which belongs to it: {error}")
            return None

    def depends_on(self, path: Path) -> None:
        """Say, before reading another file or listing a folder, that a change to it is a change to this log."""
        self.others.setdefault(os.fsencode(os.path.abspath(path)), signature(path))

    def move_to(self, path: Path) -> None:
        """Say that the next records come from another file of the same run."""
        self._reading, self.line = _printable(path), 1


class _Part:
    def __init__(self, source: Source, place: str) -> None:
        self._source, self._place = source, place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if malformed := isinstance(error, MALFORMED):
            self._source.skip_malformed(self._place, error)
        return malformed


def _printable(path: Path) -> str:
    return str(path.resolve()).encode(errors="backslashreplace").decode()


def folder_from(variable: str, default: str) -> Path:
    """The folder that an environment variable names, or else the default, such as `~/.codex`."""
    return Path(os.environ.get(variable, "").strip() or default).expanduser()


def plain_name(path: Path) -> str:
    """The name that a file had before it was compressed."""
    return path.name.removesuffix(".gz").removesuffix(".zst")


@contextmanager
def open_utf8(
    path: Path, on_progress: Callable[[int], None] | None = None, offset: int = 0
) -> Iterator[Iterator[bytes]]:
    """The file's lines, decompressed, without a byte-order mark, and with UTF-16 turned into UTF-8."""
    try:
        raw: io.BufferedReader = io.BufferedReader(io.FileIO(path), 2**20)
    except OSError as error:
        raise UnavailableFile(error.strerror or str(error)) from None
    with raw:
        if offset:
            raw.seek(offset)
        yield _lines(raw, on_progress if raw.seekable() else None)


def read_document(path: Path) -> Any:
    with open_utf8(path) as lines:
        for _, value in _documents(lines):
            return value
    raise UnreadableFile("it is empty")


def as_text(data: bytes | bytearray) -> str:
    """Text that is not Unicode was most likely saved by Windows."""
    from bs4.dammit import UnicodeDammit

    encodings = [json.detect_encoding(data), "utf-8", "windows-1252", "latin-1"]
    return UnicodeDammit(bytes(data), encodings).unicode_markup or ""


def values_of(lines: Iterator[bytes], source: Source) -> Iterator[Any]:
    """The JSON values in a source's lines, which start at its position. It is told where each is, and their end."""
    resumed, start = source.position is not None, source.position or Position(0, 0)
    offset, number, last, is_lines = start.offset, start.lines, b"", resumed

    def counted() -> Iterator[bytes]:
        nonlocal offset, number, last, is_lines
        for last in lines:
            is_lines = is_lines if offset else _is_whole(last)
            offset += len(last)
            number += 1
            yield last

    found = (
        _json_lines(counted(), source.skipped, number) if resumed else json_values(counted(), source.skipped)
    )
    for source.line, value in found:
        yield value
    if is_lines and last:
        unended = not last.endswith(_END)
        torn = unended and source.line != number
        source.position = Position(offset - torn * len(last), number - unended)
        source.at_end(offset)


def json_values(lines: Iterator[bytes], skipped: list[str]) -> Iterator[tuple[int, Any]]:
    """(line, value) for each JSON document, or for each line of JSON lines."""
    head: list[bytes] = []
    whole: list[bool] = []  # for each line that is not blank
    for line in lines:
        head.append(line)
        if not line.isspace():
            whole.append(_is_whole(line if whole else line.lstrip()))
            if whole[0] or whole[-2:] == [True, True] or len(whole) == _PROBE_LINES:
                break
    if not whole:
        raise UnreadableFile("it is empty")
    # No document has two whole values on neighbouring lines: JSON lines may start with a torn one.
    if whole[0] or whole[-2:] == [True, True]:
        yield from _json_lines(chain(head, lines), skipped)
        return
    try:
        yield from _documents(chain(head, lines))
    except UnreadableFile:
        if len(whole) != 2 or not whole[1]:
            raise
        yield from _json_lines(iter(head), skipped)


def _is_whole(line: bytes) -> bool:
    if not line.startswith((b"{", b"[")) or not line.rstrip().endswith((b"}", b"]")):
        return False
    # A long line is not parsed twice just to be sure.
    if len(line) < 2**16:
        try:
            parse_value(line)
        except ValueError:
            return False
    return True


def _json_lines(lines: Iterator[bytes], skipped: list[str], number: int = 0) -> Iterator[tuple[int, Any]]:
    try:
        for line in lines:
            number += 1
            try:
                yield number, parse_value(line)
            except ValueError as error:
                if not line.isspace():
                    skipped.append(f"line {number}: {error if line.endswith(_END) else TORN}")
    except UnreadableFile as error:
        skipped.append(f"after line {number}: {error}")


def _lines(raw: io.BufferedReader, on_progress: Callable[[int], None] | None) -> Iterator[bytes]:
    try:
        stream = _decompressed(raw)
        lines: Iterator[bytes] = iter(lambda: stream.readline(MAX_VALUE_BYTES), b"")
        # The JSON parser takes bytes as they are, unless each character has several, most of them zero.
        if b"\0" in stream.peek(8)[:8].strip(b"\0"):
            if len(wide := stream.read(MAX_VALUE_BYTES)) == MAX_VALUE_BYTES:
                raise UnreadableFile(
                    f"it is in UTF-16 and over {MAX_VALUE_BYTES // 2**20} MB; save it in UTF-8"
                )
            lines = io.BytesIO(as_text(wide[: len(wide) // 2 * 2]).encode())
        elif stream.peek(3).startswith(codecs.BOM_UTF8):
            stream.read(3)
        unreported = 0
        for line in lines:
            if len(line) >= MAX_VALUE_BYTES:
                raise UnreadableFile(f"a line is longer than the limit of {MAX_VALUE_BYTES // 2**20} MB")
            yield line
            unreported += len(line)
            if on_progress and unreported > 2**20:
                unreported = 0
                on_progress(raw.tell())
    except EOFError:
        raise UnreadableFile("the gzip data stops short") from None
    except (OSError, zlib.error, zstandard.ZstdError) as error:
        raise UnreadableFile(getattr(error, "strerror", None) or str(error)) from None


def _decompressed(raw: io.BufferedReader) -> io.BufferedReader:
    if raw.peek(4).startswith(zstandard.FRAME_HEADER):
        frames: Any = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
        return io.BufferedReader(frames, 2**16)
    return cast("io.BufferedReader", gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw


def _documents(lines: Iterator[bytes]) -> Iterator[tuple[int, Any]]:
    data = bytearray()
    for line in lines:
        data += line
        if len(data) == len(line) and not line.lstrip().startswith((b"{", b"[")) and not line.isspace():
            raise UnreadableFile(f"{UNKNOWN_FORMAT}: it is not JSON")
        if len(data) > MAX_VALUE_BYTES:
            raise UnreadableFile(f"one JSON document is over {MAX_VALUE_BYTES // 2**20} MB; use JSON lines")
    try:
        value = msgspec.json.decode(data)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    else:
        del data
        yield 1, value
        return
    # Documents may follow one another, as `jq` prints them.
    text, decoder, number, start, end = as_text(data), json.JSONDecoder(), 1, 0, 0
    while (position := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        number, start = number + text.count("\n", start, position), position
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise UnreadableFile(_why(error)) from None
        yield number, value


def parse_value(line: bytes) -> Any:
    """One JSON value. A `ValueError` says what is wrong with it."""
    try:
        return decode_json(line, lambda data: as_text(data.lstrip(b"\0")).strip("\ufeff\0\r\n"))
    except (ValueError, RecursionError) as error:
        raise ValueError(_why(error)) from None


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "JSON nested deeper than the limit of about 1,000 levels"
    if not isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error})"
    place = f"line {error.lineno}, " if error.lineno > 1 else ""
    return f"not valid JSON ({error.msg}: {place}column {error.colno})"
