"""Cuts text between characters as a reader sees them: an accent stays with its letter, a flag in one piece.

Nor is a number cut, since a part of one reads as another number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import regex  # type: ignore[import-untyped]

from toolscope.guard._limit import Limit

# Takes the number of characters shown.
Notice = Callable[[int], str]

_NUMBER = r"(?<!\d)-?\d{1,30}(?:[.,]\d{1,30}){0,5}(?![\d\p{M}])"
_UNIT = regex.compile(rf"{_NUMBER}|[\ud800-\udbff][\udc00-\udfff]|\X")
_REACH = 256
_FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))
# A cut moves to a line end when that costs no more than this share of what is shown.
_FOR_WHOLE_LINES = 0.1


def head_end(text: str, position: int) -> int:
    """Where a head of at most `position` code points ends."""
    if position >= len(text):
        return len(text)
    line_end = text.rfind("\n", position - int(position * _FOR_WHOLE_LINES), position)
    return line_end + 1 if line_end >= 0 else _around(text, position)[0]


def cut_text(
    text: str, limit: Limit, notices: Iterable[Notice], *, tail: bool, quote: Callable[[str], str] = str
) -> str | None:
    """The most of `text` that fits with a notice on a line of its own: the first for which there is room."""

    def render(notice: Notice, shown: int) -> str:
        head = text[: head_end(text, (shown + 1) // 2 if tail else shown)]
        end = text[_tail_start(text, shown // 2) :] if tail else ""
        gap = "\n" if head and not head.endswith("\n") else ""
        marked = head + gap + notice(len(head) + len(end))
        return quote(f"{marked}\n{end}" if end else marked)

    cuts = (limit.fullest(partial(render, notice), 0, len(text) - 1) for notice in notices)
    return next(filter(None, cuts), None)


def _tail_start(text: str, length: int) -> int:
    position = len(text) - length
    line_end = text.find("\n", position, position + int(length * _FOR_WHOLE_LINES))
    if line_end >= 0:
        return line_end + 1
    start, end = _around(text, position)
    return position if start == position else end


def _around(text: str, position: int) -> tuple[int, int]:
    """The start and end of the character or number that holds `position`."""
    start = max(0, position - _REACH)
    if start < len(text) and text[start] in _FLAG_HALVES:  # these pair up from the start of their run
        start -= (start - len(text[:start].rstrip(_FLAG_HALVES))) % 2
    spans = (found.span() for found in _UNIT.finditer(text[start : position + _REACH]))
    return next(((start + a, start + b) for a, b in spans if start + b > position), (position, position))
