"""The tables and views, and which of their rows count.

Rows are only ever added. Each carries the revision that wrote it, and counts once that revision is committed,
until a later one lists its task in `_replaced`.
"""

from __future__ import annotations

from toolscope.errors import StoreError
from toolscope.store import schema
from toolscope.store.clickhouse.connection import ClickHouseConnection, ServerError

_TYPES: dict[schema.Kind, str] = {
    "integer": "Int64",
    "small": "Int32",
    "real": "Float64",
    "text": "String",
    "flag": "Bool",
    "time": "DateTime64(6, 'UTC')",
    "blob": "String",
}
# About a day, at a fold a second. Older partitions then lie still.
_REVISIONS_A_PARTITION = 100_000
_KEPT_STEPS = 64
# An engine that ends with its command has no later in which to delete the files that it has replaced.
_PROMPT_CLEANUP = (
    "old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, "
    "cleanup_delay_period_random_add = 0"
)


def _type(column: schema.TableColumn) -> str:
    return f"Nullable({_TYPES[column.kind]})" if column.nullable else _TYPES[column.kind]


TASK_TABLES = {
    table: {name: _type(column) for name, column in columns.items()}
    for table, columns in schema.TASK_TABLES.items()
}
ROW_TABLES = {table: TASK_TABLES[table] for table in schema.ROW_TABLES}
_FORMAT = {"format_version": "UInt32", "shape": "Int64"}
REVISION = {"revision": "UInt64"}
INBOX = {"batch": "Int64", "size": "Int64", "payload": "String"}
FOLDED = {"batch": "Int64", **REVISION}
REPLACED = {"task_key": "Int64", "old_revision": "UInt64", **REVISION}
STEP = {
    "name": "String",
    "step": "UInt64",
    "turn": "UInt64",
    "author": "Int64",
    "held": "Bool",
    "payload": "String",
}
_WRITTEN = {"written_at": "DateTime64(6, 'UTC') DEFAULT now64(6)"}
_LAST_COMMITTED = (
    "(SELECT toUInt64OrZero(ifNull(argMax(payload, step), '')) FROM {}._leases WHERE name = 'fold')"
)


def stored(table: str) -> str:
    """The table that holds every revision of these rows."""
    return f"_all_{table.lstrip('_')}"


def committed(database: str, upto: int | str) -> str:
    return f"revision <= {upto} AND revision NOT IN (SELECT revision FROM {database}._abandoned)"


def replaced(database: str, upto: int | str) -> str:
    return (
        f"(task_key, revision) IN "
        f"(SELECT task_key, old_revision FROM {database}._replaced WHERE {committed(database, upto)})"
    )


def current(database: str, table: str, upto: int | str) -> str:
    """SQL for a table as it stood at a revision."""
    names = [f"`{name}`" for name in TASK_TABLES[table]]
    names += () if table in ROW_TABLES else ("revision", "revision AS fold")
    return (
        f"SELECT {', '.join(names)} FROM {database}.{stored(table)} "
        f"WHERE {committed(database, upto)} AND NOT ({replaced(database, upto)})"
    )


def prepare(connection: ClickHouseConnection) -> None:
    """Create the store or bring it up to today's format. Any number of processes may do so at once."""
    database = connection.address.database
    if not connection.enter_database():
        connection.command(f"CREATE DATABASE IF NOT EXISTS {database}")
        connection.enter_database()
    present = {
        name
        for (name,) in connection.rows("SELECT name FROM system.tables WHERE database = $name", name=database)
    }
    if "_store" not in present:
        if taken := sorted(present & TASK_TABLES.keys()):
            raise StoreError(
                f"{connection.address.location} has a table named {taken[0]}, but is not a toolscope store. "
                "It was left untouched. Name a database of its own."
            )
        connection.command(_table(connection, "_store", {"format_version": "UInt32"}, "format_version"))
    if "_formats" not in present:
        connection.command(_table(connection, "_formats", _FORMAT, "format_version"))
    refuse_newer(connection)
    if (schema.FORMAT, schema.SHAPE) not in connection.rows("SELECT format_version, shape FROM _formats"):
        # The format goes first, which keeps an earlier release out. The shape says that all is done.
        connection.insert("_store", {"format_version": "UInt32"}, [[schema.FORMAT]])
        connection.insert("_formats", _FORMAT, [[schema.FORMAT, 0]])
        _migrate(connection)
        connection.insert("_formats", _FORMAT, [[schema.FORMAT, schema.SHAPE]])


