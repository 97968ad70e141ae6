"""Finds the files that have something new, and reads them. A second process takes half of a large job."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from toolscope.errors import ToolscopeError
from toolscope.importing import bookmarks, checkpoints
from toolscope.importing.bookmarks import Bookmark, bookmark_key
from toolscope.importing.provenance import method
from toolscope.importing.reading import Due, ImportJob, read_new
from toolscope.measure import Measurer, fast
from toolscope.records import Labels, Record
from toolscope.settings import Settings
from toolscope.sources.signature import signature
from toolscope.store import Store, open_store

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Less than this is counted sooner than the `fast` extra loads.
_WORTH_BULK_BYTES = 5_000_000
# Less than this is read sooner than a second process starts.
_WORTH_LENDING_BYTES = 30_000_000


class Reading(NamedTuple):
    """How it went with one file. For an unchanged one, that is how it went when it was read."""

    readable: bool
    skipped: list[str]
    warnings: list[str]
    changed: bool


class Importer:
    """It appends to the store, and neither folds nor reads it. It prints nothing."""

    def __init__(self, store: Store, labels: Labels = ()) -> None:
        self._store, self._labels, self._method = store, labels, method(store.settings)
        self._measurer: Measurer | None = None

    def prepare(self, *, bulk: bool = False) -> Measurer:
        """Load the vocabulary, which otherwise waits for the first new file."""
        if self._measurer is None:
            checkpoints.remove_old()
            self._measurer = _ready_measurer(self._store.settings, bulk=bulk)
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

    def read(
        self, files: Iterable[Path], on_records: Callable[[list[Record]], None] | None = None
    ) -> dict[Path, Reading]:
        """Append what is new in these files. `on_records` sees each batch once it is in the store."""
        due, unchanged = self.due(files)
        return unchanged | self._read_here(due, ImportJob(self._method, self._labels, on_records))

    def read_due(self, due: Sequence[Due], on_progress: Callable[[float], None]) -> dict[Path, Reading]:
        """For a command, which may start a second process. `on_progress` gets the share that is done."""
        job, lent = ImportJob(self._method, self._labels), _half(due, self._store.settings)
        own = [file for file in due if file.key not in lent]
        total = sum(file.size for file in own) or 1
        own_job = job._replace(on_progress=lambda done: on_progress(done / total))
        if not lent:
            return self._read_here(own, own_job)
        import multiprocessing

        spawning = multiprocessing.get_context("spawn")
        answer, theirs = spawning.Pipe(duplex=False)
        arguments = ([file for file in due if file.key in lent], job, self._store.settings, theirs)
        helper = spawning.Process(target=_help, args=arguments, daemon=True)
        helper.start()
        theirs.close()
        try:
            readings = self._read_here(own, own_job)
            other = answer.recv()
        except EOFError:
            raise ToolscopeError(
                "The import's second process died. Run it again; nothing is doubled."
            ) from None
        finally:
            helper.kill()
        if isinstance(other, ToolscopeError):
            raise other
        return readings | {path: _reading(bookmark, changed=True) for path, bookmark in other.items()}

    def _would_read_alike(self, bookmark: Bookmark) -> bool:
        if bookmark.method != self._method or not set(self._labels) <= set(bookmark.labels):
            return False
        return not (bookmark.estimated and self.prepare().tokenizer.load())

    def _read_here(self, due: Sequence[Due], job: ImportJob) -> dict[Path, Reading]:
        if not due:
            return {}
        measurer = self.prepare(bulk=sum(map(_new_bytes, due)) > _WORTH_BULK_BYTES)
        read = read_new(due, job, self._store, measurer)
        return {path: _reading(bookmark, changed=True) for path, bookmark in read.items()}


def _reading(bookmark: Bookmark, *, changed: bool) -> Reading:
    return Reading(bookmark.readable, bookmark.skipped, bookmark.warnings, changed)


def _new_bytes(file: Due) -> int:
    return max(0, file.size - (file.bookmark.size if file.bookmark else 0))


def _ready_measurer(settings: Settings, *, bulk: bool = True) -> Measurer:
    measurer = Measurer(settings, bulk=bulk)
    measurer.wait_for_vocabulary()
    return measurer


def _half(files: Sequence[Due], settings: Settings) -> set[bytes]:
    """The files for the second process. Only JSON lines go, since a whole document may fill the memory."""
    sizes = {file.key: _new_bytes(file) for file in files}
    half, taken, lent = sum(sizes.values()) // 2, 0, set()
    if half < _WORTH_LENDING_BYTES or (os.cpu_count() or 1) < 2 or settings.store_is_url:
        return set()
    # The `fast` extra is quick enough alone, and twice its memory would be too much.
    if settings.fast and fast.available():
        return set()
    for file in sorted(files, key=lambda file: -sizes[file.key]):
        size = sizes[file.key]
        if size and taken + size <= half and {".jsonl", ".ndjson"} & {*file.path.suffixes}:
            lent.add(file.key)
            taken += size
    return lent if taken >= _WORTH_LENDING_BYTES else set()


def _help(files: Sequence[Due], job: ImportJob, settings: Settings, answer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command takes Ctrl-C, and then kills us
    try:
        answer.send(read_new(files, job, open_store(settings), _ready_measurer(settings)))
    except ToolscopeError as error:
        answer.send(error)
