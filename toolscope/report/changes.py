"""How the figures per task changed from one selection to another, each with its interval and verdict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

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
from toolscope.report.conclusion import Evidence
from toolscope.store.queries import Selection, changes
from toolscope.store.queries.changes import PairCosts, PairSums
from toolscope.store.queries.costs import Costs

# More tasks than this are compared in groups, which is as valid and keeps the time flat.
GROUPS = 200
UNPRICED = Change(None, None, None, "unpriced")


class Changes:
    """From A to B."""

    def __init__(self, a: Selection, b: Selection, groups: int = GROUPS) -> None:
        self._selections, self._groups = (a, b), groups
        self._sums = [changes.pair_sums(side, groups) for side in (a, b)]

    def tokens_per_resolved_task(self) -> Change:
        return relative_change(
            self._tallies(lambda row: Tally(row["decided"], row["decided_input_tokens"], row["resolved"]))
        )

    def tokens_per_task(self) -> Change:
        return relative_change(
            self._tallies(lambda row: Tally(row["measured"], row["input_tokens"], row["measured"]))
        )

    def evidence(self, costs: Costs | None) -> Evidence:
        """Give no `costs` if some are unknown, since work may only have moved to those calls."""
        calls = relative_change(
            self._tallies(lambda row: Tally(row["calling"], row["model_calls"], row["calling"]))
        )
        resolved = rate_change(
            self._tallies(lambda row: Tally(row["decided"], row["resolved"], row["decided"]))
        )
        if costs is None:
            return Evidence(UNPRICED, UNPRICED, calls, resolved, UNPRICED)
        tallies, logs = [], []
        for selection, sums in zip(self._selections, self._sums, strict=True):
            rows = {row["pair"]: row for row in changes.pair_costs(selection, costs, self._groups)}
            tallies.append({row["pair"]: _cost(row, rows.get(row["pair"])) for row in sums})
            logs.append({pair: _log_sums(row) for pair, row in rows.items()})
        per_task, pairs = relative_change(_paired(tallies, Tally())), _paired(logs, LogSums())
        return Evidence(per_task, change_at_equal_length(pairs), calls, resolved, typical_change(pairs))

    def _tallies(self, tally: Callable[[PairSums], Tally]) -> list[tuple[Tally, Tally]]:
        return _paired([{row["pair"]: tally(row) for row in sums} for sums in self._sums], Tally())


def _cost(sums: PairSums, costs: PairCosts | None) -> Tally:
    return Tally(sums["measured"], costs["usd"] if costs else 0, sums["measured"])


def _log_sums(row: PairCosts) -> LogSums:
    return LogSums(row["tasks"], row["calls"], row["cost"], row["calls_squared"], row["calls_times_cost"])


def _paired(sides: Sequence[Mapping[int, Sums]], absent: Sums) -> list[tuple[Sums, Sums]]:
    a, b = sides
    pairs = ((a.get(pair, absent), b.get(pair, absent)) for pair in sorted(a.keys() | b.keys()))
    return [(first, second) for first, second in pairs if first.tasks or second.tasks]
