"""How tall each part of a model call's input is drawn: in tokens, or in billionths of a dollar."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from toolscope.analysis.cost.charges import Charges
from toolscope.analysis.tokens.carried import Ledger
from toolscope.analysis.tokens.results import Context
from toolscope.analysis.tokens.split import Stretch

# From the bottom. Results lie on the parts that hardly change, so that their bands stay level.
STACKED = (
    *("unlogged", "system", "definitions", "instructions", "listings", "summaries", "results"),
    *("arguments", "thinking", "replies", "injected", "user", "unexplained"),
)
_OPENING, _TURN, _RESULT = "opening", "turn", "result"


class InputColumn(NamedTuple):
    heights: Mapping[str, int] | None  # by part; None when the call's usage or price is unknown
    new_weight: float  # the height of one token of a result that is sent for the first time
    weight: float  # and of one that was sent before


class _Held(NamedTuple):
    """The tokens of one part in one model call. Each `place` has its own price for a token."""

    part: str
    place: str
    new: float
    old: float


def token_columns(context: Context, ledger: Ledger) -> Iterator[InputColumn]:
    """Each is as tall as the provider's count."""
    split = ledger.split
    for turn, (sums, held) in enumerate(zip(split.parts, _held(context, ledger), strict=True)):
        weight = ledger.weights[turn]
        if sums is None:
            yield InputColumn(None, weight, weight)
            continue
        opening, turns = split.opening_weights[turn], split.turn_weights[turn]
        heights = _heights(held, {_OPENING: (opening, opening), _TURN: (turns, turns), _RESULT: (0, 0)})
        heights.update(results=sums.results, unexplained=sums.unexplained)
        yield InputColumn(_whole_numbers(heights, sum(sums)), weight, weight)


def cost_columns(context: Context, ledger: Ledger, charges: Charges) -> Iterator[InputColumn]:
    """Each is as tall as the call's input cost, and each part costs what the report charges it."""

    def one_token(turn: int, *, opening: bool = False, new: bool = False) -> float:
        token = Stretch("", "", 1, turn, turn + 1, opening=opening, new=new)
        return sum(charge.cost or 0 for charge in charges.of_stretch(token))

    for turn, held in enumerate(_held(context, ledger)):
        if charges.rates[turn] is None:
            yield InputColumn(None, 0, 0)
            continue
        opening, of_result = one_token(turn, opening=True), charges.token_costs(turn)
        of_turn = one_token(turn, new=True), one_token(turn)
        heights = _heights(held, {_OPENING: (opening, opening), _TURN: of_turn, _RESULT: of_result})
        heights["unexplained"] = charges.of_unexplained(turn).cost or 0
        yield InputColumn(_whole_numbers(heights, round(charges.of_call(turn).cost or 0)), *of_result)


def _held(context: Context, ledger: Ledger) -> list[list[_Held]]:
    calls = len(context.model_calls)
    changes: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * (calls + 1))
    new: dict[tuple[str, str, int], float] = defaultdict(float)
    results = [Stretch("results", "", ledger.tokens(stay), stay.start, stay.end) for stay in context.stays]
    for stretch in (*results, *ledger.split.stretches):
        if stretch.start < (end := min(stretch.end, calls)):
            place = _RESULT if stretch.part == "results" else _OPENING if stretch.opening else _TURN
            changes[stretch.part, place][stretch.start] += stretch.tokens
            changes[stretch.part, place][end] -= stretch.tokens
            new[stretch.part, place, stretch.start] += stretch.tokens if stretch.new else 0
    held: list[list[_Held]] = [[] for _ in range(calls)]
    for (part, place), change in changes.items():
        for turn, tokens in enumerate(accumulate(change[:calls])):
            arrived = new.get((part, place, turn), 0)
            held[turn].append(_Held(part, place, arrived, max(0, tokens - arrived)))
    return held


def _heights(held: list[_Held], weights: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    heights: dict[str, float] = defaultdict(float)
    for part, place, new, old in held:
        new_weight, weight = weights[place]
        heights[part] += new * new_weight + old * weight
    return heights


def _whole_numbers(heights: Mapping[str, float], total: int) -> dict[str, int]:
    """Rounded to sum to `total`. The topmost part takes up the error, so that those below it stay level."""
    whole = {"results": min(total, round(heights["results"]))}
    others = [part for part in STACKED if part != "results" and heights.get(part, 0) > 1e-6]
    for part in others:
        whole[part] = min(total - sum(whole.values()), round(heights[part]))
    whole[others[-1] if others else "results"] += total - sum(whole.values())
    return whole
