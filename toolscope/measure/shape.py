"""What a JSON result is made of: its rows, its fields, and what the rows would weigh as TSV."""

from __future__ import annotations

from itertools import chain
from typing import Any, NamedTuple

import msgspec

from toolscope.measure.fields import EXTENT_KEY, Path, path_of, weigh_fields
from toolscope.measure.fingerprint import digest
from toolscope.measure.minify import minified_tokens
from toolscope.measure.names import OTHER, field_name
from toolscope.measure.sampling import Count, count_sampled, sample_of
from toolscope.measure.tsv import is_table, to_tsv
from toolscope.records import Field, Shape

Rows = list[dict[str, Any]]

MAX_FIELDS = 48
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_ABSENT = object()
_encode = msgspec.json.Encoder().encode


class Weights(NamedTuple):
    """All that takes counting, in a result of `tokens`."""

    tokens: int
    fields: dict[Path, int]  # those that are kept, in order
    rest: int
    in_rows: Path | None  # where the rows' own fields are
    tsv_tokens: int | None
    minified_tokens: int

    def scaled(self, part: int, tokens: int) -> int:
        """One of these weights, in a like result of `tokens`."""
        return (part * tokens + self.tokens // 2) // self.tokens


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


def weigh(document: Any, rows: Rows, tokens: int, count: Count) -> Weights:
    weights = weigh_fields(document, tokens, count)
    rest = weights.pop((OTHER,), 0)
    # The outer fields come first, so no field is kept without the one that it is in.
    ranked = sorted(weights, key=lambda path: (len(path), -weights[path]))
    return Weights(
        tokens,
        fields={path: weights[path] for path in ranked[:MAX_FIELDS]},
        rest=rest + sum(weights[path] for path in ranked[MAX_FIELDS:] if len(path) == 1),
        in_rows=path_of(rows, document) if rows else None,
        tsv_tokens=_tsv_tokens(document, rows, tokens, count) if is_table(rows) else None,
        minified_tokens=minified_tokens(document, count),
    )


def shape_of(rows: Rows, enclosing: Rows, tokens: int, weights: Weights) -> Shape | None:
    """None when the result has neither rows nor fields."""
    if not rows and not weights.fields:
        return None
    # Rounded down, so that the fields never weigh more than the result.
    fields = [
        _field(path, weight * tokens // weights.tokens, rows if path[:-1] == weights.in_rows else [])
        for path, weight in weights.fields.items()
    ]
    if weights.rest:
        fields.append(Field(OTHER, weights.rest * tokens // weights.tokens))
    return Shape(
        rows=len(rows),
        fields=tuple(fields),
        tsv_tokens=weights.tsv_tokens and weights.scaled(weights.tsv_tokens, tokens),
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
