"""Deleting what no longer counts: replaced and abandoned rows, and folded batches."""

from __future__ import annotations

import time

from toolscope.store.clickhouse import schema
from toolscope.store.clickhouse.connection import ClickHouseConnection
from toolscope.store.clickhouse.database import last_revision
from toolscope.store.clickhouse.lease import holding, latest

# Also how long a reader can count on its snapshot.
SWEEP_SECONDS = 600.0
# Keeper takes a mutation of up to 1 MB, and a server refuses more than 1,000 unfinished ones for a table.
KEYS_A_MUTATION = 20_000
MUTATIONS_AT_ONCE = 50
_CLEANUP_SECONDS = 30


def sweep_when_due(connection: ClickHouseConnection) -> None:
    """Each round works on what was already dead at an earlier one, and leaves the deleting to the server."""
    last = latest(connection, "sweep")
    if last.step and last.age < SWEEP_SECONDS:
        return
    with holding(connection, "sweep", wanted=lambda: False) as lease:
        if lease is None or lease.turn != last.turn + 1:
            return
        if not lease.data or _sweep(connection, int(lease.data), wait=False):
            lease.data = b"%d" % last_revision(connection)


def sweep_now(connection: ClickHouseConnection) -> None:
    revision = last_revision(connection)
    while not _sweep(connection, revision, wait=True):
        pass
    # A server deletes the replaced files in its own time. An embedded engine must be kept running for that.
    deadline = time.monotonic() + _CLEANUP_SECONDS
    old_parts = "SELECT 1 FROM system.parts WHERE database = currentDatabase() AND NOT active LIMIT 1"
    while connection.address.embedded and time.monotonic() < deadline and connection.rows(old_parts):
        time.sleep(0.2)


def _cancel_failed_mutations(connection: ClickHouseConnection) -> None:
    """The server retries a failed mutation for ever, and runs no later one on that table meanwhile."""
    failed = "database = $name AND NOT is_done AND latest_fail_reason <> ''"
    if connection.rows(f"SELECT 1 FROM system.mutations WHERE {failed}", name=connection.address.database):
        connection.command(f"KILL MUTATION WHERE {failed}", name=connection.address.database)


def _sweep(connection: ClickHouseConnection, upto: int, *, wait: bool) -> bool:
    """True when nothing that was dead at this revision is left."""
    _cancel_failed_mutations(connection)
    database = connection.address.database
    abandoned = f"revision IN (SELECT revision FROM _abandoned WHERE revision <= {upto})"
    dead_rows = f"{schema.replaced(database, upto)} OR {abandoned}"
    folded = f"batch IN (SELECT batch FROM _folded WHERE {schema.committed(database, upto)})"
    found = [
        _delete(connection, schema.stored(table), "(task_key, revision)", dead_rows, wait=wait)
        for table in schema.TASK_TABLES
    ]
    if _delete(connection, "_inbox", "batch", folded, wait=wait) or any(found):
        return False
    # The lists that hide those rows may go only after them.
    for table in ("_replaced", "_folded"):
        if connection.rows(f"SELECT 1 FROM {table} WHERE revision <= {upto} LIMIT 1"):
            _mutate(connection, table, f"revision <= {upto}", wait=True)
    return True


def _delete(connection: ClickHouseConnection, table: str, key: str, dead: str, *, wait: bool) -> bool:
    """Whether any row was dead. Their keys are spelt out, since a mutation cannot read a table in 26.12."""
    limit = KEYS_A_MUTATION * MUTATIONS_AT_ONCE
    keys = connection.text(f"SELECT DISTINCT {key} FROM {table} WHERE {dead} LIMIT {limit}").split()
    for start in range(0, len(keys), KEYS_A_MUTATION):
        end = start + KEYS_A_MUTATION
        # Mutations that wait together are applied in one pass, so only the last is waited for.
        _mutate(connection, table, f"{key} IN [{','.join(keys[start:end])}]", wait=wait and end >= len(keys))
    return bool(keys)


def _mutate(connection: ClickHouseConnection, table: str, condition: str, *, wait: bool) -> None:
    connection.command(f"ALTER TABLE {table} DELETE WHERE {condition} SETTINGS mutations_sync = {2 * wait}")
