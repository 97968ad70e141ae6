"""Reads what is new in some files, in one process."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from toolscope.errors import ToolscopeError
from toolscope.importing import bookmarks, checkpoints
from toolscope.importing.bookmarks import Bookmark, content_hashes
from toolscope.measure import Measurer, Sealer, identity_hash
from toolscope.records import Labels, Record
from toolscope.sources.files import UnavailableFile, UnreadableFile
from toolscope.sources.logs import read_file
from toolscope.sources.signature import Signature, signature
from toolscope.sources.source import Source
from toolscope.store import Store

# A large import folds after each batch, and the memory that it takes grows with this.
_BATCH_RECORDS = 3000
_SKIPS_KEPT = 5
# A kill costs at most this much reading.
_BYTES_BETWEEN_SAVES = 200 * 10**6
# Most files never grow, so a smaller one gets its checkpoint only once it has.
_WORTH_A_CHECKPOINT_BYTES = 2 * 10**6
_WORTH_RESUMING_BYTES = 50_000

OnRecords = Callable[[list[Record]], None]


class Due(NamedTuple):
    """A file that may have something new."""

    path: Path
    key: bytes
    size: int
    bookmark: Bookmark | None  # if it was read in the same way before


def store_all(records: Iterator[Record], store: Store, on_records: OnRecords | None = None) -> None:
    """`on_records` sees each batch once it is stored, and sees to folding. Without it, another process folds."""
    while batch := list(islice(records, _BATCH_RECORDS)):
        try:
            store.append(batch, durable=True)
        except OSError as error:
            raise ToolscopeError(f"Cannot write to {store.location}: {error}") from None
        if on_records:
            on_records(batch)
        else:
            store.start_fold_if_due()


def _portion(first: Due, following: Iterator[Due]) -> Iterator[Due]:
    size = 0
    for due in chain([first], following):
        yield due
        if (size := size + due.size) >= _BYTES_BETWEEN_SAVES:
            return


class ImportRun:
    """`on_progress` is told how many bytes are done."""

    def __init__(
        self,
        store: Store,
        measurer: Measurer,
        method: int,
        labels: Labels,
        on_progress: Callable[[int], None],
    ) -> None:
        self._store, self._measurer, self._method, self._labels = store, measurer, method, labels
        self._on_progress = on_progress
        self._unsaved: list[tuple[Due, Bookmark]] = []
        self._bytes = 0  # of the files that are done
        self._estimated = not measurer.tokenizer.load()
        self._measured_with, self._began_at = identity_hash(f"{method} {self._estimated}"), time.time_ns()

    def read(self, files: Iterable[Due], on_records: OnRecords | None) -> dict[Path, Bookmark]:
        sealer, waiting = Sealer(self._store.settings), iter(files)
        read: dict[Path, Bookmark] = {}
        for first in waiting:
            records = chain.from_iterable(map(self._records, _portion(first, waiting)))
            store_all(sealer.seal_all(records), self._store, on_records)
            bookmarks.update(self._store, {due.key: bookmark for due, bookmark in self._unsaved})
            read.update((due.path, bookmark) for due, bookmark in self._unsaved)
            self._unsaved.clear()
        return read

    def _records(self, due: Due) -> Iterator[Record]:
        before, earlier = signature(due.path), due.bookmark
        size = before[0] if before else 0
        content, same_start = _compare(due.path, before, earlier)
        only_grown = earlier is not None and same_start and earlier.others_unchanged()
        if earlier and only_grown and size == earlier.size:
            self._unsaved.append((due, replace(earlier, signature=before)))
            return
        source = Source(due.path, self._measurer, self._store.settings.variant)
        name, saved = os.fsencode(self._store.location) + due.key, earlier.checkpoint if earlier else 0
        if not checkpoints.restore(source, name, saved, only_grown=only_grown):
            saved = 0
        ends: list[bytes | None] = []
        if size >= (_WORTH_RESUMING_BYTES if earlier else _WORTH_A_CHECKPOINT_BYTES):
            # Rows that came during the read are beyond the hash, and a compressed file has no place to go back to.
            source.at_end = lambda read: ends.append(checkpoints.of(source) if read in (size, None) else None)
        readable = True
        try:
            yield from map(
                self._stamped, read_file(source, lambda read: self._on_progress(self._bytes + read))
            )
        except UnreadableFile as error:
            source.skipped.append(str(error))
            readable, content = False, 0 if isinstance(error, UnavailableFile) else content
        if readable and ends and ends[0]:  # otherwise the earlier checkpoint still stands
            saved = checkpoints.save(name, ends[0])
        self._bytes += size
        self._on_progress(self._bytes)
        bookmark = Bookmark(
            method=self._method,
            estimated=self._estimated,
            labels=earlier.labels if earlier and only_grown else self._labels,
            signature=before,
            size=size,
            content=content,
            others=tuple(source.others.items()),
            readable=readable,
            skipped=_shortened(source.skipped),
            warnings=list(map(_storable, source.warnings)),
            checkpoint=saved,
        )
        self._unsaved.append((due, bookmark))

    def _stamped(self, record: Record) -> Record:
        labels = record.labels
        if self._labels:
            labels = tuple(sorted(dict((*labels, *self._labels)).items()))
        return replace(record, labels=labels, measured_with=self._measured_with, imported_at=self._began_at)


def _compare(path: Path, now: Signature, earlier: Bookmark | None) -> tuple[int, bool]:
    """The hash of the file, and whether it starts as it was. The hash is 0 for a pipe or an absent file."""
    if earlier and now == earlier.signature:
        return earlier.content, True
    if not now or not path.is_file():
        return 0, False
    try:
        start, whole = content_hashes(path, min(earlier.size if earlier else 0, now[0]), now[0])
    except OSError:
        return 0, False
    return whole, earlier is not None and start == earlier.content


def _shortened(reasons: list[str]) -> list[str]:
    """One damaged file must not crowd out the others. Its last reason may be why it was given up."""
    if len(reasons) > _SKIPS_KEPT:
        shown = _SKIPS_KEPT - 2
        reasons = [*reasons[:shown], f"{len(reasons) - shown - 1:,} more parts", reasons[-1]]
    return list(map(_storable, reasons))


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
