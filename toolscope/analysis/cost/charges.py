"""What input cost. Each send is priced at the model, size and cache use of the call that made it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from toolscope.analysis.cost.cache import find_misses
from toolscope.analysis.cost.rates import Rates, Tokens
from toolscope.analysis.tokens.carried import Ledger
from toolscope.analysis.tokens.results import Context, Stay
from toolscope.analysis.tokens.split import Parts, Stretch
from toolscope.records import ModelCall

Pricing = Callable[[ModelCall], Rates | None]
# Stored costs are billionths of a dollar.
NANO = 10**9


class Charge(Struct, frozen=True, gc=False):
    """Some of one model's input. What is neither read from the cache nor written to it is fresh."""

    model: str
    billed: float
    cache_read: float
    cache_write: float
    cache_write_1h: float  # a part of `cache_write`
    missed: float
    cost: float | None

    def __add__(self, other: Charge) -> Charge:
        return Charge(
            self.model,
            self.billed + other.billed,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.cache_write_1h + other.cache_write_1h,
            self.missed + other.missed,
            self.cost if other.cost is None else (self.cost or 0) + other.cost,
        )


_NOTHING = Charge("", 0, 0, 0, 0, 0, None)


def unpriced(call: ModelCall) -> None:
    """The pricing for an analysis that needs no money, and should not load the price data."""


def billed_passes(call: ModelCall) -> Iterator[ModelCall]:
    """The work billed beside a call, each pass as a call of its own, so that it has its own model's rates."""
    for billed in call.passes:
        yield replace(
            call,
            model=billed.model or call.model,
            input_tokens=billed.input_tokens or 0,
            cache_read_tokens=billed.cache_read_tokens,
            cache_write_tokens=billed.cache_write_tokens,
            cache_write_1h_tokens=billed.cache_write_1h_tokens,
            output_tokens=billed.output_tokens,
            web_searches=0,
            passes=(),
        )


def charge(
    call: ModelCall, rates: Rates | None, billed: float, read: float, written: float, missed: float = 0
) -> Charge:
    """What is written lasts an hour in the same proportion as in the whole call."""
    for_an_hour = 0.0
    if call.cache_write_1h_tokens and call.cache_write_tokens:
        for_an_hour = written * min(1, call.cache_write_1h_tokens / call.cache_write_tokens)
    cost = NANO * rates.cost(Tokens(billed - read - written, read, written, for_an_hour)) if rates else None
    return Charge(call.model, billed, read, written, for_an_hour, missed, cost)


def whole_input(call: ModelCall, rates: Rates | None, missed: float = 0) -> Charge:
    tokens = Tokens.of(call)
    return charge(call, rates, call.input_tokens or 0, tokens.cache_read, tokens.cache_write, missed)


class TokenPrices:
    """What one token cost in each of a context's model calls: on its first send, and on a later one.

    Each model has running sums over its own calls, so any run of calls is priced without going through it.
    """

    def __init__(self, first: list[Charge], later: list[Charge]) -> None:
        self.first, self.later = first, later
        # For each model: its turns, and before each of them the sum of its charges and how many had a price.
        self._models: dict[str, tuple[list[int], list[Charge], list[int]]] = {}
        for turn, sent in enumerate(later):
            if sent.billed:
                if sent.model not in self._models:
                    self._models[sent.model] = ([], [_NOTHING], [0])
                turns, sums, priced = self._models[sent.model]
                turns.append(turn)
                sums.append(sums[-1] + sent)
                priced.append(priced[-1] + (sent.cost is not None))

    def of(self, tokens: float, start: int, end: int, *, new: bool = True) -> list[Charge]:
        """One charge for each model that was sent these tokens in the calls from `start` up to `end`."""
        if start >= end or start >= len(self.first) or not tokens:
            return []
        opener, charges = self.first[start] if new else self.later[start], []
        for model, (turns, sums, priced) in self._models.items():
            low, high = bisect_left(turns, start + 1), bisect_left(turns, end)
            first = opener if model == opener.model and opener.billed else _NOTHING
            if low < high or first.billed:
                after, before = sums[high], sums[low]
                cost = (after.cost or 0) - (before.cost or 0) + (first.cost or 0)
                charges.append(
                    Charge(
                        model,
                        tokens * (after.billed - before.billed + first.billed),
                        tokens * (after.cache_read - before.cache_read + first.cache_read),
                        tokens * (after.cache_write - before.cache_write + first.cache_write),
                        tokens * (after.cache_write_1h - before.cache_write_1h + first.cache_write_1h),
                        tokens * (after.missed - before.missed + first.missed),
                        tokens * cost if priced[low] < priced[high] or first.cost is not None else None,
                    )
                )
        return charges


