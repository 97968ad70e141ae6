"""Deleting what no longer counts: replaced and abandoned rows, and folded batches."""

from __future__ import annotations

import time

from toolscope.store.clickhouse import schema
from toolscope.store.clickhouse.connection import Connection
from toolscope.store.clickhouse.database import Snapshot
from toolscope.store.clickhouse.lease import holding, latest

# Also how long a reader can count on its snapshot.
SWEEP_SECONDS = 600.0
_CLEANUP_SECONDS = 30


def sweep_when_due(connection: Connection) -> None:
    """Each round works on what was already dead at an earlier one, and leaves the deleting to the server."""
    last = latest(connection, "sweep")
    if last.step and last.age < SWEEP_SECONDS:
        return
    with holding(connection, "sweep", wanted=lambda: False) as lease:
        if (
            lease
            and lease.turn == last.turn + 1
            and (not lease.data or _sweep(connection, int(lease.data), False))
        ):
            lease.data = b"%d" % Snapshot.now(connection).revision


def sweep_now(connection: Connection) -> None:
    _sweep(connection, Snapshot.now(connection).revision, wait=True)
    # A server deletes the replaced files in its own time. An embedded engine must be kept running for that.
    deadline = time.monotonic() + _CLEANUP_SECONDS
    old_parts = "SELECT 1 FROM system.parts WHERE database = currentDatabase() AND NOT active LIMIT 1"
    while connection.address.embedded and time.monotonic() < deadline and connection.rows(old_parts):
        time.sleep(0.2)


def _sweep(connection: Connection, upto: int, wait: bool) -> bool:
    """True when nothing that was dead at this revision is left."""
    database = connection.address.database
    abandoned = f"revision IN (SELECT revision FROM {database}._abandoned WHERE revision <= {upto})"
    dead = {
        schema.stored(table): f"{schema.replaced(database, upto)} OR {abandoned}"
        for table in schema.TASK_TABLES
    }
    dead["_inbox"] = (
        f"batch IN (SELECT batch FROM {database}._folded WHERE {schema.committed(database, upto)})"
    )
    # The lists that hide those rows may go only after them.
    return _delete(connection, dead, wait) and _delete(
        connection, dict.fromkeys(("_replaced", "_folded"), f"revision <= {upto}"), wait=True
    )


def _delete(connection: Connection, conditions: dict[str, str], wait: bool) -> bool:
    left = [
        table
        for table, dead in conditions.items()
        if connection.rows(f"SELECT 1 FROM {table} WHERE {dead} LIMIT 1")
    ]
    for table in left:
        connection.command(
            f"ALTER TABLE {table} DELETE WHERE {conditions[table]} SETTINGS mutations_sync = {2 * wait}"
        )
    return wait or not left
