"""Splits each model call's input among the results that it held, and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from toolscope.analysis.tokens.results import Context, Stay
from toolscope.analysis.tokens.split import Split


class Carried(Struct, frozen=True, gc=False):
    """A result's tokens, summed over a run of model calls that held it."""

    tokens: float
    in_loops: float  # in the calls that a loop or a stall wasted


def whole(tokens: float) -> int:
    """Round down, so that parts never exceed their sum, but not for a float's error."""
    return int(tokens + 1e-3)


class Ledger:
    """One context's accounts. Running sums give any result's carried tokens in constant time."""

    def __init__(self, context: Context, wasted: Collection[int], scale: float) -> None:
        self._context, self._scale = context, scale
        calls = context.model_calls
        change = [0.0] * (len(calls) + 1)
        for stay in context.stays:
            tokens = self.tokens(stay)
            change[stay.start] += tokens
            change[min(stay.end, len(calls))] -= tokens
        self._held = [max(0.0, round(tokens, 6)) for tokens in accumulate(change)]
        # A request that failed is not billed, so it carries nothing.
        served = [float(call.input_tokens is not None or call.usage_gap != "error") for call in calls]
        self._served = running(served)
        # What is charged to results never exceeds the provider's count.
        self.weights = [
            min(1.0, call.input_tokens / held) if held and call.input_tokens is not None else weight
            for call, held, weight in zip(calls, self._held, served, strict=False)
        ]
        self._carried = running(self.weights)
        self._in_loops = running(
            weight * (turn in wasted and call.input_tokens is not None)
            for turn, (weight, call) in enumerate(zip(self.weights, calls, strict=True))
        )

    @cached_property
    def split(self) -> Split:
        """The rest of each call's input, by part."""
        return Split(self._context, self._held, self._scale)

    def tokens(self, stay: Stay) -> float:
        """A stay's size as the provider counts it."""
        from_usage = stay.result.basis == "usage" or stay.result.sent_tokens is not None
        return (stay.tokens or 0) * (1.0 if from_usage else stay.result.scale)

    def sends(self, stay: Stay) -> int:
        return round(self._served[min(stay.end, len(self.weights))] - self._served[stay.start])

    def carried(self, stay: Stay) -> Carried:
        tokens, start, end = self.tokens(stay), stay.start, min(stay.end, len(self.weights))
        return Carried(
            tokens * (self._carried[end] - self._carried[start]),
            tokens * (self._in_loops[end] - self._in_loops[start]),
        )


def running(values: Iterable[float]) -> list[float]:
    return [0.0, *accumulate(values)]
