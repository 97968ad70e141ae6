"""One open DuckDB file."""

from __future__ import annotations

import glob
import os
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from toolscope.errors import StoreError
from toolscope.settings import Settings
from toolscope.store.duckdb import state
from toolscope.store.duckdb.schema import TYPES, create_tables, is_current, update_tables
from toolscope.store.duckdb.spool import Spool
from toolscope.store.interface import Correlations, Damage, Entry, TableRows
from toolscope.store.schema import TASK_TABLES, Columns, CorrelationRow
from toolscope.store.tables import MINUTE_NS, TASKS_A_CORRELATION, Tables, within_reach

_BUSY_SECONDS = 2
_FILE_ERRORS = (
    duckdb.IOException,
    duckdb.SerializationException,
    duckdb.TransactionException,
    duckdb.FatalException,
    duckdb.InternalException,
)
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # The oldest DuckDB that we allow must open a file that the newest has made.
    "storage_compatibility_version": "v1.4.0",
}
# How a value of each kind stands in JSON, and the function that turns it into the column's type.
_STAGED = {"time": ("BIGINT", "make_timestamp"), "blob": ("VARCHAR", "from_base64")}
_LINE_BYTES = 2**22
_ROWS_AT_ONCE = 20_000


class OutOfDate(StoreError):
    """The tables must be brought up to date, which takes write access."""


@contextmanager
def open_database(path: Path, *, write: bool, settings: Settings | None = None) -> Iterator[DuckDatabase]:
    """Open the file, at today's format. To a reader, a store with no database yet is an empty one."""
    try:
        if write and not path.exists():
            _create(path)
        exists = path.exists()
        with closing(_connect(path, write) if exists else duckdb.connect(config=_CONFIG)) as connection:
            if not exists:
                create_tables(connection)
            elif not is_current(connection, path):
                if not write:
                    raise OutOfDate(f"{path} was written by another version of toolscope.")
                update_tables(connection)
            connection.execute("SET enable_progress_bar = false")
            yield DuckDatabase(connection, path, settings or Settings())
    except duckdb.Error as error:
        if not _is_file_error(error):
            raise
        raise _unusable(path, error) from None


