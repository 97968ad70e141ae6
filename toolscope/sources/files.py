"""Opens users' files as they are really saved: compressed, with a byte-order mark, or with a torn last line."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, cast

import msgspec
import zstandard

from toolscope.errors import ToolscopeError
from toolscope.measure.json_text import decode_json

# One JSON value is parsed whole, so it is limited. A file of JSON lines may be of any size.
MAX_VALUE_BYTES = 512 * 2**20
UNKNOWN_FORMAT = "unknown format"
TORN = "torn last line"
_PROBE_LINES = 20
_SPACE = re.compile(r"[\s\ufeff]*")


class UnreadableFile(ToolscopeError):
    """The message completes "skipped FILE: "."""


class UnavailableFile(UnreadableFile):
    """The fault is not in its content, so it may pass."""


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


def json_values(lines: Iterator[bytes], skipped: list[str]) -> Iterator[tuple[int, Any]]:
    """(line, value) for each JSON document, or for each line of JSON lines."""
    head: list[bytes] = []
    whole: list[bool] = []  # for each line that is not blank
    for line in lines:
        head.append(line)
        if not line.isspace():
            whole.append(is_whole_value(line if whole else line.lstrip()))
            if whole[0] or whole[-2:] == [True, True] or len(whole) == _PROBE_LINES:
                break
    if not whole:
        raise UnreadableFile("it is empty")
    # No document has two whole values on neighbouring lines: JSON lines may start with a torn one.
    if whole[0] or whole[-2:] == [True, True]:
        yield from json_lines(chain(head, lines), skipped)
        return
    try:
        yield from _documents(chain(head, lines))
    except UnreadableFile:
        if len(whole) != 2 or not whole[1]:
            raise
        yield from json_lines(iter(head), skipped)


def is_whole_value(line: bytes) -> bool:
    if not line.startswith((b"{", b"[")) or not line.rstrip().endswith((b"}", b"]")):
        return False
    # A long line is not parsed twice just to be sure.
    if len(line) < 2**16:
        try:
            parse_value(line)
        except ValueError:
            return False
    return True


def json_lines(lines: Iterator[bytes], skipped: list[str], number: int = 0) -> Iterator[tuple[int, Any]]:
    """`number` is that of the lines before these."""
    try:
        for line in lines:
            number += 1
            try:
                yield number, parse_value(line)
            except ValueError as error:
                if not line.isspace():
                    reason = error if line.endswith(b"\n") else TORN
                    skipped.append(f"line {number}: {reason}")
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
        return decode_json(line, _without_debris)
    except (ValueError, RecursionError) as error:
        raise ValueError(_why(error)) from None


def _without_debris(line: bytes) -> str:
    """A crash leaves zeros in a file, and joining files leaves byte-order marks."""
    return as_text(line.lstrip(b"\0")).strip("\ufeff\0\r\n")


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "JSON nested deeper than the limit of about 1,000 levels"
    if not isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error})"
    place = f"line {error.lineno}, " if error.lineno > 1 else ""
    return f"not valid JSON ({error.msg}: {place}column {error.colno})"
