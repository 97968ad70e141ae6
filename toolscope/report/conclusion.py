"""One conclusion from a comparison's changes, and how many more tasks an unclear one would take."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from toolscope.report.compare import MIN_TASKS, Change

Conclusion = Literal["better", "worse", "trade_off", "unclear"]

# No trial is sized to find a smaller change than this.
SMALLEST_CHANGE = 0.05
# To be clear four times in five, a change has to be this many times the reach of its interval.
_FOR_POWER = (1.96 + 0.84) / 1.96
CLEAR = ("lower", "higher")


class Evidence(NamedTuple):
    """The changes that a conclusion rests on. `cost` is per task: in dollars, or else in input tokens."""

    cost: Change
    at_equal_length: Change
    model_calls: Change
    resolve_rate: Change
    typical_cost: Change

    @property
    def deciding_cost(self) -> Change:
        """The cost per task, or else the one at equal length where a change in length cannot have cancelled it.

        Extra calls are how a cut backfires, and the cost at equal length is blind to them. The typical task's cost
        counts them, so it has to be clear too. It could miss harm to the longest tasks, so the mean must agree.
        """
        cost, equal = self.cost, self.at_equal_length
        if cost.verdict != "no_clear_difference" or cost.value is None or equal.value is None:
            return cost
        is_confirmed = equal.verdict in CLEAR and self.typical_cost.verdict == equal.verdict
        return equal if is_confirmed and cost.value * equal.value > 0 else cost


def conclude(evidence: Evidence) -> Conclusion:
    cost, resolved = evidence.deciding_cost.verdict, evidence.resolve_rate.verdict
    if cost in CLEAR and cost == resolved:
        return "trade_off"
    if resolved == "lower" or cost == "higher":
        return "worse"
    if cost == "lower" or (resolved == "higher" and cost == "no_clear_difference"):
        return "better"
    return "unclear"


def tasks_needed(evidence: Evidence, measured: tuple[int, int]) -> int | None:
    """About how many more tasks, on both sides together, would make a change of the size seen so far clear.

    None when more tasks are not what is lacking. 0 when the change is already known to be under `SMALLEST_CHANGE`.
    """
    if conclude(evidence) != "unclear":
        return None
    if evidence.cost.verdict == "too_few_tasks":
        return sum(max(0, MIN_TASKS - tasks) for tasks in measured)
    changes, equal = [evidence.cost], evidence.at_equal_length
    if evidence.model_calls.verdict not in CLEAR:
        # If the lengths differ only by chance, the typical cost will come to the change at equal length.
        changes.append(evidence.typical_cost._replace(value=equal.value))
    growths = [growth for change in changes if (growth := _growth_needed(change)) is not None]
    if not growths:
        return None
    if growths[0] <= 1:
        return 0
    more = sum(measured) * (min(growth for growth in growths if growth > 1) - 1)
    return math.ceil(float(f"{more:.2g}"))


def _growth_needed(change: Change) -> float | None:
    """By what factor the number of tasks has to grow, as an interval narrows with its square root."""
    value, low, high, verdict = change
    if verdict != "no_clear_difference" or value is None or low is None or high is None or low <= -1:
        return None
    reach = (math.log1p(high) - math.log1p(low)) / 2
    return (_FOR_POWER * reach / max(abs(math.log1p(value)), SMALLEST_CHANGE)) ** 2
