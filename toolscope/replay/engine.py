"""Replays a policy over a timeline: each call's input, and how much of it a prefix cache would have served."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from toolscope.analysis.cost.cache import NOT_CACHING, states_cache
from toolscope.analysis.cost.rates import Tokens, rates_for
from toolscope.analysis.cost.terms import HOUR_NS
from toolscope.replay.history import History
from toolscope.replay.opening import LeftOut, ShorterOpening
from toolscope.replay.policy import Policy
from toolscope.replay.shrink import ASKING_TOKENS, shrinks_results
from toolscope.replay.timeline import ModelStep, Timeline, is_wholly_cached

_NOTHING = LeftOut()


class BilledCall(NamedTuple):
    """One call as the provider would have billed it. Dollars are None when its model has no price."""

    step: ModelStep
    input: float
    read: float
    usd: float | None  # with the output, for a call that the policy adds
    edited: bool = False  # the policy masked or compacted just before it
    added: bool = False  # it precedes `step`'s own call, and writes a summary or fetches the rest of a result
    summary_usd: float = 0
    removed: int = 0  # how many of the timeline's oldest results the policy has masked or summarised by now


@dataclass(slots=True)
class ReplayedTotals:
    input_tokens: float = 0
    read_tokens: float = 0
    usd: float = 0
    summary_usd: float = 0
    edits: float = 0


class _RequestPlaces(NamedTuple):
    """Places in a request, before anything is left out of its opening."""

    end: float
    read: float  # up to where it is read from the cache
    cached: float  # and up to where it is left there


def total(timelines: Iterable[Timeline], policy: Policy) -> ReplayedTotals:
    totals = ReplayedTotals()
    for timeline in timelines:
        for billed in replay(timeline, policy):
            totals.input_tokens += billed.input
            totals.read_tokens += billed.read
            totals.usd += billed.usd or 0
            totals.summary_usd += billed.summary_usd
            totals.edits += billed.edited
    return totals


def may_act(timeline: Timeline, policy: Policy) -> bool:
    """False when the policy plainly leaves these calls as they were, which spares replaying them."""
    if policy.cache or policy.main_cache or policy.mend or policy.shortens_opening:
        return True
    if policy.mask is not None and len(timeline.sizes) >= policy.mask + policy.every:
        return True
    if policy.compact is not None:
        earliest = timeline.setup.harness.compaction.earliest(policy.compact)
        if any(step.input > earliest for step in timeline.steps):
            return True
    tools = {change.tool for change in policy.what_ifs}
    if policy.cap is not None or policy.limits or policy.rewritten or "" in tools:
        return True
    return shrinks_results(policy) and any(
        result.call.tool in tools for result in timeline.setup.context.results
    )


def replay(timeline: Timeline, policy: Policy) -> Iterator[BilledCall]:
    return _Replay(timeline, policy).calls()


def _could_ask_for_caching(timeline: Timeline) -> bool:
    stated = (step.terms.on_request and states_cache(step.call) for step in timeline.steps)
    return not timeline.setup.cached and all(stated)


class _Replay:
    # These are of the call that is being replayed.
    _step: ModelStep
    _hour_share: float

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        self._timeline, self._setup, self._policy = timeline, timeline.setup, policy
        self._history = History(timeline, policy)
        self._lifetime = (policy.main_cache if self._setup.is_main else None) or policy.cache
        if self._lifetime is None and NOT_CACHING in policy.mend and _could_ask_for_caching(timeline):
            self._lifetime = "5m"
        # Where the provider reports no writes, what it does not read is plain input.
        self._pays_writes = self._setup.reports_writes or (bool(self._lifetime) and not self._setup.cached)
        self._opening = ShorterOpening(self._setup, policy) if policy.shortens_opening else None
        self._left_out = _NOTHING

    def calls(self) -> Iterator[BilledCall]:
        policy, history = self._policy, self._history
        previous: _RequestPlaces | None = None
        for step in self._timeline.steps:
            self._step = step
            further_calls = history.advance(step)
            if step.ended_by is not None and step.ended_by in policy.what_ifs:
                continue
            if self._opening:
                self._left_out = self._opening.left_out(step.turn)
            first_change = math.inf if step.call.writes_summary else history.mask()
            request = self._request(first_change)
            if further_calls:
                yield self._fetching(request, previous or request, further_calls)
            compacted = None if policy.compact is None else self._compacted(request, previous, policy.compact)
            if compacted is None:
                yield self._bill(request, edited=first_change < math.inf)
            else:
                yield self._summarising(request, previous)
                history.compact(compacted.end)
                yield self._bill(compacted, edited=True)
            previous = compacted or request

    def _request(self, first_change: float) -> _RequestPlaces:
        history, step = self._history, self._step
        end = history.input()
        read, cached, self._hour_share = self._cache_use()
        cached = min(history.place(cached), end)
        # Rounding loses as many tokens of the replayed request, even where those recorded were taken out.
        read = max(0, min(history.place(read + step.rounding) - step.rounding, first_change, cached))
        return _RequestPlaces(end, read, cached)

    def _cache_use(self) -> tuple[float, float, float]:
        """Up to where the recorded request is read from the cache, up to where it is cached, and at what rate."""
        step = self._step
        read, cached = step.read, step.read + step.written
        if step.miss is not None and step.miss.cause in self._policy.mend:
            read = min(step.input, read + step.miss.tokens)
        # A provider that does not offer the lifetime goes on with its own.
        asks_an_hour = self._lifetime == "1h" and step.terms.longer_lifetime_ns == HOUR_NS
        if self._lifetime is None:
            # A call that only read has no rate of its own for what an edit makes it write.
            return (
                read,
                max(read, cached),
                step.hour_share if step.written else float(step.lifetime == HOUR_NS),
            )
        lifetime = HOUR_NS if asks_an_hour else step.terms.lifetime_ns
        if step.pause <= lifetime and step.could_hit:
            read = max(read, step.unchanged)
        elif lifetime < min(step.pause, step.lifetime):
            read = min(read, self._setup.shared)
        if step.input >= step.terms.least_tokens and not is_wholly_cached(self._timeline, step):
            cached = step.input
        return read, max(read, cached), float(asks_an_hour)

    def _fetching(self, request: _RequestPlaces, previous: _RequestPlaces, calls: float) -> BilledCall:
        """The pages are written to the cache once, as the whole result was. Each further call reads all before it."""
        end = (min(previous.end, request.end) + request.end) / 2
        read = end if request.cached else 0
        one = self._bill(_RequestPlaces(end, read, read), output=ASKING_TOKENS)
        usd = None if one.usd is None else one.usd * calls
        return BilledCall(self._step, one.input * calls, one.read * calls, usd, added=True)

    def _compacted(
        self, request: _RequestPlaces, previous: _RequestPlaces | None, limit: int
    ) -> _RequestPlaces | None:
        """The request that follows a compaction. None if none is due, or it would be no shorter."""
        setup = self._setup
        facts, size = setup.harness.compaction, request.end - sum(self._left_out)
        if self._step.call.writes_summary or size <= facts.earliest(limit):
            return None
        if size + self._history.overestimate(facts.chars_per_token) <= limit:
            return None
        last_turn = max(0, request.end - previous.end) if facts.keeps_last_turn and previous else 0
        end = setup.opening + self._policy.summary + facts.added_tokens + last_turn
        if end >= request.end:
            return None
        # The summary's own call has just left the opening in the cache.
        read = min(setup.opening if facts.cached_tokens is None else setup.system_end, request.cached)
        uncached_end = request.end - request.cached
        return _RequestPlaces(end, read, end - uncached_end if uncached_end < self._policy.summary else read)

    def _summarising(self, request: _RequestPlaces, previous: _RequestPlaces | None) -> BilledCall:
        facts = self._setup.harness.compaction
        if facts.keeps_last_turn and previous is not None:
            # It leaves out the newest turn, and marks nothing new for the cache.
            read = min(previous.read, request.read)
            request = _RequestPlaces(previous.end, read, read)
        elif facts.uncached_models and re.fullmatch(facts.uncached_models, self._step.call.model):
            request = _RequestPlaces(request.end, 0, 0)
        asked = request._replace(end=request.end + facts.prompt_tokens)
        billed = self._bill(asked, output=self._policy.summary)
        rates = self._step.rates
        return billed._replace(
            added=True, summary_usd=rates.cost(Tokens(output=self._policy.summary)) if rates else 0
        )

    def _bill(self, request: _RequestPlaces, *, edited: bool = False, output: float = 0) -> BilledCall:
        step, (end, read, cached) = self._step, request
        if self._left_out is not _NOTHING:
            end, read, cached = (self._left_out.place(place, self._setup.system_end) for place in request)
            end = max(read, cached, request.end - sum(self._left_out))
        rates = rates_for(step.call, self._setup.prices, round(end)) if step.tiered else step.rates
        written = cached - read if self._pays_writes else 0
        tokens = Tokens(end - read - written, read, written, written * self._hour_share, output)
        usd = None if rates is None else rates.cost(tokens)
        return BilledCall(step, end, read, usd, edited, removed=self._history.removed)
