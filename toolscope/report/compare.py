"""Whether two sets of tasks differ by more than chance: a jackknife over tasks, paired where their ids match.

A bootstrap's intervals are too narrow for a few dozen tasks of very different lengths. These widen when a few
tasks decide the figure.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeVar

Verdict = Literal[
    "lower", "higher", "no_clear_difference", "too_few_tasks", "missing_usage", "unpriced", "lengths_differ"
]

# Fewer tasks say nothing of their spread.
MIN_TASKS = 5
# With normal noise, Satterthwaite's formula gives the number of tasks when its factor is 3. Logarithms are near
# enough to that. Sums of skewed figures need half of it to hold 95%, as benchmarks/intervals.py shows.
_FOR_LOGARITHMS, _FOR_SKEWED = 3.0, 1.5
# A smaller sum of squares is only rounding.
_NO_SPREAD = 1e-6


class Tally(NamedTuple):
    """The tasks on one side that share a task id, or a group of ids. The figure compared is `amount / per`."""

    tasks: float = 0
    amount: float = 0
    per: float = 0


class LogSums(NamedTuple):
    """The same tasks, summed for a regression. `calls` and `cost` are each task's logarithms."""

    tasks: float = 0
    calls: float = 0
    cost: float = 0
    calls_squared: float = 0
    calls_times_cost: float = 0


class Change(NamedTuple):
    """From A to B. `low` and `high` bound the 95% interval; one that is None is open or unknown."""

    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict


Sums = TypeVar("Sums", Tally, LogSums)


def relative_change(pairs: Sequence[tuple[Tally, Tally]]) -> Change:
    """By what share the figure changed, as for input tokens per resolved task."""
    value, reach = _jackknife(pairs, _log_ratio, unseen=_unseen_variance(pairs))
    if math.isfinite(reach):
        return _judge(pairs, *map(_as_share, (value, value - reach, value + reach)))
    # With next to nothing resolved, a resolved task may cost without limit, so that end is open.
    near, reach = _jackknife(
        pairs, lambda a, b: _log_ratio(a._replace(per=a.per + 1), b._replace(per=b.per + 1))
    )
    a_is_open, b_is_open = (sum(pair[side].per > 0 for pair in pairs) < 2 for side in (0, 1))
    low = -1 if a_is_open else _as_share(near - reach)
    high = math.inf if b_is_open else _as_share(near + reach)
    return _judge(pairs, _as_share(value), low, high)


def rate_change(pairs: Sequence[tuple[Tally, Tally]]) -> Change:
    """By how much a share changed, as for the resolve rate."""
    value, _ = _jackknife(pairs, _difference)
    # Ten successes of ten have no spread, yet prove little. As Agresti and Caffo do, add a success and a failure.
    added = [pair for won in (0, 1) for pair in ((Tally(1, won, 1), Tally()), (Tally(), Tally(1, won, 1)))]
    middle, reach = _jackknife([*pairs, *added], _difference)
    return _judge(pairs, value, max(-1, min(value, middle - reach)), min(1, max(value, middle + reach)))


def change_at_equal_length(pairs: Sequence[tuple[LogSums, LogSums]]) -> Change:
    """By what share the cost changed between tasks of as many model calls."""
    value, reach = _jackknife(pairs, _log_ratio_at_equal_length, _FOR_LOGARITHMS)
    if not math.isfinite(reach) and _has_enough(pairs):
        return Change(None, None, None, "lengths_differ")
    return _judge(pairs, *map(_as_share, (value, value - reach, value + reach)))


def typical_change(pairs: Sequence[tuple[LogSums, LogSums]]) -> Change:
    """By what share the geometric mean of the cost changed. A few long tasks sway that less than the mean."""
    value, reach = _jackknife(pairs, _log_ratio_of_typical, _FOR_LOGARITHMS)
    return _judge(pairs, *map(_as_share, (value, value - reach, value + reach)))


def _as_share(log_ratio: float) -> float:
    return math.inf if log_ratio > 700 else math.expm1(log_ratio)  # a larger one overflows


def _log_ratio(a: Tally, b: Tally) -> float:
    if a.amount <= 0 or b.amount <= 0:
        return math.nan
    first, second = (math.log(side.amount / side.per) if side.per else math.inf for side in (a, b))
    return second - first


