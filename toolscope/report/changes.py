"""How the figures per task changed from one selection to another, each with its interval and verdict."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from toolscope.report.compare import Change, Pairs, Tally, absolute_change, relative_change
from toolscope.store.queries import Selection, changes
from toolscope.store.queries.changes import PairSums
from toolscope.store.queries.costs import Costs

# More tasks than this are resampled in groups, which is as valid and keeps the time flat.
GROUPS = 200


class Changes:
    """From A to B. Each figure is resampled only when it is asked for."""

    def __init__(self, a: Selection, b: Selection, groups: int = GROUPS) -> None:
        self._groups = groups
        self._sides = [
            _Side(side, {row["pair"]: row for row in changes.pair_sums(side, groups)}) for side in (a, b)
        ]

    def tokens_per_resolved_task(self) -> Change:
        return relative_change(
            self._pairs(lambda row, _: Tally(row["decided_input_tokens"], row["resolved"], row["decided"]))
        )

    def resolve_rate(self) -> Change:
        return absolute_change(
            self._pairs(lambda row, _: Tally(row["resolved"], row["decided"], row["decided"]))
        )

    def tokens_per_task(self) -> Change:
        return relative_change(
            self._pairs(lambda row, _: Tally(row["input_tokens"], row["measured"], row["measured"]))
        )

    def cost_per_task(self, costs: Costs) -> Change:
        usd = [changes.pair_costs(side.selection, costs, self._groups) for side in self._sides]
        return relative_change(
            self._pairs(lambda row, at: Tally(usd[at].get(row["pair"], 0), row["measured"], row["measured"]))
        )

    def _pairs(self, tally: Callable[[PairSums, int], Tally]) -> Pairs:
        """`tally` takes a row, and 0 or 1 for its side."""
        a, b = (
            {pair: tally(row, at) for pair, row in side.sums.items()} for at, side in enumerate(self._sides)
        )
        pairs = ((a.get(pair, Tally()), b.get(pair, Tally())) for pair in sorted(a.keys() | b.keys()))
        return [pair for pair in pairs if pair[0].tasks or pair[1].tasks]


class _Side(NamedTuple):
    selection: Selection
    sums: Mapping[int, PairSums]
