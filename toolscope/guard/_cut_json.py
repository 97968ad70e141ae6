"""Makes JSON smaller and keeps it valid: whole rows go first, and then strings and nested lists are clipped."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from toolscope.guard._cut_text import head_end
from toolscope.guard._limit import Limit
from toolscope.guard._payload import locate_rows, with_rows

# When both are clipped, a list keeps one item for each of this many characters that a string keeps.
_CHARS_AN_ITEM = 40
# An object with more keys than this is a collection and no record.
_RECORD_KEYS = 50
# Clipping a string by less would not pay for its mark.
_MARK_CHARS = 16


class Smaller(NamedTuple):
    document: Any
    rows_shown: int
    rows: int
    strings_clipped: int = 0
    items_dropped: int = 0  # other than rows


def cut_json(document: Any, limit: Limit, render: Callable[[Smaller], str], chars: int) -> Smaller | None:
    """The most of a document, `chars` long, that fits once rendered. None when no part of it does."""
    path, rows = locate_rows(document)

    def whole_rows(count: int) -> Smaller:
        return Smaller(with_rows(document, path, rows[:count]), count, len(rows))

    def clipped(length: int) -> Smaller:
        items = max(1, length // _CHARS_AN_ITEM)
        return _Clipper(rows, length, items, max(_RECORD_KEYS, items)).run(document)

    def few_keys(count: int) -> Smaller:
        return _Clipper(rows, _MARK_CHARS, 1, count).run(document)

    ways = (
        (whole_rows, 1, len(rows) - 1),
        (clipped, _MARK_CHARS, chars * _CHARS_AN_ITEM),
        (few_keys, 0, _RECORD_KEYS),
    )
    for way, low, high in ways:
        try:
            most = limit.most(lambda number: render(way(number)), low, high)  # noqa: B023
        except RecursionError:
            continue
        if most is not None:
            return way(most)
    return None


class _Clipper:
    def __init__(self, rows: list[Any], chars: int, items: int, keys: int) -> None:
        self._rows, self._chars, self._items, self._keys = rows, chars, items, keys
        self._shown = self._clipped = self._dropped = 0

    def run(self, document: Any) -> Smaller:
        return Smaller(self._clip(document), self._shown, len(self._rows), self._clipped, self._dropped)

    def _clip(self, value: Any) -> Any:
        if isinstance(value, str) and len(value) > self._chars + _MARK_CHARS:
            self._clipped += 1
            end = head_end(value, self._chars)
            return f"{value[:end]}…[+{len(value) - end} chars]"
        if isinstance(value, list):
            kept = [self._clip(item) for item in value[: self._items]]
            if value is self._rows:
                self._shown = len(kept)
            else:
                self._dropped += len(value) - len(kept)
            return kept
        if isinstance(value, dict):
            self._dropped += max(0, len(value) - self._keys)
            return {key: self._clip(item) for key, item in islice(value.items(), self._keys)}
        return value
