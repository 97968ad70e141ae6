"""The tables that hold tasks, for both engines. Those that users see are read off `analysis/rows.py`."""

from __future__ import annotations

import zlib
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from msgspec import Struct

from toolscope.analysis.tables.rows import TaskRows
from toolscope.errors import StoreError

# Raise it when an earlier release could no longer fold the store without losing something, as when records
# gain a field. A new table or column needs nothing: `SHAPE` follows by itself.
FORMAT = 3

Kind = Literal["integer", "small", "real", "text", "flag", "time", "blob"]
_KINDS: dict[type, Kind] = {int: "integer", float: "real", str: "text", bool: "flag", bytes: "blob"}


class RecordsRow(Struct, gc=False):
    """An analysed task's records, or a parcel of records that wait to be analysed, under a key of its own."""

    task_key: int
    packed: bytes
    size: int  # how many records
    stored_at: int
    analysis: int = 0  # the version of the code and settings that made the task's rows
    failure: str = ""  # the type of the error, if the analysis raised one
    # Only for a parcel.
    waits_for: int = 0  # the key of its task
    trace: int = 0
    urgency: int = 0
    # Only where no row of `tasks` gives the name.
    variant: str | None = None
    task_id: str | None = None


class CorrelationRow(Struct, gc=False):
    task_key: int
    correlation: int
    minute: int
    moves: bool


class TableColumn(NamedTuple):
    kind: Kind
    nullable: bool = False


Columns = dict[str, TableColumn]


def _column(name: str, hint: Any) -> TableColumn:
    if get_origin(hint) is Literal:
        return _column(name, type(get_args(hint)[0]))
    if options := get_args(hint):
        return _column(name, options[0])._replace(nullable=NoneType in options)
    return TableColumn("time" if name.endswith("_at") else _KINDS[hint])


def _columns(row: Any) -> Columns:
    hints = get_type_hints(row)
    return {name: _column(name, hints[name]) for name in row.__struct_fields__}


# Derived from the records, and made again from them when the analysis changes.
ROW_TABLES = {table: _columns(get_args(hint)[0]) for table, hint in get_type_hints(TaskRows).items()}
# All that a fold writes for a task.
TASK_TABLES: dict[str, Columns] = {
    "_records": _columns(RecordsRow),
    "_correlations": {**_columns(CorrelationRow), "minute": TableColumn("small")},
    **ROW_TABLES,
}
SHAPE = zlib.crc32(repr(TASK_TABLES).encode())


def refuse_newer(version: int, location: object) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{location} was written by a newer toolscope (store format {version}; this release reads up to "
            f"{FORMAT}). It was left untouched. Upgrade toolscope to open it."
        )
