"""Reads what is new in some files, in one process."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from toolscope.errors import ToolscopeError
from toolscope.importing import bookmarks, checkpoints
from toolscope.importing.bookmarks import Bookmark, content_hashes
from toolscope.importing.checkpoints import Checkpoint
from toolscope.importing.provenance import Provenance
from toolscope.measure import Measurer, Sealer, identity_hash
from toolscope.records import Labels, Record
from toolscope.sources.files import Position, Source, UnavailableFile, UnreadableFile
from toolscope.sources.logs import read_file
from toolscope.sources.signature import Signature, signature
from toolscope.store import Store

_BATCH_RECORDS = 5000
_SKIPS_KEPT = 5
# A kill costs at most this much reading.
_BYTES_BETWEEN_SAVES = 200 * 10**6
# Most files never grow, so a smaller one gets its checkpoint only once it has.
_WORTH_A_CHECKPOINT_BYTES = 2 * 10**6
_WORTH_RESUMING_BYTES = 50_000


class Due(NamedTuple):
    """A file that may have something new."""

    path: Path
    key: bytes
    size: int
    bookmark: Bookmark | None  # if it was read in the same way before


class ImportJob(NamedTuple):
    method: int
    labels: Labels
    on_records: Callable[[list[Record]], None] | None = None
    on_progress: Callable[[int], None] | None = None  # told how many bytes are done


def read_new(files: Iterable[Due], job: ImportJob, store: Store, measurer: Measurer) -> dict[Path, Bookmark]:
    reading, waiting = _Reading(job, store, measurer), iter(files)
    while portion := list(_portion(waiting)):
        records = (record for due in portion for record in reading.records(due))
        store_all(reading.sealer.seal_all(records), store, job.on_records)
        done = {due.key: reading.done[due.path] for due in portion}
        bookmarks.update(
            store, {key: bookmark if bookmark.content else None for key, bookmark in done.items()}
        )
    return reading.done


def store_all(
    records: Iterator[Record], store: Store, on_records: Callable[[list[Record]], None] | None = None
) -> None:
    while batch := list(islice(records, _BATCH_RECORDS)):
        try:
            store.append(batch, durable=True)
        except OSError as error:
            raise ToolscopeError(f"Cannot write to {store.location}: {error}") from None
        store.start_fold_if_due()  # a long import is folded as it goes
        if on_records:
            on_records(batch)


def _portion(files: Iterator[Due]) -> Iterator[Due]:
    size = 0
    while size < _BYTES_BETWEEN_SAVES and (due := next(files, None)):
        size += due.size
        yield due


class _Reading:
    def __init__(self, job: ImportJob, store: Store, measurer: Measurer) -> None:
        self._job, self._store, self._measurer = job, store, measurer
        self.sealer = Sealer(store.settings)
        self.done: dict[Path, Bookmark] = {}
        self._bytes = 0  # of the files that are done
        self._estimated = not measurer.tokenizer.load()
        measured_with = identity_hash(f"{job.method} {self._estimated}")
        self._provenance = Provenance(job.labels, measured_with, time.time_ns())

    def records(self, due: Due) -> Iterator[Record]:
        before, earlier = signature(due.path), due.bookmark
        size = before[0] if before else 0
        content, same_start = _compare(due.path, before, earlier)
        only_grown = earlier is not None and same_start and earlier.others_unchanged()
        if earlier and only_grown and size == earlier.size:
            self.done[due.path] = replace(earlier, signature=before)
            return
        source = Source(due.path, self._measurer, self._store.settings.variant)
        name, saved = os.fsencode(self._store.location) + due.key, earlier.checkpoint if earlier else 0
        found = checkpoints.load(name, saved)
        # A reader of a database has no position. It tells by itself what has changed.
        if found and (found.position is None or (only_grown and _is_between_rows(due.path, found.position))):
            found.restore(source)
        else:
            saved = 0
        ends: list[Checkpoint | None] = []
        if size >= (_WORTH_RESUMING_BYTES if earlier else _WORTH_A_CHECKPOINT_BYTES):
            # Rows that came during the read are beyond the hash, and a compressed file has no place to go back to.
            source.at_end = lambda read: ends.append(Checkpoint.of(source) if read in (size, None) else None)
        readable = True
        try:
            for record in read_file(source, self._tell):
                yield self._provenance.on(record, source)
        except UnreadableFile as error:
            source.skipped.append(str(error))
            readable, content = False, 0 if isinstance(error, UnavailableFile) else content
        if readable and ends and ends[0]:  # otherwise the earlier checkpoint still stands
            saved = checkpoints.save(name, ends[0])
        self._bytes += size
        self._tell(0)
        self.done[due.path] = Bookmark(
            method=self._job.method,
            estimated=self._estimated,
            labels=earlier.labels if earlier and only_grown else self._job.labels,
            signature=before,
            size=size,
            content=content,
            others=tuple(source.others.items()),
            readable=readable,
            skipped=_shortened(source.skipped),
            warnings=list(map(_storable, source.warnings)),
            checkpoint=saved,
        )

    def _tell(self, position: int) -> None:
        if self._job.on_progress:
            self._job.on_progress(self._bytes + position)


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


def _is_between_rows(path: Path, position: Position) -> bool:
    """The last row may have been read before its line had ended."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(position.offset - 1)
        return not {*file.read(2)}.isdisjoint(b"\r\n")
    return False


def _shortened(reasons: list[str]) -> list[str]:
    """One damaged file must not crowd out the others. Its last reason may be why it was given up."""
    if len(reasons) > _SKIPS_KEPT:
        shown = _SKIPS_KEPT - 2
        reasons = [*reasons[:shown], f"{len(reasons) - shown - 1:,} more parts", reasons[-1]]
    return list(map(_storable, reasons))


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