class _ReadShares(Struct, frozen=True, gc=False):
    """The shares of a call's opening, of its old input and of its new input that came from the cache."""

    opening: float = 0
    old: float = 0
    new: float = 0


class Charges:
    """One context's money."""

    def __init__(self, context: Context, ledger: Ledger, pricing: Pricing) -> None:
        self._calls, self._ledger, self.pricing = context.model_calls, ledger, pricing
        self.parts: list[Parts | None] = ledger.split.parts
        self.rates = [None if call.input_tokens is None else pricing(call) for call in self._calls]
        self.tokens = list(map(Tokens.of, self._calls))
        self.misses = find_misses(context)
        self._shares = list(self._read_shares())
        self._results = self._prices(ledger.weights)
        same_weights = ledger.split.turn_weights == ledger.weights
        self._turns = self._results if same_weights else self._prices(ledger.split.turn_weights)
        opening = [
            self._charge(turn, weight, self._shares[turn].opening, missed=turn in self.misses)
            for turn, weight in enumerate(ledger.split.opening_weights)
        ]
        self._opening = TokenPrices(opening, opening)

    def of_stay(self, stay: Stay) -> list[Charge]:
        """One charge for each model that was sent the result."""
        return self._results.of(self._ledger.tokens(stay), stay.start, stay.end)

    def of_stretch(self, stretch: Stretch) -> list[Charge]:
        prices = self._opening if stretch.opening else self._turns
        return prices.of(stretch.tokens, stretch.start, stretch.end, new=stretch.new)

    def of_unexplained(self, turn: int) -> Charge:
        """What it has gained since the previous call is new, and the rest was sent before."""
        now, before = self.parts[turn], self.parts[turn - 1] if turn else None
        tokens = now.unexplained if now else 0
        old_share = _share(before.unexplained if before else 0, tokens)
        read = old_share * self._shares[turn].old + (1 - old_share) * self._shares[turn].new
        return self._charge(turn, tokens, read, missed=turn in self.misses)

    def token_costs(self, turn: int) -> tuple[float, float]:
        """What one token of a result cost in this call: if it was new, and if it had been sent before."""
        return self._results.first[turn].cost or 0, self._results.later[turn].cost or 0

    def of_call(self, turn: int) -> Charge:
        missed = self.misses[turn].tokens if turn in self.misses else 0
        return whole_input(self._calls[turn], self.rates[turn], missed)

    def of_miss(self, turn: int) -> Charge:
        """What a miss cost over a read. Its tokens come first in the request, so they are the first written."""
        call, missed = self._calls[turn], self.misses[turn].tokens
        return charge(call, self.rates[turn], 0, -missed, min(missed, self.tokens[turn].cache_write))

    def of_not_caching(self, turn: int, readable: int) -> Charge:
        """What a call cost over one that reads this much from a cache and writes the rest."""
        call = self._calls[turn]
        return charge(call, self.rates[turn], 0, -readable, readable - (call.input_tokens or 0))

    def _prices(self, weights: list[float]) -> TokenPrices:
        first, later = [], []
        for turn, (weight, shares) in enumerate(zip(weights, self._shares, strict=True)):
            first.append(self._charge(turn, weight, shares.new, missed=False))
            later.append(self._charge(turn, weight, shares.old, missed=turn in self.misses))
        return TokenPrices(first, later)

    def _charge(self, turn: int, billed: float, read_share: float, *, missed: bool) -> Charge:
        call = self._calls[turn]
        billed = 0 if call.input_tokens is None else billed
        uncached, written, tokens = billed * (1 - read_share), 0.0, self.tokens[turn]
        if tokens.cache_write:
            written = uncached * tokens.cache_write / (tokens.fresh + tokens.cache_write)
        return charge(call, self.rates[turn], billed, billed * read_share, written, uncached * missed)

    def _read_shares(self) -> Iterator[_ReadShares]:
        """A cache holds a prefix, so reads cover the opening prompt, then the old input, then the new."""
        previous = 0
        for call, parts in zip(self._calls, self.parts, strict=True):
            if parts is None or not (read := call.cache_read_tokens):
                yield _ReadShares()
            else:
                total, opening = call.input_tokens or 0, parts.opening + parts.definitions
                old = min(total, max(previous, opening))
                old_read = _share(read - opening, old - opening)
                new_read = _share(read - old, total - old) if total > old else old_read
                yield _ReadShares(_share(read, opening), old_read, new_read)
            previous = call.input_tokens or previous


def _share(part: float, total: float) -> float:
    if total <= 0 or part <= 0:
        return 0.0
    return part / total if part < total else 1.0
