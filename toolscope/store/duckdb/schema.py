"""Creating a DuckDB store's tables, and bringing those of an earlier release up to date."""

from __future__ import annotations

from pathlib import Path

import duckdb

from toolscope.errors import StoreError
from toolscope.store.schema import FORMAT, SHAPE, TASK_TABLES, Kind, TableColumn, refuse_newer

TYPES: dict[Kind, str] = {
    "integer": "BIGINT",
    "small": "INTEGER",
    "real": "DOUBLE",
    "text": "VARCHAR",
    "flag": "BOOLEAN",
    "time": "TIMESTAMP",
    "blob": "BLOB",
}
# Our blobs are compressed already.
_STORED = TYPES | {"blob": "BLOB USING COMPRESSION uncompressed"}
_BLANKS: dict[Kind, str] = {"text": "''", "blob": "''", "flag": "false", "time": "'1970-01-01'"}


def is_current(connection: duckdb.DuckDBPyConnection, path: Path) -> bool:
    try:
        ((version, _fold, *shape),) = connection.execute("SELECT * FROM _store").fetchall()
    except duckdb.CatalogException:
        raise StoreError(
            f"{path} is a DuckDB file, but not a toolscope store. It was left untouched."
        ) from None
    refuse_newer(version, path)
    return (version, *shape) == (FORMAT, SHAPE)


def create_tables(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("CREATE TABLE _store (format_version INTEGER, fold INTEGER)")
    connection.execute("INSERT INTO _store VALUES (0, 0)")
    update_tables(connection)


def update_tables(connection: duckdb.DuckDBPyConnection) -> None:
    """Rows stay, with blanks in new columns, until their tasks are analysed again.

    DuckDB 1 cannot add several columns to a table in one transaction. So the shape is written last, and after
    a kill the next process carries on. The format is written first, which keeps an earlier release out.
    """
    present: dict[str, dict[str, str]] = {}
    for table, name, kind in connection.execute(
        "SELECT table_name, column_name, data_type FROM duckdb_columns() "
        "WHERE NOT internal AND schema_name = 'main'"
    ).fetchall():
        present.setdefault(table, {})[name] = kind
    created, steps = [], []
    for table, columns in TASK_TABLES.items():
        # `fold` numbers the transaction that wrote a row. It rises through each table, so DuckDB's block
        # statistics find a task's rows without an index, however large the store.
        # It and `task_key` are ours, so they come last in a user's `SELECT *`.
        wanted = {name: column for name, column in columns.items() if name != "task_key"}
        wanted.update(task_key=columns["task_key"], fold=TableColumn("small"))
        if table not in present:
            listed = ", ".join(f'"{name}" {_STORED[column.kind]}' for name, column in wanted.items())
            created.append(f"CREATE TABLE {table} ({listed})")
            continue
        kept = {name for name, column in wanted.items() if present[table].get(name) == TYPES[column.kind]}
        steps += [f'ALTER TABLE {table} DROP "{name}"' for name in present[table] if name not in kept]
        for name, column in wanted.items():
            if name not in kept:
                blank = "NULL" if column.nullable else _BLANKS.get(column.kind, "0")
                steps.append(f'ALTER TABLE {table} ADD "{name}" {TYPES[column.kind]} DEFAULT {blank}')
    if "_links" in present:  # its name up to format 2
        created.append(
            "INSERT INTO _correlations BY NAME SELECT * RENAME (link AS correlation) FROM _links; DROP TABLE _links"
        )
    first = [
        "ALTER TABLE _store ADD IF NOT EXISTS shape BIGINT",
        f"UPDATE _store SET format_version = {FORMAT}, shape = NULL",
        *created,
    ]
    for step in (f"BEGIN; {'; '.join(first)}; COMMIT", *steps, f"UPDATE _store SET shape = {SHAPE}"):
        connection.execute(step)
