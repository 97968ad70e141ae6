"""Reads files into a store for `toolscope import`. A second process takes half of a large job."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from toolscope.cli.common import ready_measurer
from toolscope.errors import ToolscopeError
from toolscope.measure import Sealer, fast
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.sources.files import Source, UnreadableFile
from toolscope.store import Store, open_store

if TYPE_CHECKING:
    from toolscope.sources.logs.stamp import Stamp

_BATCH_RECORDS = 5000
_SKIPS_KEPT = 5
# Less than this is read sooner than a second process starts.
_WORTH_LENDING_BYTES = 30_000_000


class Reading(NamedTuple):
    """How it went with one file."""

    readable: bool
    skipped: list[str]
    warnings: list[str]


class Job(NamedTuple):
    """What both processes of an import need."""

    settings: Settings
    stamp: Stamp


def read_files(
    files: Sequence[Path], job: Job, target: Store, on_progress: Callable[[float], None]
) -> dict[Path, Reading]:
    """`on_progress` gets the share that is done."""
    if not (lent := _half(files, job.settings)):
        return _read(files, job, target, on_progress)
    spawning = multiprocessing.get_context("spawn")
    answer, theirs = spawning.Pipe(duplex=False)
    helper = spawning.Process(target=_help, args=(sorted(lent), job, theirs), daemon=True)
    helper.start()
    theirs.close()
    try:
        own = _read([path for path in files if path not in lent], job, target, on_progress)
        other = answer.recv()
    except EOFError:
        raise ToolscopeError("The import's second process died. Run it again; nothing is doubled.") from None
    finally:
        helper.kill()
    if isinstance(other, ToolscopeError):
        raise other
    return {**own, **other}


def store_all(records: Iterator[Record], target: Store) -> None:
    try:
        while batch := list(islice(records, _BATCH_RECORDS)):
            target.append(batch)
            target.start_fold_if_due()  # a long import is folded as it goes
    except OSError as error:
        raise ToolscopeError(f"Cannot write to {target.location}: {error}") from None


def _half(files: Sequence[Path], settings: Settings) -> set[Path]:
    """The files for the second process. Only JSON lines go, since a whole document may fill the memory."""
    # The `fast` extra is quick enough alone, and twice its memory would be too much.
    if (settings.fast and fast.available()) or (os.cpu_count() or 1) < 2 or settings.store_is_url:
        return set()
    sizes = {path: _size(path) for path in files}
    half, taken, lent = sum(sizes.values()) // 2, 0, set()
    if half < _WORTH_LENDING_BYTES:
        return set()
    for path in sorted(files, key=sizes.__getitem__, reverse=True):
        if sizes[path] and taken + sizes[path] <= half and {".jsonl", ".ndjson"} & {*path.suffixes}:
            lent.add(path)
            taken += sizes[path]
    return lent if taken >= _WORTH_LENDING_BYTES else set()


def _help(files: Sequence[Path], job: Job, answer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command takes Ctrl-C, and then kills us
    try:
        answer.send(_read(files, job, open_store(job.settings), lambda share: None))
    except ToolscopeError as error:
        answer.send(error)


def _read(
    files: Sequence[Path],
    job: Job,
    target: Store,
    on_progress: Callable[[float], None],
) -> dict[Path, Reading]:
    from toolscope.sources.logs import read_file

    measurer, total, done = ready_measurer(job.settings), sum(map(_size, files)) or 1, 0
    readings = {}

    def records() -> Iterator[Record]:
        nonlocal done
        for path in files:
            source, readable = Source(path, measurer, job.settings.variant), True
            try:
                for record in read_file(source, lambda at: on_progress((done + at) / total)):  # noqa: B023
                    yield job.stamp.on(record, source)
            except UnreadableFile as error:
                source.skipped.append(str(error))
                readable = False
            readings[path] = Reading(readable, _shortened(source.skipped), source.warnings)
            done += _size(path)
            on_progress(done / total)

    store_all(Sealer(job.settings).seal_all(records()), target)
    return readings


def _shortened(reasons: list[str]) -> list[str]:
    """One damaged file must not crowd out the others. Its last reason may be why it was given up."""
    if len(reasons) <= _SKIPS_KEPT:
        return reasons
    shown = _SKIPS_KEPT - 2
    return [*reasons[:shown], f"{len(reasons) - shown - 1:,} more parts", reasons[-1]]


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
