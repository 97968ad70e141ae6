"""What row-shaped JSON is made of, and what it would weigh in another format."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec

from toolscope.measure.fingerprint import digest
from toolscope.measure.names import OTHER, field_name
from toolscope.measure.tsv import is_table, to_tsv
from toolscope.records import Field, Shape

Count = Callable[[str], int]
Rows = list[dict[str, Any]]

MAX_FIELDS = 32
_SAMPLE_CHARS = 6000
_EXTENT_KEY = re.compile(r"total|count|cursor|more|next|page|offset|limit|remain|truncat|omitted", re.I)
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
            and all(type(it) is dict and it.keys() == values[0].keys() for it in values)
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
    """Weigh the fields on a sample of the rows, and scale that to the result's `tokens`."""
    rows, enclosing = find_rows(document)
    if len(rows) < 2:
        return None
    row_bytes = len(_encode(rows))
    all_bytes = row_bytes if rows is document else len(_encode(document))
    row_tokens = tokens * min(1, row_bytes / all_bytes)
    # About a tenth of the rows, so that this costs a fraction of counting the result.
    wanted = max(2, min(len(rows) // 10, _SAMPLE_CHARS * len(rows) // row_bytes))
    sample = [rows[index * len(rows) // wanted] for index in range(wanted)]

    cells: dict[str, Rows] = defaultdict(list)
    for row in sample:
        for name, value in row.items():
            cells[name].append({name: value})
    # Each field is weighed as it stands in the text: ` "name": value,`.
    weights = {
        name: _sampled(f" {_text(column)[2:-2]},".replace("}, {", ", "), count)
        for name, column in cells.items()
    }
    scale = row_tokens / (sum(weights.values()) + len(sample))
    named = [name for name in weights if len(cells[name]) > 1 and field_name(name) != OTHER]
    heaviest = sorted(named, key=weights.__getitem__, reverse=True)[:MAX_FIELDS]
    fields = [_field(name, int(weights[name] * scale), rows) for name in heaviest]
    if rest := int(sum(weights[name] for name in weights.keys() - set(heaviest)) * scale):
        fields.append(Field(OTHER, rest))

    tsv_tokens = None
    if is_table(rows):
        header, _, body = to_tsv(sample, list(rows[0])).partition("\n")
        body_tokens = _sampled(body + "\n", count) * row_bytes / len(_encode(sample))
        tsv_tokens = round(tokens - row_tokens + count(header) + body_tokens)
    return Shape(
        rows=len(rows),
        fields=tuple(fields),
        tsv_tokens=tsv_tokens,
        states_extent=bool(enclosing) and any(map(_EXTENT_KEY.search, chain.from_iterable(enclosing))),
    )


def compact_tokens(text: str, tokens: int, count: Count) -> int | None:
    """The tokens of indented JSON without its white space; None when it is not indented."""
    # One character is found far sooner than two.
    if "\n" not in text or ("\n " not in text and "\n\t" not in text):
        return None
    compact = msgspec.json.format(text, indent=-1)
    return min(tokens, _sampled(compact, count, min(max(400, len(compact) // 8), _SAMPLE_CHARS)))


def _sampled(text: str, count: Count, limit: int = _SAMPLE_CHARS) -> int:
    if len(text) <= limit:
        return count(text)
    pieces = [text[at : at + limit // 4] for at in range(0, len(text), len(text) // 4 + 1)]
    return sum(map(count, pieces)) * len(text) // sum(map(len, pieces))


def _text(value: Any) -> str:
    return msgspec.json.format(_encode(value), indent=0).decode()


def _field(name: str, tokens: int, rows: Rows) -> Field:
    first = rows[0].get(name)
    if first in _EMPTY and all(row.get(name) in _EMPTY for row in rows):
        return Field(field_name(name), tokens, empty=True)
    constant = rows[1].get(name) == first and all(row.get(name, _ABSENT) == first for row in rows)
    return Field(field_name(name), tokens, constant=(digest(_text(first)) >> 31 or 1) if constant else 0)
