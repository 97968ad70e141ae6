"""How the figures per task changed from one selection to another, each with its interval and verdict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from toolscope.report.compare import (
    Change,
    LogSums,
    Sums,
    Tally,
    change_at_equal_length,
    rate_change,
    relative_change,
    typical_change,
)
from toolscope.store.queries import Selection, changes
from toolscope.store.queries.changes import PairSums
from toolscope.store.queries.costs import Costs

# More tasks than this are compared in groups, which is as valid and keeps the time flat.
GROUPS = 200


class CostChanges(NamedTuple):
    per_task: Change
    at_equal_length: Change
    typical: Change


class Changes:
    """From A to B."""

    def __init__(self, a: Selection, b: Selection, groups: int = GROUPS) -> None:
        self._selections, self._groups = (a, b), groups
        self._sums = [changes.pair_sums(side, groups) for side in (a, b)]

    def tokens_per_resolved_task(self) -> Change:
        return relative_change(
            self._tallies(lambda row: Tally(row["decided"], row["decided_input_tokens"], row["resolved"]))
        )

    def resolve_rate(self) -> Change:
        return rate_change(self._tallies(lambda row: Tally(row["decided"], row["resolved"], row["decided"])))

    def tokens_per_task(self) -> Change:
        return relative_change(
            self._tallies(lambda row: Tally(row["measured"], row["input_tokens"], row["measured"]))
        )

    def model_calls_per_task(self) -> Change:
        return relative_change(
            self._tallies(lambda row: Tally(row["calling"], row["model_calls"], row["calling"]))
        )

    def cost(self, costs: Costs) -> CostChanges:
        tallies, logs = [], []
        for selection, sums in zip(self._selections, self._sums, strict=True):
            rows = changes.pair_costs(selection, costs, self._groups)
            usd = {row["pair"]: row["usd"] for row in rows}
            tallies.append(
                {
                    row["pair"]: Tally(row["measured"], usd.get(row["pair"], 0), row["measured"])
                    for row in sums
                }
            )
            logs.append(
                {
                    row["pair"]: LogSums(
                        row["tasks"], row["calls"], row["cost"], row["calls_squared"], row["calls_times_cost"]
                    )
                    for row in rows
                }
            )
        pairs = _paired(logs, LogSums())
        per_task = relative_change(_paired(tallies, Tally()))
        return CostChanges(per_task, change_at_equal_length(pairs), typical_change(pairs))

    def _tallies(self, tally: Callable[[PairSums], Tally]) -> list[tuple[Tally, Tally]]:
        return _paired([{row["pair"]: tally(row) for row in sums} for sums in self._sums], Tally())


def _paired(sides: Sequence[Mapping[int, Sums]], absent: Sums) -> list[tuple[Sums, Sums]]:
    a, b = sides
    pairs = ((a.get(pair, absent), b.get(pair, absent)) for pair in sorted(a.keys() | b.keys()))
    return [(first, second) for first, second in pairs if first.tasks or second.tasks]
