"""What a transcript holds at one point: a chain of its results, and the sums of its other text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolscope.records import Held, Piece, Size


class Mark(NamedTuple):
    """A point in a transcript, to go back to or to cut at. It stands for all that was held there."""

    number: int = 0  # counts the transcript's results up to this one
    result: Held | None = None
    earlier: Any = None  # the mark before that result
    pieces: tuple[Piece, ...] = ()

    def chain(self) -> list[Mark]:
        """A mark for each result that is held, the oldest first."""
        marks, mark = [], self
        while mark.earlier is not None:
            marks.append(mark)
            mark = mark.earlier
        return marks[::-1]

    def results(self) -> tuple[Held, ...]:
        return tuple(mark.result for mark in self.chain() if mark.result)

    def holding(self, marks: Iterable[Mark]) -> Mark:
        """The same text, with only the results of these marks."""
        last = Mark(pieces=self.pieces)
        for mark in marks:
            last = Mark(mark.number, mark.result, last, self.pieces)
        return last

    def resized(self, call_id: str, size: Size) -> Mark:
        """With another size for the latest result of this id."""
        mark, later = self, []
        while mark.result and mark.result.call_id != call_id:
            later.append(mark)
            mark = mark.earlier
        if not mark.result:
            return self
        mark = mark._replace(result=replace(mark.result, size=size))
        for following in reversed(later):
            mark = following._replace(earlier=mark)
        return mark
