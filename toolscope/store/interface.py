"""What every kind of store offers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from toolscope.records import Record, TaskKey
from toolscope.settings import Settings

# Told how many tasks have been analysed again, and of how many, while a rebuild runs.
on_progress: ContextVar[Callable[[int, int], None]] = ContextVar(
    "on_progress", default=lambda done, total: None
)


class Damage(NamedTuple):
    """What arrived but could not be stored."""

    records: int  # at least this many
    place: str  # where the remains were set aside


class StoreReader(Protocol):
    @property
    def settings(self) -> Settings:
        """The store's own `[polling]` and `[stalls]`, with which its tasks are analysed."""

    @property
    def revision(self) -> int:
        """Rises whenever the stored tasks change."""

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Rows for one of our own queries, in SQL that both engines take, with `$name` parameters."""

    def few_rows(self, table: str, condition: str) -> str:
        """The condition, in the form that this engine answers soonest when few of the table's rows meet it."""

    def records(self, key: TaskKey) -> list[Record]:
        """One task's records, ready for `analyse`."""

    def entries(self, keys: Collection[int]) -> dict[int, Entry]: ...

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        """The packed records of those of these tasks that are stored."""

    def shared_value(self, name: str) -> bytes:
        """As `Store.shared_value`."""

    def damage(self) -> Damage: ...


# For the hash of each correlation key: when it was last used, and whether a record may move along it.
Correlations = Mapping[int, tuple[int, bool]]
TableRows = dict[str, list[Any]]


class Entry(NamedTuple):
    """A row of `_records`, without its records. Times here and in `Waiting` are microseconds since the epoch."""

    task_key: int
    fold: int  # the transaction that wrote it
    size: int
    stored_at: int


class Waiting(NamedTuple):
    """The records of one task and one trace that are stored, but not yet analysed."""

    task_key: int
    trace: int  # 0 for none
    size: int
    first_at: int
    last_at: int
    urgency: int


class Tasks(Protocol):
    """What a fold reads. An agent that alerts by itself keeps this much in memory."""

    @property
    def settings(self) -> Settings: ...

    def entries(self, keys: Collection[int]) -> dict[int, Entry]: ...

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]: ...

    def correlated_tasks(self, correlations: Correlations, most: int = ...) -> dict[int, set[int]]:
        """The stored tasks that a record may move to or from along these keys, each with the keys it shares."""

    def waiting(self) -> list[Waiting]: ...

    def parcels(self, keys: Collection[int]) -> dict[int, int]:
        """The key of each parcel of records that waits for one of these tasks, with that task's key."""


class Snapshot(StoreReader, Tasks, Protocol):
    pass


class Database(Snapshot, Protocol):
    def write(self, old: Collection[int], new: TableRows) -> None:
        """Remove these tasks and parcels and add these rows, all or nothing."""


class Trigger(Protocol):
    """Lets a fold put off the analysis of running tasks without making an alert late."""

    # A long task of up to this many records is analysed at once when suspected, though others' alerts then wait.
    longest_suspect: int

    def suspects(
        self, tasks: Tasks, arrived: Mapping[int, Sequence[Record]], waiting: Sequence[Waiting], now: int
    ) -> Collection[int]:
        """The tasks in which these new records may start or end an incident. They are analysed at once."""


class Pruned(NamedTuple):
    tasks: int
    calls: int
    recent: int  # tasks kept
    undated: int  # tasks kept because they have no times
    freed_bytes: int = 0


@dataclass
class SharedState:
    """Empty at first. What `data` holds when the block ends without an error is kept, durably."""

    data: bytes = b""


class Store(Protocol):
    settings: Settings

    @property
    def location(self) -> str:
        """Where it is, fit to print: without any password."""

    def append(self, records: Sequence[Record], *, durable: bool = False) -> None:
        """Keep all of these records or none, without waiting for the database. May raise `OSError`."""

    def start_fold_if_due(self) -> None:
        """Let a writer start a fold when one is due. Never waits for it."""

    def fold(self) -> None:
        """Take in what has been appended, for a reader: tasks are analysed as far as that is quick."""

    def reading(self) -> AbstractContextManager[StoreReader]:
        """Fold, bring every task up to date, and read. Keep it short: other readers wait meanwhile."""

    def watching(
        self, trigger: Trigger | None = None, *, thorough: bool = False
    ) -> AbstractContextManager[Snapshot]:
        """Fold and read for alerts, without waiting for a slow reader.

        Only the tasks that are due or suspected are analysed, unless it is `thorough`. Raises `StoreBusy`
        while another process writes.
        """

    def rest(self, seconds: float) -> None:
        """Sleep between calls of `watching`, which may keep the store open until somebody else wants it."""

    def release(self) -> None:
        """Let go of whatever `watching` has kept open."""

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Read without a fold."""

    def change(self, work: Callable[[Database], object]) -> None:
        """Run `work` with the database to itself."""

    def revision(self) -> object:
        """Cheap to ask. While it compares equal to an earlier one, reading again would show nothing new."""

    def shared_state(self, name: str) -> AbstractContextManager[SharedState]:
        """A small value to read and replace, held by one process at a time. Never waits for a fold."""

    def shared_value(self, name: str) -> bytes:
        """That value as it stands. It takes no lock, and needs no write access."""

    def user_query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The columns and rows of a user's query, which can change nothing and reach no file."""

    def prune(self, before: datetime, *, dry_run: bool = False) -> Pruned:
        """Remove the tasks that were last active before this time (UTC), and give their space back."""

    def export(self, files: Mapping[str, Path]) -> None:
        """Write these tables as Parquet, all as they stood at one moment."""
