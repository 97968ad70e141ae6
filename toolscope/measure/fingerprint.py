"""Hashes by which calls are compared without keeping their content."""

from __future__ import annotations

import re
from typing import Any

import msgspec
import xxhash

from toolscope.measure.content import Content, encode
from toolscope.records import Arguments

_PAGING_NAME = re.compile(
    r"offset|cursor|^page(_?(token|number|no|index))?$|^(skip|after|from_?line)|^start(_?(index|line|at|byte))?$"
    r"|next_?token|chunk|range",
    re.IGNORECASE,
)
_INPUT_NAMES = frozenset({"command", "cmd", "chars", "input", "keystrokes", "text"})
_SLEEP = re.compile(r"\s*(sleep|wait|timeout /t)\b")
_VARYING = re.compile(r"""'[^'\n]*'|`[^`\n]*`|\b\w*\d[\w.-]*""")


def digest(data: str | bytes) -> int:
    """A hash that fits a signed 64-bit column and is never 0, which stands for unknown."""
    raw = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
    return xxhash.xxh3_64_intdigest(raw) >> 1 or 1


def outline(text: str) -> int:
    """Equal for messages that differ only in the ids and values they quote."""
    return digest(_VARYING.sub("", text)) >> 31 or 1


def parse_json(text: str | bytes, default: Any = None) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return default


def fingerprint_arguments(arguments: Any, preview_chars: int) -> Arguments:
    """Arguments, as a value or as JSON text, compare equal whatever their key order and spacing."""
    if isinstance(arguments, (str, bytes)):
        arguments = parse_json(arguments or "{}", default=arguments)
    canonical = encode(arguments, sort_keys=True)
    named = arguments.items() if isinstance(arguments, dict) else ()
    return Arguments(
        digest(canonical),
        pages=any(isinstance(name, str) and _PAGING_NAME.search(name[:64]) for name, _ in named),
        waits=any(name in _INPUT_NAMES and _only_waits(value) for name, value in named),
        preview=Content(canonical).text()[:preview_chars] if preview_chars else "",
    )


def _only_waits(value: Any) -> bool:
    command = value[-1] if isinstance(value, list) and value else value
    return isinstance(command, str) and (not command.strip() or bool(_SLEEP.match(command)))
