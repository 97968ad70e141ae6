"""What input cost. Each send is priced at the model, size and cache use of the call that made it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from toolscope.analysis.cost.cache import find_misses
from toolscope.analysis.cost.rates import Rates
from toolscope.analysis.tokens.carried import Ledger, Parts, running
from toolscope.analysis.tokens.results import Context, Stay
from toolscope.records import ModelCall

Pricing = Callable[[ModelCall], Rates | None]
# Rates are dollars for a million tokens, and costs are billionths of a dollar.
NANO_PER_RATE = 1000


class Charge(NamedTuple):
    """Some of one model's input. What is neither read from the cache nor written to it is fresh."""

    model: str
    billed: float
    cache_read: float
    cache_write: float
    missed: float
    cost: float | None


class Usage(NamedTuple):
    """A call's input by kind, held within its total whatever the source says."""

    fresh: int
    cache_read: int
    cache_write: int
    cache_write_1h: int  # a part of `cache_write`

    @classmethod
    def of(cls, call: ModelCall) -> Usage:
        total = call.input_tokens or 0
        read = min(total, call.cache_read_tokens or 0)
        written = min(total - read, call.cache_write_tokens or 0)
        return cls(total - read - written, read, written, min(written, call.cache_write_1h_tokens or 0))

    def write_rate(self, rates: Rates) -> float:
        for_an_hour = self.cache_write_1h / self.cache_write if self.cache_write else 0
        return rates.cache_write + for_an_hour * (rates.cache_write_1h - rates.cache_write)


def unpriced(call: ModelCall) -> None:
    """The pricing for an analysis that needs no money, and should not load the price data."""


def billed_passes(call: ModelCall) -> Iterator[ModelCall]:
    """The work billed beside a call, each pass as a call of its own, so that it has its own model's rates."""
    for it in call.passes:
        yield replace(
            call,
            model=it.model or call.model,
            input_tokens=it.input_tokens or 0,
            cache_read_tokens=it.cache_read_tokens,
            cache_write_tokens=it.cache_write_tokens,
            cache_write_1h_tokens=it.cache_write_1h_tokens,
            output_tokens=it.output_tokens,
            passes=(),
        )


def charge(
    call: ModelCall, rates: Rates | None, billed: float, read: float, written: float, missed: float = 0
) -> Charge:
    cost = None
    if rates is not None:
        writing = written * Usage.of(call).write_rate(rates) if written else 0
        cost = NANO_PER_RATE * ((billed - read - written) * rates.fresh + read * rates.cache_read + writing)
    return Charge(call.model, billed, read, written, missed, cost)


class Charges:
    """One context's money. Running sums for each model price any result in constant time."""

    def __init__(self, context: Context, ledger: Ledger, pricing: Pricing) -> None:
        self._calls, self._ledger, self.pricing = context.model_calls, ledger, pricing
        self.parts: list[Parts | None] = ledger.parts()
        self.rates = [None if call.input_tokens is None else pricing(call) for call in self._calls]
        self.misses = find_misses(context)
        # What one token of a result cost in each call: on its first send, and on a later one.
        self._first: list[Charge] = []
        later: list[Charge] = []
        for at, (new, old) in enumerate(self._read_shares()):
            self._first.append(self._per_token(at, new, missed=False))
            later.append(self._per_token(at, old, missed=at in self.misses))
        self._repeated = later
        self._later = {model: _sums(later, model) for model in {it.model: None for it in later if it.billed}}

    def of_stay(self, stay: Stay) -> Iterator[Charge]:
        """One charge for each model that was sent the result."""
        tokens, end = self._ledger.tokens(stay), min(stay.end, len(self._calls))
        if stay.start >= end or not tokens:
            return
        first, start = self._first[stay.start], stay.start + 1
        for model, sums in self._later.items():
            billed, read, written, missed, cost, priced = [it[end] - it[start] for it in sums]
            if model == first.model and first.billed:
                billed, read, written = billed + first.billed, read + first[2], written + first[3]
                cost, priced = cost + (first.cost or 0), priced + (first.cost is not None)
            if billed > 0:
                known = tokens * cost if priced else None
                yield Charge(model, tokens * billed, tokens * read, tokens * written, tokens * missed, known)

    def token_costs(self, at: int) -> tuple[float, float]:
        """What one token of a result cost in this call: if it was new, and if it had been sent before."""
        return self._first[at].cost or 0, self._repeated[at].cost or 0

    def of_call(self, at: int) -> Charge:
        call, usage = self._calls[at], Usage.of(self._calls[at])
        missed = self.misses[at].tokens if at in self.misses else 0
        return charge(
            call, self.rates[at], call.input_tokens or 0, usage.cache_read, usage.cache_write, missed
        )

    def of_miss(self, at: int) -> Charge:
        """What a miss cost over a read. Its tokens come first in the request, so they are the first written."""
        call, missed = self._calls[at], self.misses[at].tokens
        return charge(call, self.rates[at], 0, -missed, min(missed, Usage.of(call).cache_write))

    def of_not_caching(self, at: int, readable: int) -> Charge:
        """What a call cost over one that reads this much from a cache and writes the rest."""
        call = self._calls[at]
        return charge(call, self.rates[at], 0, -readable, readable - (call.input_tokens or 0))

    def _per_token(self, at: int, read: float, *, missed: bool) -> Charge:
        call = self._calls[at]
        weight = 0 if call.input_tokens is None else self._ledger.weights[at]
        usage = Usage.of(call)
        written = (
            (1 - read) * usage.cache_write / (usage.fresh + usage.cache_write) if usage.cache_write else 0
        )
        return charge(
            call, self.rates[at], weight, weight * read, weight * written, weight * (1 - read) * missed
        )

    def _read_shares(self) -> Iterator[tuple[float, float]]:
        """The shares of each call's new and old results that came from the cache.

        A cache holds a prefix, so reads cover the opening prompt, then the old input, then the new.
        """
        previous = 0
        for call, parts in zip(self._calls, self.parts, strict=True):
            if parts is None or not call.cache_read_tokens:
                yield 0, 0
            else:
                total, opening = call.input_tokens or 0, parts.opening + parts.definitions
                old = min(total, max(previous, opening))
                old_read = _share(call.cache_read_tokens - opening, old - opening)
                yield _share(call.cache_read_tokens - old, total - old) if total > old else old_read, old_read
            previous = call.input_tokens or previous


def _share(part: int, total: int) -> float:
    return min(1.0, max(0.0, part / total)) if total > 0 else 0.0


def _sums(charges: Sequence[Charge], model: str) -> list[list[float]]:
    """Running sums of one model's billed, read, written and missed tokens, its cost, and its priced calls."""
    nothing = (0.0,) * 6
    terms = [
        (*it[1:5], it.cost or 0, it.cost is not None) if it.model == model else nothing for it in charges
    ]
    return [running(column) for column in zip(*terms, strict=True)]
