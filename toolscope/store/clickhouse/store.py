"""The ClickHouse store. Writers add batches to an inbox; whoever holds the fold lease folds them."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from toolscope.errors import StoreError, warn_once
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store import own_settings, retention
from toolscope.store.clickhouse import schema
from toolscope.store.clickhouse.address import Address
from toolscope.store.clickhouse.connection import ClickHouseConnection, ServerError
from toolscope.store.clickhouse.database import (
    PinnedTables,
    Revision,
    last_revision,
    listed,
    next_revision,
    waiting_batches,
)
from toolscope.store.clickhouse.lease import LeaseLost, holding, latest
from toolscope.store.clickhouse.sweep import sweep_now, sweep_when_due
from toolscope.store.clickhouse.user_sql import run_user_query
from toolscope.store.codec import from_lines, to_lines
from toolscope.store.fold import backlog
from toolscope.store.fold.commit import fold_records
from toolscope.store.fold.due import has_due_tasks
from toolscope.store.interface import Database, Pruned, SharedState, Trigger
from toolscope.store.portions import in_portions

WRITE_SECONDS = 10
# After a failed write, the next ones fail at once for this long instead of each waiting for the timeout.
PAUSE_SECONDS = 2.0
# What one revision takes in, which bounds a fold's memory.
FOLD_BYTES = 12_000_000


class ClickHouseStore:
    def __init__(self, address: Address, settings: Settings) -> None:
        self.address, self.settings = address, settings
        self._connections: dict[tuple[int, bool], ClickHouseConnection] = {}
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

    def fold(self, trigger: Trigger | None = None, *, thorough: bool = True) -> None:
        connection = self._connection()
        schema.refuse_newer(connection)
        # Only what is there now: under steady traffic the inbox is never empty.
        waiting = set(waiting_batches(connection, last_revision(connection)))

        def still_waiting() -> bool:
            waiting.intersection_update(waiting_batches(connection, last_revision(connection)))
            return bool(waiting)

        while waiting:
            with suppress(LeaseLost), self._next_revision(still_waiting) as revision:
                if revision:
                    self._fold(revision, trigger, thorough)
            still_waiting()
        self._retention.apply(lambda before: self._remove(before, dry_run=False))
        sweep_when_due(connection)

    @contextmanager
    def reading(self) -> Iterator[PinnedTables]:
        try:
            self.fold()
            with self.snapshot() as snapshot:
                behind = backlog.is_behind(snapshot)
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

    @contextmanager
    def watching(self, trigger: Trigger | None = None, *, thorough: bool = False) -> Iterator[PinnedTables]:
        self.fold(trigger, thorough=thorough)
        with self.snapshot() as snapshot:
            if not has_due_tasks(snapshot, thorough=thorough):
                yield snapshot
                return
        self.change(lambda database: fold_records(database, [], thorough=thorough))
        with self.snapshot() as snapshot:
            yield snapshot

    def rest(self, seconds: float) -> None:
        time.sleep(seconds)

    def release(self) -> None:
        """Nothing is held between operations."""

    @contextmanager
    def snapshot(self) -> Iterator[PinnedTables]:
        schema.refuse_newer(connection := self._connection())
        snapshot = PinnedTables(connection, last_revision(connection), own_settings.read(self))
        snapshot.catch_up()
        yield snapshot

    def change(self, work: Callable[[Database], object]) -> None:
        with suppress(LeaseLost), self._next_revision() as revision:
            assert revision is not None
            work(revision)

    def revision(self) -> object:
        revision = last_revision(connection := self._connection())
        return revision, hash(frozenset(waiting_batches(connection, revision)))

    @contextmanager
    def shared_state(self, name: str) -> Iterator[SharedState]:
        with holding(self._connection(hurried=True), f"state {name}") as lease:
            assert lease is not None
            yield (state := SharedState(lease.data))
            lease.data = state.data

    def shared_value(self, name: str) -> bytes:
        return latest(self._connection(), f"state {name}").payload

    def user_query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.reading():
            return run_user_query(self.address, sql)

    def prune(self, before: datetime, *, dry_run: bool = False) -> Pruned:
        self.fold()
        backlog.analyse_waiting(self)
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

    @contextmanager
    def _next_revision(self, wanted: Callable[[], bool] = lambda: True) -> Iterator[Revision | None]:
        """None if it is no longer `wanted` by the time that another process has finished its own."""
        connection = self._connection()
        with holding(connection, "fold", wanted) as lease:
            if lease is None:
                yield None
                return
            with next_revision(connection, lease, own_settings.read(self, claim=True)) as revision:
                yield revision

    def _fold(self, revision: Revision, trigger: Trigger | None, thorough: bool) -> None:
        sizes = waiting_batches(revision.connection, revision.revision)
        batches = next(in_portions(sizes, sizes.__getitem__, FOLD_BYTES), [])
        records: list[Record] = []
        damaged: list[bytes] = []
        for (lines,) in revision.connection.rows(
            f"SELECT payload FROM _inbox WHERE batch IN {listed(batches)}"
        ):
            sound, unreadable = from_lines(lines)
            records += sound
            damaged += unreadable
        if records:
            refused = fold_records(revision, records, trigger=trigger, thorough=thorough)
            damaged += to_lines(refused).splitlines()
        if damaged:
            revision.connection.insert("_damaged", {"payload": "String"}, [(line,) for line in damaged])
            warn_once("damaged", "some records in the inbox are damaged, and were set aside in _damaged.")
        revision.mark_folded(batches)

    def _remove(self, before: datetime, dry_run: bool) -> Pruned:
        with self.snapshot() as snapshot:
            if dry_run:
                return retention.count_expired(snapshot, before)
            if snapshot.damage().records:
                snapshot.connection.command(
                    "ALTER TABLE _damaged DELETE WHERE written_at < $before SETTINGS mutations_sync = 1",
                    before=before,
                )
        with self._next_revision() as revision:
            assert revision is not None
            revision.remove_tasks(before, retention.expired_strays(revision, before))
            return retention.count_expired(revision, before)

    def _bytes(self) -> int:
        sql = "SELECT ifNull(sum(total_bytes), 0) FROM system.tables WHERE database = $name"
        return int(self._connection().rows(sql, name=self.address.database)[0][0])

    def _connection(self, *, hurried: bool = False) -> ClickHouseConnection:
        """A forked child must not share its parent's sockets."""
        key = (os.getpid(), hurried)
        if key not in self._connections:
            connection = (
                ClickHouseConnection(self.address, seconds=WRITE_SECONDS)
                if hurried
                else ClickHouseConnection(self.address)
            )
            schema.prepare(connection)
            self._connections[key] = connection
        return self._connections[key]