def _difference(a: Tally, b: Tally) -> float:
    return b.amount / b.per - a.amount / a.per if a.per and b.per else math.nan


def _log_ratio_of_typical(a: LogSums, b: LogSums) -> float:
    return b.cost / b.tasks - a.cost / a.tasks if a.tasks and b.tasks else math.nan


def _log_ratio_at_equal_length(a: LogSums, b: LogSums) -> float:
    """The gap between two parallel lines of log cost against log calls, each fitted to one side."""
    if not a.tasks or not b.tasks:
        return math.nan
    spread = sum(side.calls_squared - side.calls**2 / side.tasks for side in (a, b))
    together = sum(side.calls_times_cost - side.calls * side.cost / side.tasks for side in (a, b))
    longer, dearer = b.calls / b.tasks - a.calls / a.tasks, _log_ratio_of_typical(a, b)
    if spread < _NO_SPREAD:  # each side has one length, so there is no slope to fit
        return dearer if abs(longer) < _NO_SPREAD else math.nan
    return dearer - longer * together / spread


def _unseen_variance(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    """A small side often lacks the rare long tasks that a large one has, and so seems steadier than it is.

    Its spread is then taken as halfway to the large side's. Between sides of one size, the errors cancel.
    """
    sides: list[tuple[float, float]] = []
    for side in zip(*pairs, strict=True):
        whole = _total(side)
        if not all(whole):
            return 0
        spread = whole.tasks * sum((one.amount / whole.amount - one.per / whole.per) ** 2 for one in side)
        sides.append((whole.tasks, spread))
    if not sides:
        return 0
    (few, small_spread), (many, large_spread) = sorted(sides)
    return max(0, large_spread - small_spread) / 2 * (1 / few - 1 / many)


def _jackknife(
    pairs: Sequence[tuple[Sums, Sums]],
    figure: Callable[[Sums, Sums], float],
    factor: float = _FOR_SKEWED,
    unseen: float = 0,
) -> tuple[float, float]:
    """The figure, and how far its 95% interval reaches each way: by how it moves as each pair is left out.

    `unseen` is added to the variance.
    """
    if not pairs:
        return math.nan, math.nan
    a, b = (_total(side) for side in zip(*pairs, strict=True))
    others = [figure(_less(a, left_a), _less(b, left_b)) for left_a, left_b in pairs]
    if not all(map(math.isfinite, others)):
        return figure(a, b), math.nan
    mean = math.fsum(others) / len(others)
    squares = [(other - mean) ** 2 for other in others]
    total, fourth_powers = sum(squares), sum(square**2 for square in squares)
    if not fourth_powers:
        return figure(a, b), 0
    # Satterthwaite's degrees of freedom: few, when a few pairs make most of the variance.
    # One outlier would leave a large sample hardly any, so the smaller side's size sets a floor.
    freedom = max(factor * total**2 / fourth_powers, min(a.tasks, b.tasks) / 3)
    freedom = min(freedom, len(pairs) - 1)
    return figure(a, b), _student_975(freedom) * math.sqrt(total * (len(pairs) - 1) / len(pairs) + unseen)


def _total(side: Sequence[Sums]) -> Sums:
    return type(side[0])(*map(math.fsum, zip(*side, strict=True)))


def _less(whole: Sums, part: Sums) -> Sums:
    return type(whole)(*(all_of - some for all_of, some in zip(whole, part, strict=True)))


def _student_975(freedom: float) -> float:
    """The 97.5th percentile of Student's t, by the Cornish-Fisher series."""
    return sum(
        term / freedom**power for power, term in enumerate((1.95996, 2.37227, 2.82250, 2.55585, 1.58953))
    )


def _has_enough(pairs: Sequence[tuple[Sums, Sums]]) -> bool:
    return min(sum(pair[side].tasks for pair in pairs) for side in (0, 1)) >= MIN_TASKS


def _judge(pairs: Sequence[tuple[Sums, Sums]], *figures: float) -> Change:
    value, low, high = (round(figure, 4) + 0.0 if math.isfinite(figure) else None for figure in figures)
    if not _has_enough(pairs):
        return Change(value, None, None, "too_few_tasks")
    if low is not None and low > 0:
        return Change(value, low, high, "higher")
    return Change(value, low, high, "lower" if high is not None and high < 0 else "no_clear_difference")
