"""The ClickHouse store. Writers add batches to an inbox; whoever holds the fold lease folds them."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from toolscope.errors import warn_once
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store import retention
from toolscope.store.clickhouse import schema
from toolscope.store.clickhouse.address import Address
from toolscope.store.clickhouse.connection import Connection, ServerError
from toolscope.store.clickhouse.database import Revision, Snapshot, listed, next_revision
from toolscope.store.clickhouse.lease import LeaseLost, holding
from toolscope.store.clickhouse.sweep import sweep_now, sweep_when_due
from toolscope.store.clickhouse.user_sql import run_user_query
from toolscope.store.codec import from_lines, to_lines
from toolscope.store.fold import backlog
from toolscope.store.fold.plan import Database, fold_records
from toolscope.store.interface import Pruned, SharedState, StoreError

WRITE_SECONDS = 10
# After a failed write, the next ones fail at once for this long instead of each waiting for the timeout.
PAUSE_SECONDS = 2.0
# What one revision takes in, which bounds a fold's memory.
FOLD_BYTES = 12_000_000


class ClickHouseStore:
    def __init__(self, address: Address, settings: Settings) -> None:
        self.address, self.settings = address, settings
        self._connections: dict[tuple[int, bool], Connection] = {}
        self._failure = (0.0, "")
        self._retention = retention.Schedule(self, settings)

    @property
    def location(self) -> str:
        return self.address.location

    def append(self, records: Sequence[Record], *, durable: bool = False) -> None:
        if not records:
            return
        if time.monotonic() < self._failure[0]:
            raise StoreError(self._failure[1])
        lines = to_lines(records)
        # The server gathers many writers' batches into one part, and answers once that is on disk.
        gathered = {} if self.address.embedded else {"async_insert": 1, "wait_for_async_insert": 1}
        try:
            connection = self._connection(hurried=True)
            row = (secrets.randbits(63), len(lines), lines)
            connection.insert("_inbox", schema.INBOX, [row], **({} if connection.replicated else gathered))
        except StoreError as error:
            self._failure = (time.monotonic() + PAUSE_SECONDS, str(error))
            raise

    def start_fold_if_due(self) -> None:
        """The inbox is on the server, so an agent leaves folding to `serve` and to readers."""

    def fold(self) -> None:
        connection = self._connection()
        schema.refuse_newer(connection)
        # Only what is there now: under steady traffic the inbox is never empty.
        waiting = set(Snapshot.now(connection).waiting_batches())

        def still_waiting() -> bool:
            waiting.intersection_update(Snapshot.now(connection).waiting_batches())
            return bool(waiting)

        while waiting:
            with suppress(LeaseLost), holding(connection, "fold", still_waiting) as lease:
                if lease:
                    with next_revision(connection, lease) as revision:
                        self._fold(revision)
            still_waiting()
        self._retention.apply(lambda before: self._remove(before, dry_run=False))
        sweep_when_due(connection)

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        try:
            self.fold()
            with self.snapshot() as snapshot:
                behind = backlog.is_behind(self, snapshot)
            if behind:
                backlog.catch_up(self)
        except ServerError as error:
            if not error.is_read_only:
                raise
            warn_once(
                "read-only", f"{self.location} is read-only, so records that wait for a fold are left out."
            )
        with self.snapshot() as snapshot:
            yield snapshot

    def watching(self) -> AbstractContextManager[Snapshot]:
        self.fold()
        return self.snapshot()

    def rest(self, seconds: float) -> None:
        time.sleep(seconds)

    def release(self) -> None:
        """Nothing is held between operations."""

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        schema.refuse_newer(connection := self._connection())
        snapshot = Snapshot.now(connection)
        snapshot.catch_up()
        yield snapshot

    def change(self, work: Callable[[Database], None]) -> None:
        connection = self._connection()
        with suppress(LeaseLost), holding(connection, "fold") as lease:
            assert lease is not None
            with next_revision(connection, lease) as revision:
                work(revision)

    def revision(self) -> object:
        snapshot = Snapshot.now(self._connection())
        return snapshot.revision, hash(frozenset(snapshot.waiting_batches()))

    @contextmanager
    def shared_state(self, name: str) -> Iterator[SharedState]:
        with holding(self._connection(hurried=True), f"state {name}") as lease:
            assert lease is not None
            yield (state := SharedState(lease.data))
            lease.data = state.data

    def user_query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.reading():
            return run_user_query(self.address, sql)

    def prune(self, before: datetime, *, dry_run: bool = False) -> Pruned:
        self.fold()
        backlog.finish_long_tasks(self, due_only=False)
        size = self._bytes()
        pruned = self._remove(before, dry_run)
        if dry_run:
            return pruned
        sweep_now(self._connection())
        return pruned._replace(freed_bytes=max(0, size - self._bytes()))

    def export(self, files: Mapping[str, Path]) -> None:
        with self.reading() as snapshot:
            for table, path in files.items():
                snapshot.connection.save_parquet(snapshot.pinned(f"SELECT * FROM {table}"), path)

    def _fold(self, revision: Revision) -> None:
        batches = _portion(revision.waiting_batches())
        records: list[Record] = []
        damaged: list[bytes] = []
        for (lines,) in revision.connection.rows(
            f"SELECT payload FROM _inbox WHERE batch IN {listed(batches)}"
        ):
            sound, unreadable = from_lines(lines)
            records += sound
            damaged += unreadable
        if records:
            damaged += to_lines(fold_records(revision, records, self.settings)).splitlines()
        if damaged:
            revision.connection.insert("_damaged", {"payload": "String"}, [(line,) for line in damaged])
            warn_once("damaged", "some records in the inbox are damaged, and were set aside in _damaged.")
        revision.mark_folded(batches)

    def _remove(self, before: datetime, dry_run: bool) -> Pruned:
        connection = self._connection()
        if dry_run:
            return retention.count_expired(Snapshot.now(connection), before)
        if Snapshot.now(connection).damage().records:
            connection.command(
                "ALTER TABLE _damaged DELETE WHERE written_at < $before SETTINGS mutations_sync = 1",
                before=before,
            )
        with holding(connection, "fold") as lease:
            assert lease is not None
            with next_revision(connection, lease) as revision:
                revision.remove_tasks(before, retention.expired_strays(revision, before))
                return retention.count_expired(revision, before)

    def _bytes(self) -> int:
        sql = "SELECT ifNull(sum(total_bytes), 0) FROM system.tables WHERE database = $name"
        return int(self._connection().rows(sql, name=self.address.database)[0][0])

    def _connection(self, *, hurried: bool = False) -> Connection:
        """A forked child must not share its parent's sockets."""
        key = (os.getpid(), hurried)
        if key not in self._connections:
            connection = (
                Connection(self.address, seconds=WRITE_SECONDS) if hurried else Connection(self.address)
            )
            schema.prepare(connection)
            self._connections[key] = connection
        return self._connections[key]


def _portion(sizes: Mapping[int, int]) -> Collection[int]:
    taken, total = [], 0
    for batch, size in sizes.items():
        taken.append(batch)
        if (total := total + size) >= FOLD_BYTES:
            break
    return taken