def refuse_newer(connection: ClickHouseConnection) -> None:
    ((version,),) = connection.rows("SELECT ifNull(max(format_version), 0) FROM _formats")
    schema.refuse_newer(version, connection.address.location)


def _migrate(connection: ClickHouseConnection) -> None:
    """Add the tables and columns that are missing. Every step can be run again after a kill."""
    database = connection.address.database
    for statement in tables(connection):
        connection.command(statement)
    # Up to format 2, leases had this constraint, and correlations another name.
    connection.command(
        "ALTER TABLE _leases DROP CONSTRAINT IF EXISTS upgrade_toolscope_to_fold_or_read_this_store"
    )
    _move_rows(connection, "_all_links", stored("_correlations"))
    found = connection.rows(
        "SELECT table, name, type FROM system.columns WHERE database = $name", name=database
    )
    present = {(table, name): kind for table, name, kind in found}
    for table, columns in TASK_TABLES.items():
        changes = []
        for name, kind in columns.items():
            if (before := present.get((stored(table), name))) is None:
                changes.append(f"ADD COLUMN IF NOT EXISTS `{name}` {kind} CODEC(ZSTD)")
            elif kind == f"Nullable({before})":
                changes.append(f"MODIFY COLUMN `{name}` {kind}")
        if changes:
            connection.command(f"ALTER TABLE {stored(table)} {', '.join(changes)}")
    for table in ROW_TABLES:
        rows = current(database, table, _LAST_COMMITTED.format(database))
        connection.command(f"CREATE OR REPLACE VIEW {table} AS {rows}")


def _move_rows(connection: ClickHouseConnection, old: str, new: str) -> None:
    try:
        connection.command(f"INSERT INTO {new} SELECT * FROM {old}")
    except ServerError as error:
        if not error.is_unknown_table:
            raise
    connection.command(f"DROP TABLE IF EXISTS {old}")


def tables(connection: ClickHouseConnection) -> list[str]:
    window = "replicated" if connection.replicated else "non_replicated"
    partition = f"PARTITION BY intDiv(revision, {_REVISIONS_A_PARTITION})"
    return [
        _table(connection, "_inbox", {**INBOX, **_WRITTEN}, "batch"),
        _table(connection, "_damaged", {"payload": "String", **_WRITTEN}, "written_at"),
        _table(connection, "_folded", FOLDED, "batch"),
        _table(connection, "_replaced", REPLACED, "task_key"),
        _table(connection, "_abandoned", REVISION, "revision"),
        _table(
            connection,
            "_leases",
            {**STEP, **_WRITTEN},
            f"(name, step % {_KEPT_STEPS})",
            engine="ReplacingMergeTree(step)",
            settings=f", {window}_deduplication_window = 1000",
        ),
        *(
            _table(connection, stored(table), {**columns, **REVISION}, f"{_sort_key(table)} {partition}")
            for table, columns in TASK_TABLES.items()
        ),
    ]


def _sort_key(table: str) -> str:
    return "correlation" if table == "_correlations" else "(task_key, revision)"


def _table(
    connection: ClickHouseConnection,
    name: str,
    columns: dict[str, str],
    order: str,
    engine: str = "MergeTree",
    settings: str = "",
) -> str:
    # A sweep rewrites each part that it touches, so parts stay small. A folded task is one row of `packed`.
    granule = 256 if "packed" in columns or "payload" in columns else 8192
    return (
        f"CREATE TABLE IF NOT EXISTS {name} "
        f"({', '.join(f'`{column}` {kind} CODEC(ZSTD)' for column, kind in columns.items())}) "
        f"ENGINE = {'Replicated' if connection.replicated else ''}{engine} ORDER BY {order} "
        f"SETTINGS index_granularity = {granule}, max_bytes_to_merge_at_max_space_in_pool = {2**32}, "
        f"fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, "
        f"{_PROMPT_CLEANUP if connection.address.embedded else 'old_parts_lifetime = 60'}{settings}"
    )
