"""The store as it stood at one revision, and the writing of the next."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from msgspec.structs import astuple

from toolscope.analysis.assemble.ownership import LINK_REACH_NS
from toolscope.analysis.tables.tabulate import task_key
from toolscope.records import Record, TaskKey
from toolscope.store.clickhouse import schema
from toolscope.store.clickhouse.connection import Connection, translate
from toolscope.store.clickhouse.lease import Lease, latest
from toolscope.store.codec import unpack
from toolscope.store.fold.merge import TASKS_PER_LINK, Links
from toolscope.store.fold.plan import MINUTE_NS, Entry, TableRows
from toolscope.store.interface import Damage

_TABLE_USE = re.compile(rf"(?:\bFROM|\bJOIN|,)\s+({'|'.join(schema.TASK_TABLES)})\b", re.IGNORECASE)


class Snapshot:
    """All its queries see the same revision, whatever is folded meanwhile."""

    def __init__(self, connection: Connection, revision: int) -> None:
        self.connection, self.revision = connection, revision
        self._database = connection.address.database

    @classmethod
    def now(cls, connection: Connection) -> Snapshot:
        return cls(connection, int(latest(connection, "fold").payload or 0))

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

    def records(self, key: TaskKey) -> list[Record]:
        return [record for packed in self.packed_tasks([task_key(key)]).values() for record in unpack(packed)]

    def few_rows(self, table: str, condition: str) -> str:
        return condition

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        found = self.query(f"SELECT task_key, packed FROM _records WHERE task_key IN {listed(keys)}")
        return {row["task_key"]: row["packed"] for row in found}

    def waiting_batches(self) -> dict[int, int]:
        """The size of each batch in the inbox that is not folded, the oldest first."""
        self.connection.catch_up("_inbox", "_abandoned", "_folded")
        folded = f"SELECT batch FROM _folded WHERE {schema.committed(self._database, self.revision)}"
        sql = f"SELECT batch, size FROM _inbox WHERE batch NOT IN ({folded}) ORDER BY written_at, batch"
        return dict(self.connection.rows(sql))

    def damage(self) -> Damage:
        ((records,),) = self.connection.rows("SELECT ifNull(count(*), 0) FROM _damaged")
        return Damage(records, f"the table {self._database}._damaged")

    def entries(self, keys: Collection[int]) -> dict[int, Entry]:
        sql = f"SELECT {', '.join(Entry._fields)} FROM _records WHERE task_key IN {listed(keys)}"
        return {row["task_key"]: Entry(**row) for row in (self.query(sql) if keys else ())}

    def linked_tasks(self, links: Links) -> dict[int, set[int]]:
        if not links:
            return {}
        minutes = [at // MINUTE_NS for at, _ in links.values()]
        new = ",".join(f"[{link},{at // MINUTE_NS},{moves:d}]" for link, (at, moves) in links.items())
        found = self.query(
            f"""SELECT task_key, link FROM _links
            JOIN (SELECT arrayJoin(JSONExtract($new, 'Array(Array(Int64))')) AS it) AS new ON link = it[1]
            WHERE link IN {listed(links)} AND minute BETWEEN $first AND $last AND (moves OR it[3] = 1)
            ORDER BY abs(minute - it[2]), revision DESC, task_key LIMIT {TASKS_PER_LINK} BY link""",
            {
                "new": f"[{new}]",
                "first": min(minutes) - LINK_REACH_NS // MINUTE_NS,
                "last": max(minutes) + LINK_REACH_NS // MINUTE_NS,
            },
        )
        linked = defaultdict(set)
        for row in found:
            linked[row["task_key"]].add(row["link"])
        return linked


class Revision(Snapshot):
    """Reads the last committed revision, and writes rows that nobody sees until this one is committed."""

    def __init__(self, connection: Connection, lease: Lease) -> None:
        super().__init__(connection, int(lease.data or 0))
        self._number = lease.turn

    def write(self, old: Collection[int], new: TableRows) -> None:
        if old:
            self._remove(f"task_key IN {listed(old)}")
        for table, rows in new.items():
            self._add(table, map(astuple, rows))

    def remove_tasks(self, before: datetime, others: Collection[int]) -> None:
        expired = "task_key IN (SELECT task_key FROM tasks WHERE ended_at < $before)"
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
def next_revision(connection: Connection, lease: Lease) -> Iterator[Revision]:
    """The revision is the lease's turn. Saving it as the lease's value is the commit."""
    schema.refuse_newer(connection)
    revision = Revision(connection, lease)
    # The turns since the last commit have ended without one, and can no longer make one.
    connection.insert(
        "_abandoned", schema.REVISION, [(turn,) for turn in range(revision.revision + 1, lease.turn)]
    )
    revision.catch_up()
    yield revision
    lease.data = b"%d" % lease.turn


def listed(keys: Iterable[int]) -> str:
    return f"[{','.join(map(str, keys)) or 'NULL'}]"
