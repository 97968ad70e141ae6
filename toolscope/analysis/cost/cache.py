"""Cache misses: input that a context's previous call left in the provider's cache, and that was paid for again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from toolscope.analysis.cost.terms import HOUR_NS, cache_terms
from toolscope.analysis.tokens.results import Context
from toolscope.records import ModelCall, RequestDigests

Cause = Literal[
    "idle",
    "model_changed",
    "compaction",
    "definitions_changed",
    "opening_changed",
    "history_edited",
    "unknown",
]

# Stands beside the causes, for contexts that cache nothing at all.
NOT_CACHING = "not_caching"

# Providers that cache by themselves do so in blocks of up to this size, so a smaller shortfall is no miss.
_LEAST_MISS_TOKENS = 1024
_SEEN_IN_REQUEST = ("definitions_changed", "opening_changed", "history_edited")
_UNSEEN = RequestDigests()


class Miss(NamedTuple):
    tokens: int
    cause: Cause


def states_cache(call: ModelCall) -> bool:
    """Whether the source says how much of this call's input was cached, even if that is nothing."""
    stated = call.cache_read_tokens is not None or bool(call.cache_write_tokens)
    return stated and call.input_tokens is not None


def uses_cache(context: Context) -> bool:
    return any(call.cache_read_tokens or call.cache_write_tokens for call in context.model_calls)


def find_misses(context: Context) -> dict[int, Miss]:
    """The misses of one context, by the index of the model call."""
    calls = context.model_calls
    reports_writes, cached = any(call.cache_write_tokens for call in calls), uses_cache(context)
    cleared_at = {stay.end for stay in context.stays}
    misses: dict[int, Miss] = {}
    previous: ModelCall | None = None
    for_an_hour = False
    for turn, call in enumerate(calls):
        if call.inferred:
            continue  # how its input divides is a guess
        if not states_cache(call):
            # A failed request changes nothing. Any other call may have, so the next one cannot be judged.
            previous = previous if call.usage_gap == "error" else None
            continue
        if previous is not None:
            left = min(_left_in_cache(previous, reports_writes, cached), call.input_tokens or 0)
            missed = left - (call.cache_read_tokens or 0)
            if missed >= _LEAST_MISS_TOKENS:
                lifetime = HOUR_NS if for_an_hour else cache_terms(call.model).lifetime_ns
                cause = _cause(previous, call, lifetime, turn in context.compactions, turn in cleared_at)
                if cause == "compaction":
                    missed = min(missed, _opening_missed(calls, call))
                # A context that never shows a cache may have none. Only a visible change explains that.
                if missed >= _LEAST_MISS_TOKENS and (cached or cause in _SEEN_IN_REQUEST):
                    misses[turn] = Miss(missed, cause)
        if call.cache_write_tokens:
            for_an_hour = bool(call.cache_write_1h_tokens)
        previous = call
    return misses


def find_uncached(context: Context) -> dict[int, int]:
    """In a context that is stated to cache nothing: the tokens that each call could have read from a cache."""
    calls = context.model_calls
    if uses_cache(context):
        return {}
    readable: dict[int, int] = {}
    for turn, call in enumerate(calls):
        if not states_cache(call):
            continue
        before, terms = calls[turn - 1], cache_terms(call.model)
        warm = (
            turn and before.model == call.model and call.started_at - before.started_at <= terms.lifetime_ns
        )
        prefix = min(before.input_tokens or 0, call.input_tokens or 0)
        readable[turn] = (
            prefix if warm and prefix >= terms.least_tokens and turn not in context.compactions else 0
        )
    return readable if any(readable.values()) else {}


def _opening_missed(calls: Sequence[ModelCall], call: ModelCall) -> int:
    """A summary is new text, so all that a compaction can pay for again is the opening prompt.

    The first call's input also has the user's first message, which the summary replaces. A call that read
    most of that input has therefore lost nothing.
    """
    opening = next(first.input_tokens for first in calls if first.input_tokens)
    read = call.cache_read_tokens or 0
    return opening - read if read < opening / 2 else 0


def _left_in_cache(call: ModelCall, reports_writes: bool, cached: bool) -> int:
    terms = cache_terms(call.model)
    if reports_writes or (not cached and terms.on_request):
        return (call.cache_read_tokens or 0) + (call.cache_write_tokens or 0)
    if call.cache_write_tokens is not None and terms.on_request:
        return call.cache_read_tokens or 0
    sent = call.input_tokens or 0
    return sent if sent >= terms.least_tokens else 0


def _cause(previous: ModelCall, call: ModelCall, lifetime: int, compacted: bool, cleared: bool) -> Cause:
    before, now = previous.request or _UNSEEN, call.request or _UNSEEN
    if call.model and previous.model and call.model != previous.model:
        return "model_changed"
    # Masking lowers the input too, but leaves each result's place in the request.
    masked = bool(call.held and previous.held and len(call.held) >= len(previous.held))
    if call.compaction != "none" or (compacted and not masked and not call.cleared_results):
        return "compaction"
    if previous.started_at and call.started_at - previous.started_at > lifetime:
        return "idle"
    if _differ(before.definitions, now.definitions) or _differ(previous.definitions, call.definitions):
        return "definitions_changed"
    if _differ(before.opening, now.opening):
        return "opening_changed"
    if _differ(before.messages, now.earlier) or cleared or compacted:
        return "history_edited"
    return "unknown"


def _differ(before: object, now: object) -> bool:
    return bool(before and now and before != now)
