"""How tall each part of a model call's input is drawn: in tokens, or in billionths of a dollar."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from toolscope.analysis.cost.charges import NANO, Charges
from toolscope.analysis.cost.rates import Tokens
from toolscope.analysis.tokens.carried import Ledger
from toolscope.analysis.tokens.results import Context
from toolscope.analysis.tokens.split import Parts


class Column(NamedTuple):
    parts: Parts | None  # None when the call's usage or price is unknown
    new_weight: float  # the height of one token of a result that is sent for the first time
    weight: float  # and of one that was sent before


def token_columns(ledger: Ledger) -> Iterator[Column]:
    return map(Column, ledger.split.parts, ledger.weights, ledger.weights)


def cost_columns(context: Context, ledger: Ledger, charges: Charges) -> Iterator[Column]:
    """Each is as tall as the call's input cost. Results cost what the report charges them."""
    calls = len(context.model_calls)
    new, change = [0.0] * (calls + 1), [0.0] * (calls + 1)
    for stay in context.stays:
        if stay.start < (end := min(stay.end, calls)):
            tokens = ledger.tokens(stay)
            new[stay.start] += tokens
            change[stay.start] += tokens
            change[end] -= tokens
    for turn, (parts, rates, held) in enumerate(
        zip(charges.parts, charges.rates, accumulate(change), strict=False)
    ):
        if parts is None or rates is None:
            yield Column(None, 0, 0)
            continue
        total, (new_weight, weight) = round(charges.of_call(turn).cost or 0), charges.token_costs(turn)
        results = min(total, max(0, round(new[turn] * new_weight + (held - new[turn]) * weight)))
        # A cache holds a prefix, so the opening prompt and the definitions are the first to be read from it.
        usage, prompt = Tokens.of(context.model_calls[turn]), parts.opening + parts.definitions
        read_rate, uncached = NANO * rates.cost(Tokens(cache_read=1)), usage.fresh + usage.cache_write
        uncached_rate = (total - usage.cache_read * read_rate) / uncached if uncached else 0
        read, rest = min(prompt, usage.cache_read), total - results
        if parts.turns + parts.unexplained:
            prompt_cost = min(rest, max(0, round(read * read_rate + (prompt - read) * uncached_rate)))
        else:
            prompt_cost = rest
        opening, definitions = _divide(prompt_cost, parts.opening, parts.definitions)
        turns, unexplained = _divide(rest - prompt_cost, parts.turns, parts.unexplained)
        yield Column(Parts(opening, definitions, turns, results, unexplained), new_weight, weight)


def _divide(cost: int, first: int, second: int) -> tuple[int, int]:
    share = round(cost * second / (first + second)) if second else 0
    return cost - share, share
