"""Hashes by which calls are compared without keeping their content."""

from __future__ import annotations

import re
from typing import Any

import msgspec
import xxhash

from toolscope.measure.content import Content, encode
from toolscope.records import Arguments

# Names are matched in lower case, without `_` and `-`.
_PAGING_NAME = re.compile(
    r"(?<!utc)(?<!zone)(?<!tz)offset|cursor|(?:next|page|continuation)token|^(?:starting)?after$|^chunk(?:id)?$"
    r"|^(?:lines?|view|bytes?|chars?|rows?|pages?|read)?range$"
)
# These page only when they hold a number: `from` may be a sender, and `index` a database's.
_POSITION_NAME = re.compile(
    r"(?:page|part|block|chunk|segment)(?:number|num|no|index|idx)?|skip|index|pos(?:ition)?"
    r"|(?:start|from)(?:index|line|at|byte|char|row|page|pos(?:ition)?)?|(?:line|byte|char|row)start"
)
_COUNTS_FROM_ONE = re.compile(r"(?:page|line)(?!.*(?:index|idx))")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_COMMAND_NAMES = frozenset({"command", "cmd", "chars", "input", "keystrokes"})
_SLEEP = re.compile(r"\s*(?:cd [^;&|\n]{1,500}(?:&&|;|\n)\s*)?(?:sleep|wait|timeout /t)(?![\w./-])")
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
        pages=any(isinstance(name, str) and _is_later_page(name[:64], value) for name, value in named),
        waits=any(name in _COMMAND_NAMES and _only_waits(value) for name, value in named),
        preview=Content(canonical).text()[:preview_chars] if preview_chars else "",
    )


def _is_later_page(name: str, value: Any) -> bool:
    """A first page does not count, since it is often just the default."""
    if not isinstance(value, (int, float, str, list, tuple, dict)) or not value or value is True:
        return False
    name = name.lower().replace("_", "").replace("-", "")
    named = bool(_PAGING_NAME.search(name))
    if not named and not _POSITION_NAME.fullmatch(name):
        return False
    if isinstance(value, str) and len(value) < 19 and value.isdecimal():
        value = int(value)
    if isinstance(value, (int, float)):
        return value != 0 and not (value == 1 and _COUNTS_FROM_ONE.search(name))
    return named and not (isinstance(value, str) and _DATE.match(value))


def _only_waits(value: Any) -> bool:
    command = value[-1] if isinstance(value, list) and value else value
    return isinstance(command, str) and (not command.strip() or bool(_SLEEP.match(command)))
