"""Parses JSON, within limits that keep the host process safe."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import msgspec

# Parsed, each value takes some 70 bytes, so a text with more of them than this is treated as plain text.
MAX_JSON_VALUES = 1_500_000
# Before Python 3.12, only the recursion limit keeps a parser from overflowing the stack, and hosts raise it.
_SAFE_DEPTH = 2000
_NOT_BRACKETS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|[^][{}"]+', re.DOTALL)
JSON_START = re.compile(r"\s*[\[{]")


def _as_utf8(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def decode_json(data: str | bytes | bytearray, as_text: Callable[[bytes], str] = _as_utf8) -> Any:
    """Also takes what real programs write and JSON forbids. Raises `ValueError` or `RecursionError`.

    Python writes NaN and inf, and JavaScript cuts strings between the halves of a surrogate pair.
    """
    try:
        return msgspec.json.decode(data)
    except (ValueError, msgspec.DecodeError):
        return json.loads(data if isinstance(data, str) else as_text(bytes(data)))


def parse_json(text: str | bytes, default: Any = None, *, lenient: bool = False) -> Any:
    """The value in a text that may not be JSON at all, or `default`. `lenient` reads as `decode_json` does."""
    if not is_safe_to_parse(text):
        return default
    try:
        return decode_json(text) if lenient else msgspec.json.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return default


def is_safe_to_parse(text: str | bytes) -> bool:
    too_many_values = len(text) > MAX_JSON_VALUES and _count_values(text) > MAX_JSON_VALUES
    return not too_many_values and not may_overflow_stack(text)


def may_overflow_stack(text: str | bytes) -> bool:
    """Whether parsing this as JSON could crash the process, where it would usually raise `RecursionError`."""
    if sys.getrecursionlimit() <= _SAFE_DEPTH:
        return False
    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    if data.count(b"[") + data.count(b"{") <= _SAFE_DEPTH:
        return False
    steps = (1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", data))
    return max(accumulate(steps), default=0) > _SAFE_DEPTH


def _count_values(text: str | bytes) -> int:
    """At least the number of values in a JSON text, without parsing it."""
    return sum(map(text.count, "{[,")) if isinstance(text, str) else sum(map(text.count, b"{[,"))
