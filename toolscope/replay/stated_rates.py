"""Works out the rates behind the costs that a log states, which may not be the listed ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import isclose

from toolscope.records import ModelCall

_TOLERANCE = 0.01


def stated_rates(calls: Iterable[ModelCall]) -> dict[str, float] | None:
    """A `[prices]` entry that gives every stated cost of one model's calls. None if no entry does."""
    stated = [
        (_tokens(call), call.stated_usd * 1e6) for call in calls if call.stated_usd and call.input_tokens
    ]
    kinds = [kind for kind in _tokens(ModelCall(id="", task_id="")) if any(it[kind] for it, _ in stated)]
    rows = [([tokens[kind] for kind in kinds], cost) for tokens, cost in stated]
    # With few calls, some rates would fit whatever the costs were.
    if not {"input", "output"} <= {*kinds} or len(rows) < 2 * len(kinds):
        return None
    if (fitted := _least_squares(rows)) is None:
        return None
    rates = [float(f"{rate:.4g}") for rate in fitted]
    fits = all(isclose(_dot(rates, tokens), cost, rel_tol=_TOLERANCE) for tokens, cost in rows)
    return dict(zip(kinds, rates, strict=True)) if fits and min(rates) >= 0 else None


def _tokens(call: ModelCall) -> dict[str, int]:
    read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
    fresh = (call.input_tokens or 0) - read - written
    return {"input": fresh, "cache_read": read, "cache_write": written, "output": call.output_tokens or 0}


def _dot(left: Iterable[float], right: Iterable[float]) -> float:
    return sum(one * other for one, other in zip(left, right, strict=True))


def _least_squares(rows: Sequence[tuple[list[int], float]]) -> list[float] | None:
    """Solves the normal equations by elimination. None when the calls cannot tell two rates apart."""
    columns = list(zip(*((*tokens, cost) for tokens, cost in rows), strict=True))
    equations = [[Fraction(_dot(one, other)) for other in columns] for one in columns[:-1]]
    for at in range(len(equations)):
        if not equations[at][at]:
            return None
        pivot = [term / equations[at][at] for term in equations[at]]
        equations = [[term - row[at] * by for term, by in zip(row, pivot, strict=True)] for row in equations]
        equations[at] = pivot
    return [float(row[-1]) for row in equations]
