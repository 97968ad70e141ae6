"""Makes JSON smaller and keeps it valid. Whole rows go first and keys last; a row never loses a field."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

from toolscope.guard._cut_text import head_end
from toolscope.guard._limit import Limit, Written
from toolscope.guard._rows import locate_columns, with_columns
from toolscope.measure.exact_json import write_exactly

# When both are clipped, a list keeps one item for each of this many characters that a string keeps.
_CHARS_AN_ITEM = 40
# An object with more keys than this is a collection and no record.
_RECORD_KEYS = 50
# Clipping a string by less would not pay for its mark.
_MARK_CHARS = 16
# Nor would shortening a list of no more characters than this pay for its count.
_SHORT_LIST = 40


class Smaller(NamedTuple):
    document: Any
    rows_shown: int
    rows: int
    strings_clipped: int = 0
    items_dropped: int = 0  # other than rows


class Way(NamedTuple):
    """A way to cut, which keeps more the higher its number is in `low..high`."""

    cut: Callable[[int], Smaller]
    low: int
    high: int


def cut_json(document: Any, limit: Limit, render: Callable[[Smaller], Written], chars: int) -> Smaller | None:
    """The most of a document, `chars` long, that fits once rendered. None when no part of it does."""
    return first_fit(chain.from_iterable(stages(document, chars)), limit, render)


def first_fit(ways: Iterable[Way], limit: Limit, render: Callable[[Smaller], Written]) -> Smaller | None:
    for cut, low, high in ways:
        try:
            most = limit.most(lambda number: render(cut(number)), low, high)  # noqa: B023
        except RecursionError:
            continue
        if most is not None:
            return cut(most)
    return None


def stages(document: Any, chars: int) -> list[list[Way]]:
    """The ways to cut a document that is `chars` long. Each stage loses more than the one before."""
    columns = locate_columns(document)
    lists = list(columns.values())
    rows = lists[0]

    def whole_rows(count: int) -> Smaller:
        kept = {path: column[:count] for path, column in columns.items()}
        return Smaller(with_columns(document, kept), count, len(rows))

    def items(length: int) -> int:
        return max(1, length // _CHARS_AN_ITEM)

    def long_strings(length: int) -> Smaller:
        return _Clipper(lists, items(length), length).run(document)

    def nested_items(length: int) -> Smaller:
        return _Clipper(lists, items(length), length, items(length)).run(document)

    def no_rows(length: int) -> Smaller:
        return _Clipper(lists, 0, length, items(length)).run(document)

    def few_keys(count: int) -> Smaller:
        return _Clipper(lists, 0, _MARK_CHARS, 1, count).run(document)

    lengths = _MARK_CHARS, chars * _CHARS_AN_ITEM
    return [
        [Way(whole_rows, 1, len(rows) - 1), Way(long_strings, *lengths)],
        [Way(nested_items, *lengths)],
        [Way(no_rows, *lengths)],
        [Way(few_keys, 1, _RECORD_KEYS)],
        [Way(lambda _: Smaller({}, 0, len(rows) if _is_bulk(rows, document) else 0), 0, 0)],
    ]


def _is_bulk(rows: list[Any], document: Any) -> bool:
    """Whether the rows are most of the document, so that their count says how much was left out."""
    return 2 * len(write_exactly(rows)) > len(write_exactly(document))


@dataclass
class _Clipper:
    """Each number is the most to keep, and None keeps all."""

    columns: list[list[Any]]  # the rows, and the lists that run beside them
    rows_kept: int
    chars: int
    items: int | None = None  # of other lists, and of collections
    keys: int | None = None  # of records outside any list

    def run(self, document: Any) -> Smaller:
        self.rows = self.columns[0]
        self._shown: int | None = None
        self._clipped = self._dropped = 0
        smaller = self._clip(document)
        counted = self._shown is not None or (self.keys is not None and _is_bulk(self.rows, document))
        rows = len(self.rows) if counted else 0
        return Smaller(smaller, self._shown or 0, rows, self._clipped, self._dropped)

    def _clip(self, value: Any, is_row: bool = False, in_row: bool = False) -> Any:
        if isinstance(value, str) and len(value) > self.chars + _MARK_CHARS:
            self._clipped += 1
            end = head_end(value, self.chars)
            return f"{value[:end]}…[+{len(value) - end} chars]"
        if isinstance(value, list):
            kept = value[: self._most_items(value, is_row)]
            if value is self.rows:
                self._shown = len(kept)
            elif not self._is_column(value):
                self._dropped += len(value) - len(kept)
            return [self._clip(item, True, True) for item in kept]
        if isinstance(value, dict):
            most = self._most_keys(value, is_row, in_row)
            left_out = 0 if most is None else max(0, len(value) - most)
            self._dropped += left_out
            cut = left_out > 0
            # An object that lost entries is a collection, so those that stay are rows and keep their fields.
            return {key: self._clip(item, cut, in_row or cut) for key, item in islice(value.items(), most)}
        return value

    def _is_column(self, value: list[Any]) -> bool:
        return any(value is column for column in self.columns)

    def _most_items(self, value: list[Any], is_row: bool) -> int | None:
        if self._is_column(value) and (len(self.columns) > 1 or not self.rows_kept):
            return self.rows_kept
        if len(value) <= _SHORT_LIST and len(write_exactly(value)) <= _SHORT_LIST:
            return None
        if value is self.rows:
            return self.rows_kept
        return None if is_row and len(value) <= _RECORD_KEYS else self.items

    def _most_keys(self, value: dict[str, Any], is_row: bool, in_row: bool) -> int | None:
        if is_row:
            return None
        if len(value) > _RECORD_KEYS:
            return self.items
        return None if in_row else self.keys
