"""Uniform JSON rows as TSV, and back without loss.

A string stands bare, with backslash escapes for tab, line ends and backslash. Any other value stands as
JSON. A string that would read as another value, such as "12", "null" or "[a]", stands in JSON quotes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

from toolscope.measure.exact_json import SpeltNumber, write_exactly

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ESCAPE = str.maketrans(_ESCAPES)
_UNESCAPE = {escaped: plain for plain, escaped in _ESCAPES.items()}
_READS_AS_JSON = re.compile(
    r'null|true|false|NaN|-?Infinity|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|["[{].*', re.DOTALL
)
_JSON_OPENINGS = frozenset('ntfNI-0123456789[{"')
_SCALARS = frozenset({str, int, float, SpeltNumber, bool, type(None)})


def is_table(rows: Any) -> bool:
    """Whether these are objects with the same keys and no nested values."""
    if not isinstance(rows, list) or not rows or not isinstance(rows[0], dict) or not rows[0]:
        return False
    # This runs on every row of every result, so the loops are left to C.
    if not all(map(isinstance, rows, repeat(dict))):
        return False
    if len(set().union(*rows)) * len(rows) != sum(map(len, rows)):  # some row lacks a key
        return False
    values = list(chain.from_iterable(map(dict.values, rows)))
    return _SCALARS.issuperset(map(type, values)) or all(
        type(value) in _SCALARS or value in ([], {}) for value in values
    )


def to_tsv(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    lines = [columns, *([row[column] for column in columns] for row in rows)]
    return "\n".join(["\t".join(map(write_cell, line)) for line in lines])


def from_tsv(text: str) -> list[dict[str, Any]]:
    columns, *lines = ([read_cell(cell) for cell in line.split("\t")] for line in text.split("\n"))
    return [dict(zip(columns, line, strict=True)) for line in lines]


def write_cell(value: Any) -> str:
    if isinstance(value, str) and not (value[:1] in _JSON_OPENINGS and _READS_AS_JSON.fullmatch(value)):
        return value if value.isprintable() and "\\" not in value else value.translate(_ESCAPE)
    return write_exactly(value)


def read_cell(cell: str) -> Any:
    if _READS_AS_JSON.fullmatch(cell):
        return json.loads(cell)
    return re.sub(r"\\[\\tnr]", lambda match: _UNESCAPE[match[0]], cell)
