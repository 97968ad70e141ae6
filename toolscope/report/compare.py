"""Whether two sets of tasks differ by more than chance: a bootstrap over tasks, paired where their ids match."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Verdict = Literal["lower", "higher", "no_clear_difference", "too_few_tasks", "missing_usage", "unpriced"]

RESAMPLES = 2000
# Fewer tasks say nothing of their spread.
MIN_TASKS = 5


class Tally(NamedTuple):
    """The tasks on one side that share a task id, or a group of ids. The figure compared is `amount / per`."""

    amount: float = 0
    per: int = 0
    tasks: int = 0


class Change(NamedTuple):
    """From A to B. `low` and `high` bound the 95% interval; one that is None is open or unknown."""

    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict


Pairs = Sequence[tuple[Tally, Tally]]


def relative_change(pairs: Pairs) -> Change:
    """By what share the figure changed, as for input tokens per resolved task."""
    return _compare(pairs, _ratio)


def absolute_change(pairs: Pairs) -> Change:
    """By how much the figure changed, as for the resolve rate."""
    return _compare(pairs, _difference)


def _ratio(a_amount: float, a_per: float, b_amount: float, b_per: float) -> float:
    # With nothing resolved, a resolved task costs without limit.
    a, b = (amount / per if per else math.inf for amount, per in ((a_amount, a_per), (b_amount, b_per)))
    return b / a - 1 if a_amount and b_amount else math.nan


def _difference(a_amount: float, a_per: float, b_amount: float, b_per: float) -> float:
    return b_amount / b_per - a_amount / a_per if a_per and b_per else math.nan


def _compare(pairs: Pairs, change: Callable[[float, float, float, float], float]) -> Change:
    def of(sample: Sequence[tuple[float, ...]]) -> float:
        return change(*map(sum, zip(*sample, strict=True))) if sample else math.nan

    flat = [(a.amount, a.per, b.amount, b.per) for a, b in pairs]
    if min(sum(pair[side].tasks for pair in pairs) for side in (0, 1)) < MIN_TASKS:
        return Change(_finite(of(flat)), None, None, "too_few_tasks")
    generator = random.Random(0)
    return _interval(of(flat), [of(generator.choices(flat, k=len(flat))) for _ in range(RESAMPLES)])


def _interval(value: float, samples: list[float]) -> Change:
    # A resample that gives no figure counts against a clear verdict, at either end.
    tail = len(samples) // 40
    low = sorted(-math.inf if math.isnan(sample) else sample for sample in samples)[tail]
    high = sorted(math.inf if math.isnan(sample) else sample for sample in samples)[-1 - tail]
    verdict: Verdict = "higher" if low > 0 else "lower" if high < 0 else "no_clear_difference"
    return Change(_finite(value), _finite(low), _finite(high), verdict)


def _finite(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None
