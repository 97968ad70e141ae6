"""Finds the files that have something new, and reads them. A second process shares a large job."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from toolscope.errors import StoreBusy, ToolscopeError
from toolscope.importing import bookmarks, checkpoints
from toolscope.importing.bookmarks import Bookmark, bookmark_key
from toolscope.importing.method import method
from toolscope.importing.reading import Due, ImportRun, OnRecords
from toolscope.measure import Measurer
from toolscope.records import Labels, Record
from toolscope.settings import Settings
from toolscope.sources.signature import signature
from toolscope.store import Store, open_store

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Less than this is counted sooner than the `fast` extra loads.
_WORTH_BULK_BYTES = 5_000_000
# Less than this is read sooner than a second process starts.
_WORTH_SHARING_BYTES = 40_000_000


class Reading(NamedTuple):
    """How it went with one file. For an unchanged one, that is how it went when it was read."""

    readable: bool
    skipped: list[str]
    warnings: list[str]
    changed: bool


class Importer:
    """It appends to the store, and prints nothing."""

    def __init__(self, store: Store, labels: Labels = ()) -> None:
        self._store, self._labels, self._method = store, labels, method(store.settings)
        self._measurer: Measurer | None = None

    def prepare(self, *, bulk: bool = False) -> Measurer:
        """Load the vocabulary, which otherwise waits for the first new file."""
        if self._measurer is None:
            checkpoints.remove_old()
            self._measurer = Measurer(self._store.settings, bulk=bulk)
            self._measurer.wait_for_vocabulary()
        return self._measurer

    def due(self, files: Iterable[Path], *, again: bool = False) -> tuple[list[Due], dict[Path, Reading]]:
        """The files to read, and how it went with the unchanged ones, which are not even opened."""
        known = {} if again else bookmarks.load(self._store)
        due, unchanged = [], {}
        for path in files:
            key, now = bookmark_key(path, self._store.settings.variant), signature(path)
            bookmark = known.get(key)
            if bookmark and not self._would_read_alike(bookmark):
                bookmark = None
            if bookmark and bookmark.signature == now and bookmark.others_unchanged():
                unchanged[path] = _reading(bookmark, changed=False)
            else:
                due.append(Due(path, key, now[0] if now else 0, bookmark))
        return due, unchanged

    def read(self, files: Iterable[Path], on_records: OnRecords | None = None) -> dict[Path, Reading]:
        """Append what is new in these files. `on_records` sees each batch once it is in the store."""
        due, unchanged = self.due(files)
        return unchanged | self._read(due, _new_bytes(due), on_records)

    def read_due(self, due: Sequence[Due], on_progress: Callable[[float], None]) -> dict[Path, Reading]:
        """For a command, which may start a second process. `on_progress` gets the share that is done."""
        total, size = sum(file.size for file in due) or 1, _new_bytes(due)
        if not _is_worth_sharing(due, self._store.settings):
            return self._read(due, size, None, lambda done: on_progress(done / total))
        import multiprocessing

        spawning = multiprocessing.get_context("spawn")
        taken = spawning.RawArray("b", len(due))
        answer, theirs = spawning.Pipe(duplex=False)
        arguments = (due, taken, self._labels, self._store.settings, theirs)
        helper = spawning.Process(target=_help, args=arguments, daemon=True)
        helper.start()
        theirs.close()
        try:
            # This process folds for both, between its batches. A third one for that would pass 600 MB.
            files = _not_taken(enumerate(due), taken)
            readings = self._read(files, size, self._fold, lambda done: on_progress(2 * done / total))
            other = answer.recv()
        except EOFError:
            raise ToolscopeError(
                "The import's second process died. Run it again; nothing is doubled."
            ) from None
        finally:
            helper.kill()
        if isinstance(other, ToolscopeError):
            raise other
        on_progress(1)
        return {**readings, **other}

    def _fold(self, batch: list[Record]) -> None:
        with suppress(StoreBusy):
            self._store.fold()

    def _would_read_alike(self, bookmark: Bookmark) -> bool:
        if bookmark.method != self._method or not set(self._labels) <= set(bookmark.labels):
            return False
        return not (bookmark.estimated and self.prepare().tokenizer.load())

    def _read(
        self,
        files: Iterable[Due],
        new_bytes: int,
        on_records: OnRecords | None,
        on_progress: Callable[[int], None] = lambda done: None,
    ) -> dict[Path, Reading]:
        if not files:
            return {}
        measurer = self.prepare(bulk=new_bytes > _WORTH_BULK_BYTES)
        read = ImportRun(self._store, measurer, self._method, self._labels, on_progress).read(
            files, on_records
        )
        return {path: _reading(bookmark, changed=True) for path, bookmark in read.items()}


def _reading(bookmark: Bookmark, *, changed: bool) -> Reading:
    return Reading(bookmark.readable, bookmark.skipped, bookmark.warnings, changed)


def _new_bytes(files: Iterable[Due]) -> int:
    return sum(max(0, file.size - (file.bookmark.size if file.bookmark else 0)) for file in files)


def _is_lines(file: Due) -> bool:
    """Only JSON lines go to the second process, since a whole document may fill the memory."""
    return not {".jsonl", ".ndjson"}.isdisjoint(file.path.suffixes)


def _is_worth_sharing(files: Sequence[Due], settings: Settings) -> bool:
    if (os.cpu_count() or 1) < 2 or settings.store_is_url:
        return False
    all_but_largest = sorted(files, key=lambda file: file.size)[:-1]
    return _new_bytes(filter(_is_lines, all_but_largest)) >= _WORTH_SHARING_BYTES


def _not_taken(files: Iterable[tuple[int, Due]], taken: Any) -> Iterator[Due]:
    """The two processes work from opposite ends. Both may read the file where they meet, which doubles nothing."""
    for index, file in files:
        if not taken[index]:
            taken[index] = True
            yield file


def _help(due: Sequence[Due], taken: Any, labels: Labels, settings: Settings, answer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command takes Ctrl-C, and then kills us
    files = _not_taken(reversed([(index, file) for index, file in enumerate(due) if _is_lines(file)]), taken)
    try:
        answer.send(Importer(open_store(settings), labels)._read(files, _new_bytes(due), lambda batch: None))
    except ToolscopeError as error:
        answer.send(error)
