"""What is kept of a call's arguments."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from typing import Any

from toolscope.measure.content import Content, encode
from toolscope.measure.fingerprint import digest
from toolscope.measure.operations import Declared as Declared
from toolscope.measure.operations import plain_name, use_of
from toolscope.records import Arguments
from toolscope.settings import Settings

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
_REMARKS = frozenset({"description", "explanation", "justification", "reason", "reasoning", "thought"})
# For these tools a description is the point of the call, and no remark on it.
_STORES_TEXT = re.compile(
    r"create|update|add|set|post|send|save|note|log|record|think|todo|plan", re.IGNORECASE
)
_PATH_END_PARTS = 2
# Such as `kubectl wait`, `gh run watch` and `gh pr checks --watch`.
_WAITING_COMMAND = re.compile(
    r"\s*(?:cd [^;&|\n]{1,500}&&\s*)?(?!(?:grep|rg|echo|cat|git|find|ls|man)\b)"
    r"[\w./-]{1,200}(?: [\w=-]{1,40}){0,5}? (?:--)?(?:a?wait|watch|poll)(?![\w./])"
)
_SLEEP = re.compile(r"\s*(?:cd [^;&|\n]{1,500}(?:&&|;|\n)\s*)?(?:sleep|wait|timeout /t)(?![\w./-])")


def measure_arguments(
    arguments: Any,
    canonical: str | bytes,
    tool: str,
    declared: Declared | None,
    settings: Settings,
    count: Callable[[str], int],
) -> Arguments:
    """`canonical` is the arguments as JSON with sorted keys."""
    text = Content(canonical).text()
    named = arguments.items() if isinstance(arguments, dict) else ()
    own = settings.tools.get(tool)
    use = use_of(
        arguments, tool, declared, (own and own.operation) or (declared.operation if declared else None)
    )
    path = posixpath.normpath(use.reads.replace("\\", "/")) if use.reads else ""
    path_end = "/".join(path.rsplit("/", _PATH_END_PARTS)[-_PATH_END_PARTS:])
    return Arguments(
        digest(canonical),
        pages=any(isinstance(name, str) and _is_later_page(name, value) for name, value in named),
        waits=any(name in _COMMAND_NAMES and _only_waits(value) for name, value in named),
        preview=text[: settings.preview_chars],
        tokens=count(text),
        operation=use.operation if settings.operations else "",
        path_digest=digest(path) if path else 0,
        path_end_digest=digest(path_end) if path else 0,
        path_preview=path_end[-settings.preview_chars :] if settings.preview_chars else "",
        stable_digest=0 if _STORES_TEXT.search(tool) else _without_remarks(arguments),
        writes=use.writes,
    )


def _without_remarks(arguments: Any) -> int:
    """Models word such a remark anew each time that they repeat a call."""
    if not isinstance(arguments, dict) or _REMARKS.isdisjoint(arguments):
        return 0
    rest = {name: value for name, value in arguments.items() if name not in _REMARKS}
    return digest(encode(rest, sort_keys=True)) if rest else 0


def _is_later_page(name: str, value: Any) -> bool:
    """A first page does not count, since it is often just the default."""
    if not isinstance(value, (int, float, str, list, tuple, dict)) or not value or value is True:
        return False
    name = plain_name(name)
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
    return isinstance(command, str) and (
        not command.strip() or bool(_SLEEP.match(command) or _WAITING_COMMAND.match(command))
    )