class DuckDatabase(Tables):
    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path, settings: Settings) -> None:
        self.connection, self._path, self.settings = connection, path, settings
        self._staging = path.with_name("fold.tmp")
        self._folds: dict[int, int] = {}

    @property
    def revision(self) -> int:
        return int(self._rows("SELECT fold FROM _store")[0][0])

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        used = {name: value for name, value in (parameters or {}).items() if re.search(rf"\${name}\b", sql)}
        cursor = self.connection.execute(sql, used)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def few_rows(self, table: str, condition: str) -> str:
        # Given a list of keys, DuckDB reads every column of every row. By row id, it reads only those rows.
        return f"rowid IN (SELECT rowid FROM {table} WHERE {condition})"

    def user_query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        self.connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        try:
            statements = self.connection.extract_statements(sql)
            reads = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)
            if len(statements) != 1 or statements[0].type not in reads:
                raise StoreError("The store is read-only here: give one SELECT statement.")
            cursor = self.connection.execute(sql)
            return [column[0] for column in cursor.description], cursor.fetchall()
        except duckdb.Error as error:
            if _is_file_error(error):
                raise
            raise StoreError(f"The query failed. {error}") from None

    def shared_value(self, name: str) -> bytes:
        return state.read(self._path.parent, name)

    def damage(self) -> Damage:
        return Spool(self._path.with_name("spool")).damage()

    def entries(self, keys: Collection[int]) -> dict[int, Entry]:
        entries = super().entries(keys)
        self._folds.update((key, entry.fold) for key, entry in entries.items())
        return entries

    def correlated_tasks(
        self, correlations: Correlations, most: int = TASKS_A_CORRELATION
    ) -> dict[int, set[int]]:
        if not correlations:
            return {}
        rows = [
            CorrelationRow(0, key, used // MINUTE_NS, moves) for key, (used, moves) in correlations.items()
        ]
        with self._staged(rows, TASK_TABLES["_correlations"]) as staged:
            found = self._rows(
                f"""SELECT task_key, list(correlation) FROM (
                    SELECT old.task_key, correlation
                    FROM _correlations AS old JOIN ({staged}) AS new USING (correlation)
                    WHERE {within_reach("old.minute", correlations)} AND (old.moves OR new.moves)
                    QUALIFY row_number() OVER (
                        PARTITION BY correlation ORDER BY abs(old.minute - new.minute), fold DESC
                    ) <= {most}
                ) GROUP BY task_key"""
            )
        return {key: set(shared) for key, shared in found}

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        if not (condition := self._finding(keys)):
            return {}
        return dict(
            self._rows(f"SELECT task_key, packed FROM _records WHERE {self.few_rows('_records', condition)}")
        )

    def write(self, old: Collection[int], new: TableRows) -> None:
        condition, execute = self._finding(old), self.connection.execute
        execute("BEGIN")
        ((fold,),) = execute("UPDATE _store SET fold = fold + 1 RETURNING fold").fetchall()
        for table, columns in TASK_TABLES.items():
            if condition:
                execute(f"DELETE FROM {table} WHERE {condition}")
            if new[table]:
                with self._staged(new[table], columns) as staged:
                    execute(f"INSERT INTO {table} BY NAME SELECT *, {fold} AS fold FROM ({staged})")
        execute("COMMIT")
        self._folds.clear()

    def _finding(self, keys: Collection[int]) -> str:
        """The condition for these tasks' rows in any table. Empty if none of them is stored."""
        self.entries([key for key in keys if key not in self._folds])
        folds = ", ".join(map(str, {self._folds[key] for key in keys if key in self._folds}))
        return folds and f"fold IN ({folds}) AND task_key IN {self._listed(keys)}"

    def _listed(self, keys: Collection[int]) -> str:
        return f"(SELECT unnest('{list(keys)}'::BIGINT[]))"

    def _microseconds(self, time: str) -> str:
        return f"epoch_us({time})"

    def _rows(self, sql: str) -> list[Any]:
        """A fold must be able to tell a fault of the database from a fault of the records."""
        try:
            return self.connection.execute(sql).fetchall()
        except duckdb.Error as error:
            raise _unusable(self._path, error) from None

    @contextmanager
    def _staged(self, rows: Sequence[Any], columns: Columns) -> Iterator[str]:
        """SQL that reads these rows. Without Arrow, a file of JSON lines is DuckDB's fast way in."""
        forms = {name: _STAGED.get(column.kind, (TYPES[column.kind], "")) for name, column in columns.items()}
        values = ", ".join(f'{convert}("{name}") AS "{name}"' for name, (_, convert) in forms.items())
        longest, encoder = _LINE_BYTES, msgspec.json.Encoder()
        try:
            with open(self._staging, "wb") as file:
                for start in range(0, len(rows), _ROWS_AT_ONCE):
                    file.write(lines := encoder.encode_lines(rows[start : start + _ROWS_AT_ONCE]))
                    if len(lines) > longest:
                        longest = max(longest, max(map(len, lines.split(b"\n"))) + 1)
            path = glob.escape(str(self._staging)).replace("'", "''")
            yield (
                f"SELECT {values} FROM read_json('{path}', format = 'newline_delimited', "
                f"columns = { {name: form for name, (form, _) in forms.items()} }, "
                f"maximum_object_size = {longest}, hive_partitioning = false)"
            )
        finally:
            self._staging.unlink(missing_ok=True)


class Preview(DuckDatabase):
    """A read-only database that takes one write, into temporary tables that hide the stored rows."""

    def __init__(self, database: DuckDatabase, scratch: Path) -> None:
        super().__init__(database.connection, database._path, database.settings)
        self._staging = scratch / "preview.tmp"

    def few_rows(self, table: str, condition: str) -> str:
        return condition  # a view has no row ids

    def write(self, old: Collection[int], new: TableRows) -> None:
        execute = self.connection.execute
        ((stored,),) = execute("SELECT current_database()").fetchall()
        for table, columns in TASK_TABLES.items():
            rows = f"FROM {stored}.main.{table} WHERE task_key NOT IN {self._listed(old)}"
            if new[table]:
                with self._staged(new[table], columns) as staged:
                    execute(
                        f"CREATE TEMP TABLE new_{table} AS SELECT *, {self.revision + 1} AS fold FROM ({staged})"
                    )
                rows += f" UNION ALL BY NAME FROM new_{table}"
            execute(f"CREATE TEMP VIEW {table} AS {rows}")
        self._folds.clear()


def _is_file_error(error: duckdb.Error) -> bool:
    # DuckDB 2 raises its plain base class for a block with a bad checksum.
    return isinstance(error, _FILE_ERRORS) or type(error) is duckdb.Error


def _unusable(path: Path, error: duckdb.Error) -> StoreError:
    return StoreError(
        f"{path} cannot be used: {str(error).splitlines()[0]}\n"
        "If it is damaged, restore it from a copy, or move it aside to start a new one. Records that wait in "
        "the spool are kept either way."
    )


def _connect(path: Path, write: bool) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return duckdb.connect(str(path), read_only=not write, config=_CONFIG)
        except (duckdb.IOException, duckdb.ConnectionException) as error:
            busy = isinstance(error, duckdb.ConnectionException) or any(
                sign in str(error) for sign in ("Could not set lock", "another process")
            )
            if not busy:
                raise
            if time.monotonic() > deadline:
                raise StoreError(
                    f"{path} is locked: another program holds it open. Close it there and try again; "
                    f"agents keep recording meanwhile.\n{str(error).splitlines()[0]}"
                ) from None
            time.sleep(0.1)


def _create(path: Path) -> None:
    """Build the file under another name, so that a kill cannot leave half a database."""
    draft = path.with_name("new.duckdb")
    for leftover in (draft, draft.with_name("new.duckdb.wal"), path.with_name(f"{path.name}.wal")):
        leftover.unlink(missing_ok=True)
    with duckdb.connect(str(draft), config=_CONFIG) as connection:
        create_tables(connection)
    os.replace(draft, path)
