"""The log formats, and how a file finds its reader. `toolscope.readers` says what a reader is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.metadata import entry_points
from itertools import chain, islice
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.records import Record
from toolscope.sources.files import UNKNOWN_FORMAT, UnreadableFile, open_utf8
from toolscope.sources.logs.understanding import Survey, guess, recognises, tally, warn_of_gaps
from toolscope.sources.reader import Reader
from toolscope.sources.source import MALFORMED, Source

# Each has a module of its name here. The more particular formats come first.
_BUILT_IN = """
    otlp tau2 mini-swe-agent qwen-code claude-code codex codex-exec copilot pi gemini-cli opencode openhands
    cline cline-sessions atif inspect jaeger mlflow phoenix langsmith langfuse chat
"""
# Some logs open with rows of bookkeeping that say nothing of their format.
_PROBE_VALUES = 200
_PROBE_ROWS = 20
_OUTCOMES = "it holds outcomes, not runs. Give it to `toolscope outcomes`"


@functools.cache
def all_readers() -> dict[str, Reader]:
    """Other packages' readers come first, so that one can take over a format that resembles ours."""
    readers: dict[str, Any] = {}
    for point in entry_points(group="toolscope.readers"):
        try:
            readers[point.name] = reader = point.load()
            _ = reader.NAME, reader.recognises, reader.read
        except Exception as error:
            raise ToolscopeError(
                f"The reader {point.name!r} ({point.value}) cannot be loaded: {error!r}. "
                "Repair or uninstall the package that it comes from."
            ) from None
    for name in _BUILT_IN.split():
        readers.setdefault(name, import_module(f"{__name__}.{name.replace('-', '_')}"))
    return readers


def read_file(source: Source, on_progress: Callable[[int], None] | None = None) -> Iterator[Record]:
    """A source that has a position is read from there, by the reader whose state it has."""
    if ".outcomes." in source.path.name.lower():
        raise UnreadableFile(_OUTCOMES)
    with open_utf8(source.path, on_progress, source.position.offset if source.position else 0) as lines:
        if source.position:
            reader = next(reader for reader in all_readers().values() if source.format == reader.NAME)
            records = _records(reader, _rows(lines, source), source)
        else:
            reader, values = _recognised(lines, source)
            if source.format != reader.NAME:
                source.format, source.state = reader.NAME, None
            survey = Survey(reader, source)
            records = survey.checked(_records(reader, survey.watch(values), source))
        yield from records
    warn_of_gaps(reader, source)


def _recognised(lines: Iterator[bytes], source: Source) -> tuple[Reader, Iterator[Any]]:
    """A file's reader, and the values to give it."""
    readers: list[Any] = list(all_readers().values())
    first = list(islice(lines, 1))
    for reader in readers if first else ():
        if first[0].startswith(getattr(reader, "MAGIC", ())):
            return reader, reader.unpack(source)
    values = _rows(chain([first.pop()] if first else (), lines), source)
    head = []
    for value in islice(values, _PROBE_VALUES):
        head.append(value)
        if isinstance(value, dict) and "resolved_ids" in value:
            raise UnreadableFile(_OUTCOMES)
        for reader in readers:
            if recognises(reader, value):
                return reader, chain(head, values)
    if head:
        raise UnreadableFile(f"{UNKNOWN_FORMAT}: {guess(head[0])}")
    raise UnreadableFile(source.skipped.pop() if source.skipped else UNKNOWN_FORMAT)


def _rows(lines: Iterator[bytes], source: Source) -> Iterator[Any]:
    by_row = [reader for reader in all_readers().values() if getattr(reader, "ROWS", False)]
    for value in source.values(lines):
        # `jq -s` makes one array of a log's rows.
        if isinstance(value, list) and any(
            recognises(reader, row) for row in value[:_PROBE_ROWS] for reader in by_row
        ):
            yield from value
        else:
            yield value


def _records(reader: Reader, values: Iterator[Any], source: Source) -> Iterator[Record]:
    try:
        for record in reader.read(values, source):
            tally(record, source.counts)
            yield source.placed(record)
    except MALFORMED as error:
        raise UnreadableFile(f"it starts as {reader.NAME}, but is malformed ({error!r})") from None
