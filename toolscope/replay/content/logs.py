"""Reads logs as an import does, but keeps their text in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolscope.importing.importer import Reading
from toolscope.importing.reading import store_all
from toolscope.measure import Measurer, Sealer
from toolscope.measure.arguments import Declared
from toolscope.measure.content import snapshot
from toolscope.measure.json_text import parse_json
from toolscope.records import Arguments, ModelCall, Record, Size, ToolCall
from toolscope.settings import Settings
from toolscope.sources.files import UnreadableFile
from toolscope.sources.logs import read_file
from toolscope.sources.pieces import Said
from toolscope.sources.source import Source
from toolscope.store import Store


@dataclass
class Speech:
    """What one model call was told besides results, since the call before it, and what it replied."""

    given: list[str] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)


class Texts(Measurer):
    """A measurer that keeps all that it measures, by the hashes that the records have."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, bulk=True)
        self.wait_for_vocabulary()
        self._results: dict[int, str] = {}
        self._arguments: dict[int, Any] = {}
        self._speech: dict[tuple[str, int], Speech] = {}
        self._last_and_next: dict[object, tuple[Speech | None, Speech]] = {}  # by transcript

    def text_of(self, size: Size | None) -> str | None:
        return None if size is None else self._results.get(size.digest)

    def arguments_of(self, call: ToolCall) -> Any:
        return self._arguments.get(call.arguments.digest) if call.arguments else None

    def speech_of(self, call: ModelCall) -> Speech | None:
        """None for a source that is no transcript, such as spans."""
        return self._speech.get((call.id, call.started_at))

    def result(self, value: Any) -> Size | None:
        size, content = super().result(value), snapshot(value)
        if size and content:
            self._results[size.digest] = content.text()
        return size

    def text(self, text: str) -> Size:
        size = super().text(text)
        self._results[size.digest] = text
        return size

    def arguments(self, arguments: Any, tool: str = "", declared: Declared | None = None) -> Arguments:
        measured = super().arguments(arguments, tool, declared)
        is_text = isinstance(arguments, (str, bytes))
        self._arguments[measured.digest] = parse_json(arguments, default=arguments) if is_text else arguments
        return measured

    def listen(self, transcript: object, event: Said | ModelCall) -> None:
        last, coming = self._last_and_next.setdefault(transcript, (None, Speech()))
        if isinstance(event, ModelCall):
            self._speech[event.id, event.started_at] = coming
            self._last_and_next[transcript] = coming, Speech()
        elif last and event.part == "replies":
            last.replies.append(event.text)
        else:
            coming.given.append(event.text)


def read_logs(files: Sequence[Path], store: Store) -> tuple[Texts, dict[Path, Reading]]:
    """Put the files' records in `store`, and say how it went with each file."""
    texts, readings = Texts(store.settings), dict[Path, Reading]()

    def records() -> Iterator[Record]:
        for path in files:
            source, readable = Source(path, texts, store.settings.variant, listener=texts.listen), True
            try:
                yield from read_file(source)
            except UnreadableFile as error:
                source.skipped.append(str(error))
                readable = False
            readings[path] = Reading(readable, source.skipped, source.warnings, changed=True)

    store_all(Sealer(store.settings, shares=False).seal_all(records()), store)
    return texts, readings
