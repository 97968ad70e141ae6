"""What a transcript holds at one point: its results, and the sums of its other text."""

from __future__ import annotations

from typing import NamedTuple

from toolscope.records import Held, Piece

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

    def followed_by(self, result: Numbered) -> Mark:
        results = self.shared if self.shared and len(self.shared) == self.length else self.results()
        results.append(result)
        return self.holding(results)
