"""What a JSON result is made of: its rows, its fields, and what the rows would weigh as TSV."""

from __future__ import annotations

from itertools import chain
from typing import Any

import msgspec

from toolscope.measure.fields import EXTENT_KEY, Path, path_of, weigh_fields
from toolscope.measure.fingerprint import digest
from toolscope.measure.names import OTHER, field_name
from toolscope.measure.sampling import Count, count_sampled, sample_of
from toolscope.measure.tsv import is_table, to_tsv
from toolscope.records import Field, Shape

Rows = list[dict[str, Any]]

MAX_FIELDS = 48
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_ABSENT = object()
_encode = msgspec.json.Encoder().encode


def find_rows(document: Any, depth: int = 3) -> tuple[Rows, list[dict[str, Any]]]:
    """The longest run of objects in a document, and the objects that enclose it."""
    if isinstance(document, list):
        kinds, values = set(map(type, document)), document
        if kinds == {dict} and (len(document) > 1 or not depth):
            return document, []
        if kinds == {list} and set(map(type, rows := list(chain.from_iterable(document)))) == {dict}:
            return rows, []  # rows in groups, such as the legs of several journeys
    elif isinstance(document, dict):
        values = list(document.values())
        if (
            depth
            and len(values) > 1
            and all(type(row) is dict and row.keys() == values[0].keys() for row in values)
        ):
            return values, []
    else:
        return [], []
    if not depth:
        return [], []
    found = (find_rows(value, depth - 1) for value in values if isinstance(value, (list, dict)))
    rows, enclosing = max(found, key=lambda pair: len(pair[0]), default=([], []))
    return rows, [document, *enclosing] if isinstance(document, dict) else enclosing


def shape_of(document: Any, tokens: int, count: Count) -> Shape | None:
    """None when the document has neither rows nor fields."""
    rows, enclosing = find_rows(document)
    rows = rows if len(rows) > 1 else []
    weights = weigh_fields(document, tokens, count)
    rest = weights.pop((OTHER,), 0)
    if not rows and not weights:
        return None
    # The outer fields come first, so no field is kept without the one that it is in.
    ranked = sorted(weights, key=lambda path: (len(path), -weights[path]))
    rest += sum(weights[path] for path in ranked[MAX_FIELDS:] if len(path) == 1)
    in_rows = path_of(rows, document) if rows else None
    fields = [
        _field(path, weights[path], rows if path[:-1] == in_rows else []) for path in ranked[:MAX_FIELDS]
    ]
    return Shape(
        rows=len(rows),
        fields=(*fields, Field(OTHER, rest)) if rest else tuple(fields),
        tsv_tokens=_tsv_tokens(document, rows, tokens, count) if is_table(rows) else None,
        states_extent=bool(rows) and any(map(EXTENT_KEY.search, chain.from_iterable(enclosing))),
    )


def _tsv_tokens(document: Any, rows: Rows, tokens: int, count: Count) -> int:
    share = 1 if rows is document else min(1, len(_encode(rows)) / len(_encode(document)))
    indices, scale = sample_of(rows)
    header, _, body = to_tsv([rows[index] for index in indices], list(rows[0])).partition("\n")
    return round(tokens * (1 - share) + count(header) + count_sampled(body + "\n", count) * scale)


def _field(path: Path, tokens: int, rows: Rows) -> Field:
    """Only a field of the rows can be said to be always empty, or always the same."""
    name, key = ".".join(map(field_name, path)), path[-1]
    if not rows:
        return Field(name, tokens)
    first = rows[0].get(key)
    if first in _EMPTY and all(row.get(key) in _EMPTY for row in rows):
        return Field(name, tokens, empty=True)
    if rows[1].get(key) != first or any(row.get(key, _ABSENT) != first for row in rows):
        return Field(name, tokens)
    return Field(name, tokens, constant=digest(msgspec.json.format(_encode(first), indent=0)) >> 31 or 1)
