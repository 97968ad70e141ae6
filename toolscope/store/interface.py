"""What every kind of store offers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from toolscope.errors import ToolscopeError
from toolscope.records import Record, TaskKey
from toolscope.settings import Settings

if TYPE_CHECKING:
    from toolscope.store.fold.plan import Database, Snapshot


class StoreError(ToolscopeError):
    """The store cannot be used. The message says why, and what to do."""


class Busy(StoreError):
    """Another process has the store. Trying again later will do."""


# Told how many tasks have been analysed again, and of how many, while a rebuild runs.
on_progress: ContextVar[Callable[[int, int], None]] = ContextVar(
    "on_progress", default=lambda done, total: None
)


class Damage(NamedTuple):
    """What arrived but could not be stored."""

    records: int  # at least this many
    place: str  # where the remains were set aside


class Reader(Protocol):
    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Rows for one of our own queries, in SQL that both engines take, with `$name` parameters."""

    def few_rows(self, table: str, condition: str) -> str:
        """The condition, in the form that this engine answers soonest when few of the table's rows meet it."""

    def records(self, key: TaskKey) -> list[Record]:
        """One task's records, ready for `analyse`."""

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        """The packed records of those of these tasks that are stored."""

    def damage(self) -> Damage: ...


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
        """Take in what has been appended. A long task's new records are stored, and wait for `backlog.py`."""

    def reading(self) -> AbstractContextManager[Reader]:
        """Fold, bring every task up to date, and read. Keep it short: other readers wait meanwhile."""

    def watching(self) -> AbstractContextManager[Reader]:
        """Fold and read for alerts, without waiting for long tasks, stale tasks or a slow reader.

        Raises `Busy` while another process writes.
        """

    def rest(self, seconds: float) -> None:
        """Sleep between calls of `watching`, which may keep the store open until somebody else wants it."""

    def release(self) -> None:
        """Let go of whatever `watching` has kept open."""

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Read without a fold."""

    def change(self, work: Callable[[Database], None]) -> None:
        """Run `work` with the database to itself."""

    def revision(self) -> object:
        """Cheap to ask. While it compares equal to an earlier one, reading again would show nothing new."""

    def shared_state(self, name: str) -> AbstractContextManager[SharedState]:
        """A small value to read and replace, held by one process at a time. Never waits for a fold."""

    def user_query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The columns and rows of a user's query, which can change nothing and reach no file."""

    def prune(self, before: datetime, *, dry_run: bool = False) -> Pruned:
        """Remove the tasks that were last active before this time (UTC), and give their space back."""

    def export(self, files: Mapping[str, Path]) -> None:
        """Write these tables as Parquet, all as they stood at one moment."""
