"""The store as it stood at one revision, and the writing of the next."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from msgspec.structs import astuple

from toolscope.settings import Settings
from toolscope.store.clickhouse import schema
from toolscope.store.clickhouse.connection import ClickHouseConnection, translate
from toolscope.store.clickhouse.lease import Lease, latest
from toolscope.store.interface import Correlations, Damage, TableRows
from toolscope.store.retention import EXPIRED
from toolscope.store.tables import MINUTE_NS, TASKS_A_CORRELATION, Tables, within_reach

_TABLE_USE = re.compile(rf"(?:\bFROM|\bJOIN|,)\s+({'|'.join(schema.TASK_TABLES)})\b", re.IGNORECASE)


def last_revision(connection: ClickHouseConnection) -> int:
    return int(latest(connection, "fold").payload or 0)


def waiting_batches(connection: ClickHouseConnection, revision: int) -> dict[int, int]:
    """The size of each batch in the inbox that is not folded, the oldest first."""
    connection.catch_up("_inbox", "_abandoned", "_folded")
    folded = f"SELECT batch FROM _folded WHERE {schema.committed(connection.address.database, revision)}"
    sql = f"SELECT batch, size FROM _inbox WHERE batch NOT IN ({folded}) ORDER BY written_at, batch"
    return dict(connection.rows(sql))


class PinnedTables(Tables):
    """All its queries see the same revision, whatever is folded meanwhile."""

    def __init__(self, connection: ClickHouseConnection, revision: int, settings: Settings) -> None:
        self.connection, self.revision, self.settings = connection, revision, settings
        self._database = connection.address.database

    def catch_up(self) -> None:
        self.connection.catch_up(
            "_abandoned", "_folded", "_replaced", *map(schema.stored, schema.TASK_TABLES)
        )

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        names, rows = self.connection.table(translate(self.pinned(sql), parameters or {}))
        return [dict(zip(names, row, strict=True)) for row in rows]

    def pinned(self, sql: str) -> str:
        """The query, with each view that it names defined anew for this revision."""
        used = sorted(set(_TABLE_USE.findall(sql)) & schema.TASK_TABLES.keys())
        if not used:
            return sql
        views = ", ".join(
            f"{table} AS ({schema.current(self._database, table, self.revision)})" for table in used
        )
        own = re.match(r"\s*WITH\b", sql, re.IGNORECASE)
        return f"WITH {views}, {sql[own.end() :]}" if own else f"WITH {views} {sql}"

    def few_rows(self, table: str, condition: str) -> str:
        return condition

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        found = self.query(f"SELECT task_key, packed FROM _records WHERE task_key IN {listed(keys)}")
        return {row["task_key"]: row["packed"] for row in found}

    def shared_value(self, name: str) -> bytes:
        return latest(self.connection, f"state {name}").payload

    def damage(self) -> Damage:
        ((records,),) = self.connection.rows("SELECT ifNull(count(*), 0) FROM _damaged")
        return Damage(records, f"the table {self._database}._damaged")

    def correlated_tasks(
        self, correlations: Correlations, most: int = TASKS_A_CORRELATION
    ) -> dict[int, set[int]]:
        if not correlations:
            return {}
        new = ",".join(
            f"[{key},{used // MINUTE_NS},{moves:d}]" for key, (used, moves) in correlations.items()
        )
        found = self.query(
            f"""SELECT task_key, correlation FROM _correlations JOIN (
                SELECT entry[1] AS new_key, entry[2] AS new_minute, entry[3] AS new_moves
                FROM (SELECT arrayJoin(JSONExtract($new, 'Array(Array(Int64))')) AS entry)
            ) AS new ON correlation = new_key
            WHERE correlation IN {listed(correlations)} AND {within_reach("minute", correlations)}
                AND (moves OR new_moves = 1)
            ORDER BY abs(minute - new_minute), revision DESC, task_key
            LIMIT {most} BY correlation""",
            {"new": f"[{new}]"},
        )
        shared = defaultdict(set)
        for row in found:
            shared[row["task_key"]].add(row["correlation"])
        return shared

    def _rows(self, sql: str) -> list[Any]:
        return self.connection.rows(self.pinned(sql))

    def _listed(self, keys: Collection[int]) -> str:
        return listed(keys)

    def _microseconds(self, time: str) -> str:
        return f"toUnixTimestamp64Micro({time})"


class Revision(PinnedTables):
    """Reads the last committed revision, and writes rows that nobody sees until this one is committed."""

    def __init__(self, connection: ClickHouseConnection, lease: Lease, settings: Settings) -> None:
        super().__init__(connection, int(lease.data or 0), settings)
        self._number = lease.turn

    def write(self, old: Collection[int], new: TableRows) -> None:
        if old:
            self._remove(f"task_key IN {listed(old)}")
        for table, rows in new.items():
            self._add(table, map(astuple, rows))

    def remove_tasks(self, before: datetime, others: Collection[int]) -> None:
        expired = f"task_key IN (SELECT task_key FROM tasks WHERE {EXPIRED.format('')})"
        self._remove(f"{expired} OR task_key IN {listed(others)}", before=before)

    def mark_folded(self, batches: Collection[int]) -> None:
        self.connection.insert("_folded", schema.FOLDED, [(batch, self._number) for batch in batches])

    def _remove(self, condition: str, **parameters: Any) -> None:
        found = self.pinned(f"SELECT task_key, revision, {self._number} FROM _records WHERE {condition}")
        self.connection.command(f"INSERT INTO _replaced {found}", **parameters)

    def _add(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        columns = {**schema.TASK_TABLES[table], **schema.REVISION}
        self.connection.insert(schema.stored(table), columns, [(*row, self._number) for row in rows])


@contextmanager
def next_revision(connection: ClickHouseConnection, lease: Lease, settings: Settings) -> Iterator[Revision]:
    """The revision is the lease's turn. Saving it as the lease's value is the commit."""
    schema.refuse_newer(connection)
    revision = Revision(connection, lease, settings)
    # The turns since the last commit have ended without one, and can no longer make one.
    connection.insert(
        "_abandoned", schema.REVISION, [(turn,) for turn in range(revision.revision + 1, lease.turn)]
    )
    revision.catch_up()
    yield revision
    lease.data = b"%d" % lease.turn


def listed(keys: Iterable[int]) -> str:
    return f"[{','.join(map(str, keys)) or 'NULL'}]"
