"""Whether two variants differ by more than chance: a bootstrap over tasks, paired where their ids match."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

Verdict = Literal["lower", "higher", "no_clear_difference", "too_few_tasks", "missing_usage"]

RESAMPLES = 2000
# Fewer decided tasks say nothing of their spread.
MIN_TASKS = 5


class Tally(NamedTuple):
    """The decided tasks that share a task id, or a group of ids, in one variant."""

    input_tokens: int = 0
    resolved: int = 0
    decided: int = 0


class Change(NamedTuple):
    """From A to B. `low` and `high` bound the 95% interval; one that is None is open or unknown."""

    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict


def compare(pairs: Sequence[tuple[Tally, Tally]]) -> tuple[Change, Change]:
    """The relative change in input tokens per resolved task, and the absolute change in resolve rate."""
    flat = [(*a, *b) for a, b in pairs]
    observed = _changes(flat)
    if min(sum(pair[side].decided for pair in pairs) for side in (0, 1)) < MIN_TASKS:
        tokens, rate = (Change(_finite(value), None, None, "too_few_tasks") for value in observed)
        return tokens, rate
    generator = random.Random(0)
    resampled = [_changes(generator.choices(flat, k=len(flat))) for _ in range(RESAMPLES)]
    tokens, rate = (_interval(observed[at], [sample[at] for sample in resampled]) for at in (0, 1))
    return tokens, rate


def _changes(flat: Sequence[tuple[int, ...]]) -> tuple[float, float]:
    if not flat:
        return math.nan, math.nan
    a_tokens, a_resolved, a_decided, b_tokens, b_resolved, b_decided = map(sum, zip(*flat, strict=True))
    if not a_decided or not b_decided:
        return math.nan, math.nan
    # With nothing resolved, a resolved task costs without limit.
    a, b = (tokens / n if n else math.inf for tokens, n in ((a_tokens, a_resolved), (b_tokens, b_resolved)))
    return b / a - 1 if a_tokens and b_tokens else math.nan, b_resolved / b_decided - a_resolved / a_decided


def _interval(value: float, samples: list[float]) -> Change:
    # A resample that gives no figure counts against a clear verdict, at either end.
    tail = len(samples) // 40
    low = sorted(-math.inf if math.isnan(sample) else sample for sample in samples)[tail]
    high = sorted(math.inf if math.isnan(sample) else sample for sample in samples)[-1 - tail]
    verdict: Verdict = "higher" if low > 0 else "lower" if high < 0 else "no_clear_difference"
    return Change(_finite(value), _finite(low), _finite(high), verdict)


def _finite(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None
