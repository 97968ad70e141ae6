"""Refuses a file that only resembles a format, and warns of what is missing from one that is read.

A reader gets through such a file without an error, and gives numbers that are wrong. So its first records are
held back until they have been compared with what the file plainly holds.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from toolscope.records import ModelCall, Record, ToolCall
from toolscope.sources.files import UNKNOWN_FORMAT, UnreadableFile
from toolscope.sources.reader import Reader
from toolscope.sources.source import MALFORMED, Source

_ROWS_COMPARED = 200
_MAX_HELD_RECORDS = 5000
_MAX_LOOKS = 50_000  # at objects and lists of the file, for signs of tools
# A session that was opened and left has a few rows and no call, which is no surprise.
_ROWS_BEFORE_A_CALL = 12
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


def tally(record: Record, counts: Counter[str]) -> None:
    """Count what a reader has made of a file."""
    counts["records"] += 1
    counts["spans"] += bool(record.origin) or record.trace_id not in ("", record.id)
    if isinstance(record, ToolCall):
        counts["answered"] += 1
        counts["named"] += record.tool != "unknown"
        if size := record.result:
            counts["sized"] += 1
            counts["shown"] += bool(size.chars or size.media_count)
    elif isinstance(record, ModelCall):
        counts["calls"] += 1
        counts["failed"] += record.usage_gap == "error"
        counts["billed"] += record.input_tokens is not None
        counts["worded"] += bool(record.pieces)
        counts["issued"] += len(record.issued)
        if record.held:
            counts["sized"] += 1
            counts["shown"] += any(held.size and held.size.chars for held in record.held)


def warn_of_gaps(reader: Reader, source: Source) -> None:
    counts = source.counts
    if (counts["requested"] or counts["issued"] or counts["answered"]) and not counts["sized"]:
        source.warn("its tool calls have no results, so their sizes are unknown or they are not counted")
    elif counts["requested"] > 2 * counts["answered"] + 1:
        source.warn("most of its tool calls have no results, and those are not counted")
    is_idle = not counts["calls"] and not counts["answered"]
    if is_idle and not source.skipped and source.line > _ROWS_BEFORE_A_CALL:
        source.warn("it holds no model calls and no tool calls")
    if counts["calls"] > counts["failed"] and not counts["billed"] and getattr(reader, "STATES_USAGE", True):
        source.warn("none of its model calls has usage, so its tokens and cost are unknown")


class Survey:
    """What can be seen in a file without knowing its format, beside what its reader makes of it."""

    def __init__(self, reader: Reader, source: Source) -> None:
        self._reader, self._source, self._counts = reader, source, source.counts
        self._rows = 0
        self._unused: list[frozenset[str]] = []  # the keys of each row that the reader had no use for
        self._envelope: set[str] = set()  # the keys of those that it recognised, or found a tool's call in
        self._looks = _MAX_LOOKS
        self._sees_calls = self._sees_results = self._sees_text = self._is_over = False
        self._guess = ""

    def watch(self, values: Iterator[Any]) -> Iterator[Any]:
        counts = self._counts
        for value in values:
            self._guess = self._guess or guess(value)
            if not counts["shown"]:
                self._look_through(value)
            keys, known = frozenset(value if isinstance(value, dict) else ()), recognises(self._reader, value)
            records, tool_calls = counts["records"], counts["requested"] + counts["answered"]
            yield value
            if self._is_over:
                break
            if self._rows < _ROWS_COMPARED:
                self._rows += 1
                if known or counts["requested"] + counts["answered"] > tool_calls:
                    self._envelope |= keys
                elif counts["records"] == records:
                    self._unused.append(keys)
        yield from values

    def checked(self, records: Iterator[Record]) -> Iterator[Record]:
        """Raises `UnreadableFile` before the first record, or not at all."""
        held = []
        for record in islice(records, _MAX_HELD_RECORDS):
            held.append(record)
            if self._counts["shown"] and self._rows == _ROWS_COMPARED:
                break
        self._is_over = True
        if fault := self._fault():
            self._source.skipped.clear()
            self._source.warnings.clear()
            raise UnreadableFile(
                f"{UNKNOWN_FORMAT}: it resembles {self._reader.NAME}, but {fault}; {self._guess}"
            )
        return chain(held, records)

    def _fault(self) -> str:
        # A log's rows of bookkeeping change with every release, but they keep its envelope.
        foreign = sum(len(keys & self._envelope) < min(2, len(keys) or 1) for keys in self._unused)
        if 2 * foreign > self._rows:
            return f"{foreign} of {self._rows} rows are of another kind"
        counts = self._counts
        if counts["spans"]:  # they are named by their conventions, and may well have no content
            return ""
        answered, requested = counts["answered"], counts["requested"]
        if self._sees_calls and answered and not requested and not counts["named"]:
            return "its tool calls are in a form that is not understood"
        if counts["shown"]:
            return ""
        only_talks = counts["calls"] and not requested
        if self._sees_results and (answered or only_talks):
            return "its tool results are in a form that is not understood"
        if self._sees_calls and only_talks and not (answered or counts["issued"]):
            return "its tool calls are in a form that is not understood"
        if self._sees_text and only_talks and not (counts["billed"] or counts["worded"]):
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


def guess(value: Any) -> str:
    """What a file that starts with this value seems to be."""
    row = value[0] if isinstance(value, list) and value else value
    if not isinstance(row, dict) or not row:
        return "it is JSON, but holds no rows"
    if name := next((name for name, keys in _UNREAD.items() if keys <= row.keys()), None):
        return f"it seems to be {name}, which toolscope cannot read"
    keys = ", ".join(key[:30] for key in islice(row, _KEYS_SHOWN))
    return f"it seems to be another program's JSON, which starts with the keys {keys}"
