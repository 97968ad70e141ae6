"""Writing a DuckDB store out anew: without its old tasks, or as Parquet."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from toolscope.store.duckdb.database import DuckDatabase, open_database
from toolscope.store.interface import Pruned
from toolscope.store.retention import EXPIRED, count_expired, expired_strays


def prune_database(path: Path, before: datetime, *, dry_run: bool) -> Pruned:
    """DuckDB never shrinks a file, so what is kept goes to a new one. The caller holds the store's lock."""
    with open_database(path, write=False) as database:
        pruned, strays = count_expired(database, before), expired_strays(database, before)
    draft = path.with_name("pruned.duckdb")
    if dry_run:
        return pruned
    _discard(draft)
    if not (pruned.tasks or strays):
        return pruned
    # The log of a killed fold belongs to the old file, and must not be replayed on the new one.
    with open_database(path, write=True) as database:
        database.connection.execute("CHECKPOINT")
    old = path.stat()
    try:
        with open_database(draft, write=True) as database:
            _copy_kept(database, path, before, strays)
        os.chmod(draft, old.st_mode)
        if os.name == "posix" and os.geteuid() == 0:
            os.chown(draft, old.st_uid, old.st_gid)
        os.replace(draft, path)
    finally:
        _discard(draft)
    return pruned._replace(freed_bytes=max(0, old.st_size - path.stat().st_size))


def export_tables(database: DuckDatabase, files: Mapping[str, Path]) -> None:
    for table, path in files.items():
        database.connection.execute(
            f"COPY (SELECT * EXCLUDE (fold) FROM {table}) TO {_quoted(path)} (FORMAT parquet, COMPRESSION zstd)"
        )


def _copy_kept(new: DuckDatabase, old: Path, before: datetime, strays: list[int]) -> None:
    execute = new.connection.execute
    execute(f"ATTACH {_quoted(old)} AS source (READ_ONLY)")
    execute(
        f"CREATE TEMP TABLE expired AS SELECT task_key FROM source.tasks WHERE {EXPIRED.format('source.')} "
        "UNION ALL SELECT unnest($strays::BIGINT[])",
        {"before": before, "strays": str(strays)},
    )
    tables = execute(
        """SELECT table_name, bool_or(column_name = 'task_key') FROM duckdb_columns() JOIN duckdb_tables()
        USING (database_name, schema_name, table_name) WHERE database_name = 'pruned' GROUP BY ALL"""
    ).fetchall()
    for table, of_tasks in tables:
        # Rows keep their order, on which finding a task by its `fold` depends.
        kept = "WHERE task_key NOT IN (SELECT task_key FROM expired)" if of_tasks else ""
        execute(f"DELETE FROM {table}; INSERT INTO {table} BY NAME SELECT * FROM source.{table} {kept}")
    execute("UPDATE _store SET fold = fold + 1; DETACH source; CHECKPOINT")


def _discard(draft: Path) -> None:
    for path in (draft, draft.with_name(f"{draft.name}.wal")):
        path.unlink(missing_ok=True)


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
