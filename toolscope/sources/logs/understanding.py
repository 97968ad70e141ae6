"""Refuses a file that only resembles a format.

A reader gets through such a file without an error, and gives numbers that are wrong. So its first records are
held back until they have been compared with what the file plainly holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from toolscope.records import ModelCall, Record, ToolCall
from toolscope.sources.files import MALFORMED, UNKNOWN_FORMAT, Source, UnreadableFile
from toolscope.sources.reader import Reader

_ROWS_COMPARED = 200
_MAX_HELD_RECORDS = 5000
_MAX_LOOKS = 50_000  # at objects and lists of the file, for signs of tools
_TEXT_CHARS = 80  # longer than any id or time
_KEYS_SHOWN = 6
_CALL = re.compile(
    r"(?:tool|function)[._-]?(?:use|call|request|invocation)s?|tool-\w+|dynamic-tool", re.IGNORECASE
)
_RESULT = re.compile(
    r"(?:tool|function)[._-]?(?:call[._-]?)?(?:result|response|output|return)s?", re.IGNORECASE
)
# Programs that have no reader, by the keys of a row or document.
_UNREAD = {
    "an Amp thread": {"v", "id", "created", "messages"},
    "a Claude Code history of prompts": {"display", "pastedContents"},
    "a Codex history of prompts": {"session_id", "ts", "text"},
}


def recognises(reader: Reader, value: Any) -> bool:
    try:
        return bool(reader.recognises(value))
    except MALFORMED:
        return False


def unknown_format(first: Any) -> UnreadableFile:
    return UnreadableFile(f"{UNKNOWN_FORMAT}: {_guess(first)}")


def read_if_understood(reader: Reader, values: Iterator[Any], source: Source) -> Iterator[Record]:
    """Raises `UnreadableFile` before the first record, or not at all."""
    survey = _Survey(reader, source)
    records = reader.read(survey.watch(values), source)
    held: list[tuple[Record, int, str]] = []
    for record in islice(records, _MAX_HELD_RECORDS):
        held.append((record, source.line, source.place))
        survey.note(record)
        if survey.has_seen_enough():
            break
    if fault := survey.verdict():
        source.skipped.clear()
        source.warnings.clear()
        raise UnreadableFile(f"{UNKNOWN_FORMAT}: it resembles {reader.NAME}, but {fault}; {survey.guess}")
    reached = source.line
    for record, source.line, place in held:
        in_other_file = place != source.place and isinstance(record, ToolCall) and not record.source
        yield replace(record, source=place) if in_other_file else record
    source.line = reached
    yield from records


class _Survey:
    """What can be seen in a file without knowing its format, beside what its reader makes of it."""

    def __init__(self, reader: Reader, source: Source) -> None:
        self._reader, self._source = reader, source
        self._rows = 0
        self._unused: list[frozenset[str]] = []  # the keys of each row that the reader had no use for
        self._envelope: set[str] = set()  # the keys of those that it recognised, or found a tool's call in
        self._looks = _MAX_LOOKS
        self._sees_calls = self._sees_results = self._sees_text = False
        self._records: list[Record] = []
        self._has_result = self._is_over = False
        self.guess = ""

    def watch(self, values: Iterator[Any]) -> Iterator[Any]:
        for value in values:
            self.guess = self.guess or _guess(value)
            if not self._has_result and not self._is_over:
                self._look_through(value)
            if self._rows == _ROWS_COMPARED:
                yield value
                continue
            keys, known = frozenset(value if isinstance(value, dict) else ()), recognises(self._reader, value)
            before, requested = len(self._records), self._source.requested
            yield value
            made = self._records[before:]
            self._rows += 1
            if known or self._source.requested > requested or any(isinstance(one, ToolCall) for one in made):
                self._envelope |= keys
            elif not made:
                self._unused.append(keys)

    def note(self, record: Record) -> None:
        self._records.append(record)
        self._has_result = self._has_result or _shows_result(record)

    def has_seen_enough(self) -> bool:
        return self._has_result and self._rows == _ROWS_COMPARED

    def verdict(self) -> str:
        """Why the file is refused, or nothing."""
        self._is_over = True
        # A log's rows of bookkeeping change with every release, but they keep its envelope.
        foreign = sum(len(keys & self._envelope) < min(2, len(keys) or 1) for keys in self._unused)
        if 2 * foreign > self._rows:
            return f"{foreign} of {self._rows} rows are of another kind"
        return self._unread_content(self._records, self._source.requested)

    def _unread_content(self, records: list[Record], requested: int) -> str:
        # Spans are named by their conventions, and may well have no content.
        if any(record.origin or record.trace_id not in ("", record.id) for record in records):
            return ""
        tools = {record.tool for record in records if isinstance(record, ToolCall)}
        if self._sees_calls and not requested and tools == {"unknown"}:
            return "its tool calls are in a form that is not understood"
        if self._has_result:
            return ""
        answered = bool(tools)
        calls = [record for record in records if isinstance(record, ModelCall)]
        if self._sees_results and (answered or (calls and not requested)):
            return "its tool results are in a form that is not understood"
        if self._sees_calls and calls and not (requested or answered or any(call.issued for call in calls)):
            return "its tool calls are in a form that is not understood"
        if (
            self._sees_text
            and calls
            and not (requested or any(call.input_tokens or call.pieces for call in calls))
        ):
            return "neither the text nor the usage of its messages is understood"
        return ""

    def _look_through(self, value: Any) -> None:
        waiting = [(value, False)]
        while waiting and self._looks and not self._sees_results:
            value, in_result = waiting.pop()
            if isinstance(value, str) and len(value) > _TEXT_CHARS:
                self._sees_text, self._sees_results = True, in_result
            elif isinstance(value, list):
                self._looks -= 1
                waiting += ((item, in_result) for item in reversed(value[: self._looks]))
            elif isinstance(value, dict):
                self._looks -= 1
                kind = str(value.get("type") or value.get("role"))[:_TEXT_CHARS]
                in_result = in_result or kind == "tool" or bool(_RESULT.fullmatch(kind))
                names = (
                    kind,
                    *(key for key, item in value.items() if item and isinstance(item, (dict, list))),
                )
                self._sees_calls = self._sees_calls or any(map(_CALL.fullmatch, names))
                waiting += ((item, in_result or bool(_RESULT.fullmatch(key))) for key, item in value.items())


def _shows_result(record: Record) -> bool:
    if isinstance(record, ToolCall):
        return record.result is not None and bool(record.result.chars or record.result.media_count)
    return isinstance(record, ModelCall) and any(held.size and held.size.chars for held in record.held or ())


def _guess(value: Any) -> str:
    row = value[0] if isinstance(value, list) and value else value
    if not isinstance(row, dict) or not row:
        return "it is JSON, but holds no rows"
    if name := next((name for name, keys in _UNREAD.items() if keys <= row.keys()), None):
        return f"it seems to be {name}, which toolscope cannot read"
    keys = ", ".join(key[:30] for key in islice(row, _KEYS_SHOWN))
    return f"it seems to be another program's JSON, which starts with the keys {keys}"
