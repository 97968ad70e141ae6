"""Log formats. Each is a module with `NAME`, `recognises(value)` and `read(values, source)`.

`recognises` sees the first JSON values of a file, one at a time, and `read` sees them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, Protocol

from toolscope.records import Record
from toolscope.sources.files import MALFORMED, UNKNOWN_FORMAT, Source, UnreadableFile, json_values, open_utf8
from toolscope.sources.logs import chat, claude_code, codex, langfuse, mini_swe_agent, otlp, tau2

# Some logs open with rows of bookkeeping that say nothing of their format.
_PROBE_VALUES = 200
_PROBE_ROWS = 20
_OUTCOMES = "it holds outcomes, not runs. Give it to `toolscope outcomes`"


class Format(Protocol):
    NAME: str

    def recognises(self, value: Any) -> bool: ...

    def read(self, values: Iterator[Any], source: Source) -> Iterator[Record]: ...


# The more particular formats come first.
FORMATS: tuple[Format, ...] = (otlp, tau2, mini_swe_agent, claude_code, codex, langfuse, chat)


def read_file(source: Source, on_progress: Callable[[int], None] | None = None) -> Iterator[Record]:
    if ".outcomes." in source.path.name.lower():
        raise UnreadableFile(_OUTCOMES)
    with open_utf8(source.path, on_progress) as lines:
        values = _values(lines, source)
        head = []
        for value in islice(values, _PROBE_VALUES):
            head.append(value)
            if _is_outcomes(value):
                raise UnreadableFile(_OUTCOMES)
            if found := next((known for known in FORMATS if known.recognises(value)), None):
                break
        else:
            if not head and source.skipped:
                raise UnreadableFile(source.skipped.pop())
            raise UnreadableFile(UNKNOWN_FORMAT)
        try:
            yield from found.read(chain(head, values), source)
        except MALFORMED as error:
            raise UnreadableFile(f"it starts as {found.NAME}, but is malformed ({error!r})") from None


def _values(lines: Iterator[bytes], source: Source) -> Iterator[Any]:
    for source.line, value in json_values(lines, source.skipped):  # noqa: B020
        # `jq -s` makes one array of a log's rows.
        rows = value[:_PROBE_ROWS] if isinstance(value, list) else ()
        if any(claude_code.recognises(row) or codex.recognises(row) for row in rows):
            yield from value
        else:
            yield value


def _is_outcomes(value: Any) -> bool:
    return isinstance(value, dict) and "resolved_ids" in value
