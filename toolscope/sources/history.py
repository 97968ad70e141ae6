"""What a context holds, as its harness adds to it, summarises it, clears it and goes back in it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from toolscope.measure import Measurer
from toolscope.records import Held, Piece, Size
from toolscope.sources.briefing import Briefing
from toolscope.sources.messages import ToolResult
from toolscope.sources.pieces import summed

Numbered = tuple[int, Held]  # a result, and how many its transcript had had by then


class Mark(NamedTuple):
    """A point in a transcript, to go back to or to cut at. It stands for all that was held there."""

    # Marks share this list, which only grows. Each holds its first `length` results.
    shared: list[Numbered] | None = None
    length: int = 0
    pieces: tuple[Piece, ...] = ()

    @property
    def number(self) -> int:
        """That of its latest result."""
        return self.shared[self.length - 1][0] if self.shared else 0

    def results(self) -> list[Numbered]:
        return self.shared[: self.length] if self.shared else []

    def holding(self, results: list[Numbered]) -> Mark:
        """The same text, with these results."""
        return Mark(results or None, len(results), self.pieces)


class History:
    """The part of a `Transcript` that knows what its next model call holds."""

    def __init__(self, measurer: Measurer) -> None:
        self._measurer = measurer
        self.mark = Mark()  # where it is now
        self.briefing = Briefing()
        self._results = 0
        self._compaction: Literal["none", "all"] = "none"
        self._edited = False  # the next call holds something other than all the results so far

    def call_in_reply(self, written: str) -> None:
        """The model wrote a tool call in its reply's text. That text counts as arguments, not as a reply too."""
        self._hold_pieces(*self.mark.pieces, Piece("replies", "", -self._measurer.count(written)))

    def set_system_prompt(self, tokens: int) -> None:
        others = (piece for piece in self.mark.pieces if piece.part != "system")
        self._hold_pieces(Piece("system", "", tokens), *others)

    def compact(self, keep_after: Mark | None = None) -> None:
        """A summary replaced the history here: all of it, or all up to a mark."""
        kept = [
            (number, held)
            for number, held in self.mark.results()
            if keep_after and number > keep_after.number
        ]
        pieces, summarised = self.mark.pieces, (keep_after or self.mark).pieces
        self._hold(kept)
        gone = (replace(piece, tokens=-piece.tokens) for piece in summarised if piece.part != "system")
        self._hold_pieces(*pieces, *gone)
        self._compaction, self.briefing.user_tokens, self._edited = "all", 0, bool(kept)

    def inherit(self) -> None:
        """The calls so far may count in another context. So the next one says which results it holds."""
        self._edited |= self.mark.length > 0

    def rewind(self, mark: Mark) -> None:
        """The conversation goes on from another point. The calls that it leaves behind were still billed."""
        self._edited |= mark.shared is not self.mark.shared or mark.length != self.mark.length
        self.mark = mark

    def drop(self, marks: Iterable[Mark]) -> None:
        """The harness cleared some results. Each is given by the mark that was taken right after it."""
        gone = {mark.number for mark in marks}
        kept = [(number, held) for number, held in self.mark.results() if number not in gone]
        if len(kept) < self.mark.length:
            self._hold(kept)

    def holds(self, results: Iterable[ToolResult]) -> None:
        """The log shows which results the next request holds, and with what content."""
        shown = [Held(result.call_id, self._size(result.content), result.tool) for result in results]
        known = [(held.call_id, held.size) for _, held in self.mark.results()]
        if [(held.call_id, held.size) for held in shown] != known:
            self._hold(list(enumerate(shown, self._results + 1)))
            self._results += len(shown)

    def _hold(self, results: list[Numbered]) -> None:
        self.mark, self._edited = self.mark.holding(results), True

    def _hold_next(self, result: Held) -> None:
        shared = self.mark.shared
        results = shared if shared and len(shared) == self.mark.length else self.mark.results()
        self._results += 1
        results.append((self._results, result))
        self.mark = self.mark.holding(results)

    def _hold_pieces(self, *pieces: Piece) -> None:
        self.mark = Mark(self.mark.shared, self.mark.length, summed(*pieces))

    def _resize(self, call_id: str, size: Size) -> None:
        """Give the latest result of this id another size."""
        results = self.mark.results()
        for position, (number, held) in reversed(list(enumerate(results))):
            if held.call_id == call_id:
                results[position] = number, replace(held, size=size)
                self.mark = self.mark.holding(results)
                return

    def _size(self, content: Any) -> Size | None:
        return None if content is None else self._measurer.result(content)
