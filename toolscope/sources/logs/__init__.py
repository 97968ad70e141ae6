"""The log formats, and how a file finds its reader. `toolscope.readers` says what a reader is."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from itertools import chain, islice
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.records import ModelCall, Record, ToolCall
from toolscope.sources.files import MALFORMED, UNKNOWN_FORMAT, Source, UnreadableFile, open_utf8, values_of
from toolscope.sources.logs import (
    atif,
    chat,
    claude_code,
    cline,
    cline_sessions,
    codex,
    codex_exec,
    copilot,
    gemini_cli,
    inspect_ai,
    jaeger,
    langfuse,
    langsmith,
    mini_swe_agent,
    mlflow,
    opencode,
    openhands,
    otlp,
    phoenix,
    pi,
    qwen_code,
    tau2,
)
from toolscope.sources.logs.understanding import read_if_understood, recognises, unknown_format
from toolscope.sources.reader import Reader

# The more particular formats come first.
_BUILT_IN: dict[str, Reader] = {
    "otlp": otlp,
    "tau2": tau2,
    "mini-swe-agent": mini_swe_agent,
    "qwen-code": qwen_code,
    "claude-code": claude_code,
    "codex": codex,
    "codex-exec": codex_exec,
    "copilot": copilot,
    "pi": pi,
    "gemini-cli": gemini_cli,
    "opencode": opencode,
    "openhands": openhands,
    "cline": cline,
    "cline-sessions": cline_sessions,
    "atif": atif,
    "inspect": inspect_ai,
    "jaeger": jaeger,
    "mlflow": mlflow,
    "phoenix": phoenix,
    "langsmith": langsmith,
    "langfuse": langfuse,
    "chat": chat,
}
# Some logs open with rows of bookkeeping that say nothing of their format.
_PROBE_VALUES = 200
_PROBE_ROWS = 20
# A session that was opened and left has a few rows and no call, which is no surprise.
_ROWS_BEFORE_A_CALL = 12
_OUTCOMES = "it holds outcomes, not runs. Give it to `toolscope outcomes`"


@functools.cache
def all_readers() -> dict[str, Reader]:
    """Other packages' readers come first, so that one can take over a format that resembles ours."""
    added = {}
    for point in entry_points(group="toolscope.readers"):
        try:
            added[point.name] = reader = point.load()
            _ = reader.NAME, reader.recognises, reader.read
        except Exception as error:
            raise ToolscopeError(
                f"The reader {point.name!r} ({point.value}) cannot be loaded: {error!r}. "
                "Repair or uninstall the package that it comes from."
            ) from None
    return added | {name: reader for name, reader in _BUILT_IN.items() if name not in added}


def read_file(source: Source, on_progress: Callable[[int], None] | None = None) -> Iterator[Record]:
    """A source that has a position is read from there, by the reader whose state it has."""
    is_whole = source.position is None
    with (_recognised if is_whole else _resumed)(source, on_progress) as (reader, values):
        if source.format != reader.NAME:
            source.format, source.state = reader.NAME, None
        try:
            for record in (
                read_if_understood(reader, values, source) if is_whole else reader.read(values, source)
            ):
                _tally(record, source.counts)
                yield record
        except MALFORMED as error:
            raise UnreadableFile(f"it starts as {reader.NAME}, but is malformed ({error!r})") from None
        _warn_of_gaps(reader, source.counts, source)


@contextmanager
def _resumed(
    source: Source, on_progress: Callable[[int], None] | None
) -> Iterator[tuple[Reader, Iterator[Any]]]:
    reader = next(reader for reader in all_readers().values() if source.format == reader.NAME)
    with open_utf8(source.path, on_progress, source.position.offset if source.position else 0) as lines:
        yield reader, _values(lines, source)


@contextmanager
def _recognised(
    source: Source, on_progress: Callable[[int], None] | None = None
) -> Iterator[tuple[Reader, Iterator[Any]]]:
    """A file's reader, and the values to give it."""
    if ".outcomes." in source.path.name.lower():
        raise UnreadableFile(_OUTCOMES)
    readers = all_readers().values()
    with open_utf8(source.path, on_progress) as lines:
        first = list(islice(lines, 1))
        packed: list[Any] = [
            reader for reader in readers if first and first[0].startswith(getattr(reader, "MAGIC", ()))
        ]
        if packed:
            yield packed[0], packed[0].unpack(source)
            return
        values = _values(chain([first.pop()] if first else (), lines), source)
        head = []
        for value in islice(values, _PROBE_VALUES):
            head.append(value)
            if isinstance(value, dict) and "resolved_ids" in value:
                raise UnreadableFile(_OUTCOMES)
            if found := next((reader for reader in readers if recognises(reader, value)), None):
                yield found, chain(head, values)
                return
        if head:
            raise unknown_format(head[0])
        raise UnreadableFile(source.skipped.pop() if source.skipped else UNKNOWN_FORMAT)


def _values(lines: Iterator[bytes], source: Source) -> Iterator[Any]:
    by_row = [reader for reader in all_readers().values() if getattr(reader, "ROWS", False)]
    for value in values_of(lines, source):
        # `jq -s` makes one array of a log's rows.
        if isinstance(value, list) and any(
            recognises(reader, row) for row in value[:_PROBE_ROWS] for reader in by_row
        ):
            yield from value
        else:
            yield value


def _tally(record: Record, counts: Counter[str]) -> None:
    if isinstance(record, ToolCall):
        counts["answered"] += 1
        counts["sized"] += record.result is not None
    elif isinstance(record, ModelCall):
        counts["calls"] += record.usage_gap != "error"
        counts["billed"] += record.input_tokens is not None
        counts["issued"] += len(record.issued)
        counts["held"] += bool(record.held)


def _warn_of_gaps(reader: Reader, counts: Counter[str], source: Source) -> None:
    """A file that only resembles a format is read without an error, and shows itself by what is missing."""
    asked = source.requested + counts["issued"]
    if (asked or counts["answered"]) and not counts["sized"] and not counts["held"]:
        source.warn("its tool calls have no results, so their sizes are unknown or they are not counted")
    elif source.requested > 2 * counts["answered"] + 1:
        source.warn("most of its tool calls have no results, and those are not counted")
    if not counts and not source.skipped and source.line > _ROWS_BEFORE_A_CALL:
        source.warn("it holds no model calls and no tool calls")
    if counts["calls"] and not counts["billed"] and getattr(reader, "STATES_USAGE", True):
        source.warn("none of its model calls has usage, so its tokens and cost are unknown")
