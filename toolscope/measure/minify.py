"""JSON in a shorter form that holds the same data: compact JSON, or lines and tables.

An object becomes a line `name=value` for each field, with values written as TSV cells are. Rows become a table
under the line `name[ROWS]:`, and a result that is only rows is only its table. Nested names are joined by dots.
An empty cell is a field that the row lacks. The column `(key)` has the keys of rows that were in an object, and
`(group)` numbers lists of rows. A last line in brackets says when the fields tell of more rows than are here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from toolscope.measure.exact_json import SURROGATE, read_exactly, write_exactly
from toolscope.measure.sampling import Count, count_sampled, sample_of
from toolscope.measure.state import SHORT_CHARS, is_empty, is_error
from toolscope.measure.truncation.in_json_fields import cut_in_fields
from toolscope.measure.truncation.markers import cut_in_own_notices, write_notice
from toolscope.measure.tsv import write_cell

Row = dict[str, Any]

_PLAIN_NAME = re.compile(r"[\w$@#][\w $@#%/:()-]*")
# A table is worth its heading once it spares this many characters of repeated keys.
_LEAST_SAVED_CHARS = 20
# JSON no longer than this stays JSON, as another form would save a token or two.
_TINY_CHARS = 40
# A table may have up to this many cells for each that is filled.
_SPARSEST = 2
# A longer list or object that is no table is not searched for any.
_MOST_SEARCHED = 100
_DEEPEST_COLUMN = 4


class _Line(NamedTuple):
    name: str  # empty for the whole document
    value: Any

    def text(self) -> str:
        return f"{self.name}={write_cell(self.value)}" if self.name else write_exactly(self.value)


class _RowTable(NamedTuple):
    name: str
    rows: list[Row]
    label: str = ""  # the name of a first column, which holds `places`
    places: Sequence[Any] = ()

    def text(self, indices: Sequence[int]) -> tuple[str, str]:
        """The heading with the header, and a line for each of these rows."""
        columns = list(_columns([self.rows[index] for index in indices], "", _DEEPEST_COLUMN))
        if self.label:
            columns.insert(0, (self.label, [write_cell(self.places[index]) for index in indices]))
        names, cells = zip(*columns, strict=True)
        heading = f"{self.name}[{len(self.rows)}]:\n" if self.name else ""
        return heading + "\t".join(names), "\n".join(map("\t".join, zip(*cells, strict=True)))


def minify_text(text: str, count: Count = len) -> str:
    """The shortest form of a JSON object or array, by `count`. Any other text stays as it is."""
    document = read_exactly(text)
    return shortest_form(document, text, count) if isinstance(document, (dict, list)) else text


def shortest_form(document: Any, text: str, count: Count) -> str:
    """`text` is the document as it stands, and stays unless another form is shorter."""
    forms = [text, write_exactly(document)]
    # Errors and empty results are told by their JSON, in toolscope and in hosts, and are short anyway.
    is_status = is_error(text, document) or (len(text) <= SHORT_CHARS and is_empty(text, document))
    if len(forms[1]) > _TINY_CHARS and not is_status:
        lines = [
            part.text() if isinstance(part, _Line) else "\n".join(part.text(range(len(part.rows))))
            for part in _parts(document)
        ]
        if (kind := cut_in_fields(document).kind) != "none" and cut_in_own_notices(text) is None:
            lines.append(write_notice(kind, "as its fields say"))
        # Half a surrogate pair can be sent only as an escape in JSON.
        if not SURROGATE.search(as_lines := "\n".join(lines)):
            forms.append(as_lines)
    return min(dict.fromkeys(forms), key=count)


def minified_tokens(document: Any, count: Count) -> int:
    """About what `shortest_form` would count, from a sample of each table's rows."""
    lines, tokens = [], 0.0
    for part in _parts(document):
        if isinstance(part, _Line):
            lines.append(part.text())
        else:
            indices, scale = sample_of(part.rows)
            header, body = part.text(indices)
            lines.append(header)
            tokens += count_sampled(body + "\n", count) * scale
    return round(tokens + count_sampled("\n".join(lines), count))


def _parts(value: Any, name: str = "") -> list[_Line | _RowTable]:
    """The document's own fields each get a line. Any other value is opened only if it holds a table."""
    if not isinstance(value, (dict, list)):
        return [_Line(name, value)]
    if (table := _as_table(name, value)) is not None:
        return [table]
    parts: list[_Line | _RowTable] = []
    if isinstance(value, dict) and len(value) <= _MOST_SEARCHED:
        parts = [part for key, item in value.items() for part in _parts(item, _dotted(name, key))]
    elif len(value) <= _MOST_SEARCHED and not {dict, list}.isdisjoint(map(type, value)):
        parts = [part for index, item in enumerate(value) for part in _parts(item, f"{name}[{index}]")]
    is_opened = _RowTable in map(type, parts) or (parts and not name and isinstance(value, dict))
    return parts if is_opened else [_Line(name, value)]


def _dotted(outer: str, key: str) -> str:
    written = key if _PLAIN_NAME.fullmatch(key) else write_exactly(key)
    return f"{outer}.{written}" if outer else written


def _as_table(name: str, value: dict[str, Any] | list[Any]) -> _RowTable | None:
    # This runs on every row of every result, so the loops are left to C.
    items = list(value.values()) if isinstance(value, dict) else value
    kinds = set(map(type, items))
    if kinds == {dict}:
        table = (
            _RowTable(name, items, "(key)", list(value))
            if isinstance(value, dict)
            else _RowTable(name, items)
        )
    elif kinds == {list} and items is value and all(items) and set(map(type, chain(*items))) == {dict}:
        groups = [number for number, group in enumerate(items, 1) for _ in group]
        table = _RowTable(name, list(chain(*items)), "(group)", groups)
    else:
        return None
    rows = table.rows
    if len(rows) < 2 or not _are_alike(rows):
        return None
    keys = set().union(*rows)
    repeats = sum(map(len, rows)) / len(keys) - 1
    return table if repeats * sum(len(key) + len('"":') for key in keys) >= _LEAST_SAVED_CHARS else None


def _are_alike(rows: list[Row]) -> bool:
    return all(rows) and len(set().union(*rows)) * len(rows) <= _SPARSEST * sum(map(len, rows))


def _columns(rows: list[Row], outer: str, depth: int) -> Iterator[tuple[str, list[str]]]:
    """Each column's name and cells. A field whose values are like objects is split into columns."""
    for key in dict.fromkeys(chain(*rows)):
        values = [row[key] for row in rows if key in row]
        if depth and set(map(type, values)) == {dict} and _are_alike(values):
            yield from _columns([row.get(key, {}) for row in rows], _dotted(outer, key), depth - 1)
        else:
            yield _dotted(outer, key), [write_cell(row[key]) or '""' if key in row else "" for row in rows]
