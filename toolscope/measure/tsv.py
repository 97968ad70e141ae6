"""Uniform JSON rows as TSV, and back without loss.

A string stands bare, with backslash escapes for tab, line ends and backslash. Any other value stands as
JSON. A string that would read as another value, such as "12" or "null", stands in JSON quotes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ESCAPE = str.maketrans(_ESCAPES)
_UNESCAPE = {escaped: plain for plain, escaped in _ESCAPES.items()}
_READS_AS_JSON = re.compile(
    r'null|true|false|NaN|-?Infinity|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|\[\]|\{\}|".*', re.DOTALL
)
_SCALARS = frozenset({str, int, float, bool, type(None)})


def is_table(rows: Any) -> bool:
    """Whether these are objects with the same keys and no nested values."""
    if not isinstance(rows, list) or not rows or not isinstance(rows[0], dict) or not rows[0]:
        return False
    keys = rows[0].keys()
    if not all(isinstance(row, dict) and row.keys() == keys for row in rows):
        return False
    return all(type(value) in _SCALARS or value in ([], {}) for row in rows for value in row.values())


def to_tsv(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    lines = [columns, *([row[column] for column in columns] for row in rows)]
    return "\n".join("\t".join(map(_write_cell, line)) for line in lines)


def from_tsv(text: str) -> list[dict[str, Any]]:
    columns, *lines = ([_read_cell(cell) for cell in line.split("\t")] for line in text.split("\n"))
    return [dict(zip(columns, line, strict=True)) for line in lines]


def _write_cell(value: Any) -> str:
    if isinstance(value, str) and not _READS_AS_JSON.fullmatch(value):
        return value.translate(_ESCAPE)
    return json.dumps(value, ensure_ascii=False)


def _read_cell(cell: str) -> Any:
    if _READS_AS_JSON.fullmatch(cell):
        return json.loads(cell)
    return re.sub(r"\\[\\tnr]", lambda match: _UNESCAPE[match[0]], cell)
