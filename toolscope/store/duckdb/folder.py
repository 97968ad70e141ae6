"""The local store: a folder with a spool and `toolscope.duckdb`. Writing to it never loads DuckDB."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolscope.errors import StoreBusy, StoreError, warn_once
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store import own_settings
from toolscope.store.duckdb import state
from toolscope.store.duckdb.locks import Locks
from toolscope.store.duckdb.spool import Spool
from toolscope.store.fold import background
from toolscope.store.interface import Database, Pruned, SharedState, Trigger
from toolscope.store.retention import Schedule

if TYPE_CHECKING:
    from toolscope.store.duckdb.database import DuckDatabase

_LOCK_SECONDS = 120
# A writer starts a fold when the spool has this many batches, or it has itself written this many bytes.
_DUE_BATCHES = 500
_DUE_BYTES = 16_000_000
_FOLD_CHECK_SECONDS = 10
# Opening and closing the database costs more than a small fold, so alerts keep it open for this long.
_KEEP_SECONDS = 3
_PATIENCE_SECONDS = 0.2
_SLICE_SECONDS = 1
_GLANCE_SECONDS = 0.02


class FolderStore:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.database = folder / "toolscope.duckdb"
        self.spool = Spool(folder / "spool")
        self._written = 0
        self._next_fold_check = 0.0
        self._folding: subprocess.Popen[bytes] | None = None
        self._retention = Schedule(self, settings)
        self._locks, self._previews = Locks(folder), 0
        self._kept: DuckDatabase | None = None
        self._keeping, self._keep_until = ExitStack(), 0.0

    @property
    def location(self) -> str:
        return str(self.folder)

    def append(self, records: Sequence[Record], *, durable: bool = False) -> None:
        if records:
            if not self._written:
                state.write_if_absent(self.folder, own_settings.STATE, own_settings.encoded(self.settings))
            self._written += self.spool.append(records, durable=durable)

    def start_fold_if_due(self) -> None:
        if self._folding is not None and self._folding.poll() is None:
            return
        if time.monotonic() < self._next_fold_check:
            return
        self._next_fold_check = time.monotonic() + _FOLD_CHECK_SECONDS
        if self._written < _DUE_BYTES and len(self.spool.batches()) < _DUE_BATCHES:
            return
        self._written = 0
        self._folding = background.start(self, "fold")

    def fold(self, wait_seconds: float = _LOCK_SECONDS) -> None:
        if self.spool.batches():
            with self.locked(wait_seconds):
                self._fold()

    @contextmanager
    def reading(self) -> Iterator[DuckDatabase]:
        from toolscope.store.fold import backlog

        if self.folder.exists() and not self.folder.is_dir():
            raise StoreError(f"{self.folder} is a file. A store is a folder.")
        if not os.access(self.folder, os.W_OK):
            with self._read_only() as database:
                yield database
            return
        with self.locked():
            self._fold()
            with self._opened() as database:
                if not backlog.is_behind(database):
                    yield database
                    return
        backlog.catch_up(self)
        with self.snapshot() as database:
            yield database

    @contextmanager
    def watching(self, trigger: Trigger | None = None, *, thorough: bool = False) -> Iterator[DuckDatabase]:
        from toolscope.store.fold.commit import fold_records

        fold = partial(fold_records, trigger=trigger, thorough=thorough)
        try:
            if (database := self._kept or self._keep_open()) is None:
                with self._preview() as preview:
                    fold(preview, self.spool.peek())
                    yield preview
            else:
                database.settings = own_settings.read(self)
                if batches := self.spool.batches():
                    # One portion at a time, so that alerts go out between them when the spool is long.
                    self.spool.drain(batches, partial(fold, database), portions=1)
                else:
                    fold(database, [])
                yield database
        except BaseException as error:
            self._kept = None
            self._keeping.__exit__(type(error), error, error.__traceback__)  # which names a damaged file
            raise

    def rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._kept:
            if time.monotonic() > self._keep_until or self._locks.is_held("next"):
                self.release()
            elif time.monotonic() >= until:
                return
            else:
                time.sleep(_GLANCE_SECONDS)
        time.sleep(max(0, until - time.monotonic()))

    def release(self) -> None:
        self._kept = None
        self._keeping.close()

    @contextmanager
    def snapshot(self) -> Iterator[DuckDatabase]:
        with self.locked(), self._opened() as database:
            yield database

    def change(self, work: Callable[[Database], object]) -> None:
        with self.locked(), self._opened_to_write() as database:
            work(database)

    def revision(self) -> object:
        written = self.database.stat() if self.database.exists() else None
        return self._previews, self.spool.batches(), written and (written.st_mtime_ns, written.st_size)

    @contextmanager
    def shared_state(self, name: str) -> Iterator[SharedState]:
        with self._locks.named(name, _LOCK_SECONDS):
            before = self.shared_value(name)
            yield (shared := SharedState(before))
            if shared.data != before:
                state.write(self.folder, name, shared.data)

    def shared_value(self, name: str) -> bytes:
        return state.read(self.folder, name)

    def user_query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.reading() as database:
            return database.user_query(sql)

    def prune(self, before: datetime, *, dry_run: bool = False) -> Pruned:
        if not self.folder.is_dir():
            raise StoreError(f"There is no store at {self.folder}.")
        from toolscope.store.fold.backlog import analyse_waiting

        self.fold()
        analyse_waiting(self)
        with self.locked():
            return self._prune(before, dry_run)

    def export(self, files: Mapping[str, Path]) -> None:
        from toolscope.store.duckdb.files import export_tables

        with self.reading() as database:
            export_tables(database, files)

    def locked(self, wait_seconds: float = _LOCK_SECONDS) -> AbstractContextManager[None]:
        """DuckDB refuses a second process instead of making it wait, so we queue here."""
        return self._locks.store(wait_seconds)

    def _open(self, *, write: bool) -> AbstractContextManager[DuckDatabase]:
        from toolscope.store.duckdb.database import open_database

        return open_database(self.database, write=write, settings=own_settings.read(self, claim=write))

    @contextmanager
    def _opened(self) -> Iterator[DuckDatabase]:
        from toolscope.store.duckdb.database import OutOfDate

        with ExitStack() as stack:
            try:
                database = stack.enter_context(self._open(write=False))
            except OutOfDate:
                database = stack.enter_context(self._opened_to_write())
            yield database

    @contextmanager
    def _opened_to_write(self) -> Iterator[DuckDatabase]:
        with self._locks.named("write", _LOCK_SECONDS), self._open(write=True) as database:
            yield database

    @contextmanager
    def _read_only(self) -> Iterator[DuckDatabase]:
        from toolscope.store.duckdb.database import OutOfDate, Preview
        from toolscope.store.fold import backlog

        with ExitStack() as stack:

            def scratch() -> Path:
                return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolscope-")))

            try:
                database = stack.enter_context(self._open(write=False))
            except OutOfDate as error:
                warn_once("read-only", f"{error} It is read-only, so a temporary copy is brought up to date.")
                yield stack.enter_context(self._copy_to(scratch()).reading())
                return
            if waiting := {part.task_key for part in database.waiting()}:
                backlog.analyse_now(database := Preview(database, scratch()), waiting)
            # The folder may just have been made.
            if (self.spool.batches() or database.waiting()) and not os.access(self.folder, os.W_OK):
                warn_once("read-only", f"{self.folder} is read-only, so its newest records are left out.")
            yield database

    def _copy_to(self, folder: Path) -> FolderStore:
        files = (
            *self.folder.glob("toolscope.duckdb*"),
            *self.folder.glob(state.PATTERN),
            *self.spool.batches(),
        )
        for path in files:
            (target := folder / path.relative_to(self.folder)).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
        return FolderStore(folder, self.settings.without_retention())

    def _keep_open(self) -> DuckDatabase | None:
        # A preview gets past a reader, but not past a writer. So we stay in the queue for the end of its slice.
        patience = _SLICE_SECONDS if self._locks.is_held("write") else _PATIENCE_SECONDS
        try:
            self._keeping.enter_context(self.locked(patience))
        except StoreBusy:
            return None
        self._retention.apply(self._prune)
        self._kept = self._keeping.enter_context(self._opened_to_write())
        self._keep_until = time.monotonic() + _KEEP_SECONDS
        return self._kept

    @contextmanager
    def _preview(self) -> Iterator[DuckDatabase]:
        """The store, to fold in memory while another process reads it. Raises `StoreBusy` if that writes."""
        from toolscope.store.duckdb.database import Preview

        with self._locks.named("write", 0), self._open(write=False) as database:
            yield Preview(database, self.folder)
        self._previews += 1  # the fold is still to be done, so the revision must not stand

    def _fold(self) -> None:
        if batches := self.spool.batches():
            from toolscope.store.fold.commit import fold_records

            with self._opened_to_write() as database:
                self.spool.drain(batches, partial(fold_records, database))
        self._retention.apply(self._prune)

    def _prune(self, before: datetime, dry_run: bool = False) -> Pruned:
        from toolscope.store.duckdb.files import prune_database

        with self._opened():  # brings an earlier format up to date
            pass
        if not dry_run:
            self.spool.forget_damage(before)
        with self._locks.named("write", _LOCK_SECONDS):
            return prune_database(self.database, before, dry_run=dry_run)
