"""Where a JSON document keeps its rows: in one list, or in several lists that are its columns."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from toolscope.measure.exact_json import write_exactly

Path = tuple[str | int, ...]
Columns = dict[Path, list[Any]]

_ROWS_DEPTH = 3
_COLUMNS_DEPTH = 6
# A longer list is data of its own, and is not searched for columns.
_MOST_SERIES = 50
_HEADER_NAME = re.compile(r"col|field|head|key|name|type|schema|meta|desc", re.IGNORECASE)


def locate_rows(document: Any, depth: int = _ROWS_DEPTH) -> tuple[Path, list[Any]]:
    """The heaviest list in a document, of objects or of anything else, and the keys that lead to it."""
    if isinstance(document, list):
        return (), document
    found: Columns = {}
    if isinstance(document, dict) and depth:
        is_batch = sum(map(_is_wrapped, document.values())) > 1
        for key, value in document.items():
            path, rows = (
                ((0,), value[0]) if is_batch and _is_wrapped(value) else locate_rows(value, depth - 1)
            )
            if rows:
                found[(key, *path)] = rows
    if len(found) == 1:
        return found.popitem()
    # A header may outweigh its few rows, but a page of it would name the wrong cells.
    widths = {len(rows[0]) for rows in found.values() if isinstance(rows[0], list)}
    tables = [
        (path, rows)
        for path, rows in found.items()
        if isinstance(rows[0], list) or not _is_header(path, rows, widths)
    ]
    return max(tables, key=lambda table: len(write_exactly(table[1])), default=((), []))


def locate_columns(document: Any) -> Columns:
    """The rows first, and then each list that runs beside them, as `temp` does beside `time`.

    These must be cut at the same places, or a value would stand beside another row's.
    """
    path, rows = locate_rows(document)
    return {path: rows, **dict(_beside(rows, document, ()))} if len(rows) > 1 else {path: rows}


def with_columns(document: Any, columns: Mapping[Path, Any]) -> Any:
    """A copy with these values at their paths."""
    for path, column in columns.items():
        document = _with_value(document, path, column)
    return document


def _is_wrapped(value: Any) -> bool:
    """Vector stores answer a batch of queries, so for one query each column is `[[...]]`."""
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], list)


def _is_header(path: Path, values: list[Any], widths: Container[int]) -> bool:
    """`widths` are those of the rows beside it that are lists of cells."""
    return len(values) in widths and bool(_HEADER_NAME.search(" ".join(map(str, path))))


def _with_value(holder: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    holder = holder.copy()
    holder[path[0]] = _with_value(holder[path[0]], path[1:], value)
    return holder


def _beside(rows: list[Any], value: Any, path: Path) -> Iterator[tuple[Path, list[Any]]]:
    if value is rows or len(path) > _COLUMNS_DEPTH:
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _beside(rows, inner, (*path, key))
    elif isinstance(value, list) and _is_column(value, path, rows):
        yield path, value
    elif isinstance(value, list) and len(value) <= _MOST_SERIES:
        for index, inner in enumerate(value):
            yield from _beside(rows, inner, (*path, index))


def _is_column(other: list[Any], path: Path, rows: list[Any]) -> bool:
    if len(other) == len(rows):
        # A table may have as many rows as columns, and then its header is as long as they are.
        return not (isinstance(rows[0], list) and _is_header(path[-1:], other, [len(rows[0])]))
    # A series may lack its last values, or have one more, as the edges of a histogram do.
    shorter, longer = sorted((len(other), len(rows)))
    return 2 * shorter > longer and not any(isinstance(value, (dict, list)) for value in (*other, *rows))
