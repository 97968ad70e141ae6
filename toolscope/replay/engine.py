"""Replays a policy over a timeline: each call's input, and how much of it a prefix cache would have served."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.analysis.cost.rates import Tokens, rates_for
from toolscope.analysis.cost.terms import HOUR_NS
from toolscope.replay.history import ReplayedHistory
from toolscope.replay.opening import LeftOut, ShorterOpening
from toolscope.replay.policy import Policy
from toolscope.replay.shrink import ASKING_TOKENS, WHOLE, shrinks_results, shrunk_results
from toolscope.replay.timeline import ModelStep, Timeline, is_wholly_cached

_LEAST_TURN_TOKENS = 1000


class BilledCall(Struct, frozen=True):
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
    stated_tokens: float = 0  # of the calls in which it is known what is read
    usd: float = 0
    summary_usd: float = 0
    edits: float = 0


class _RequestPlaces(Struct, frozen=True, gc=False):
    """Places in a request, before anything is left out of its opening."""

    end: float
    read: float  # up to where it is read from the cache
    cached: float  # and up to where it is left there


class _PutOff(NamedTuple):
    """A recorded compaction that the policy has put off, so that the context runs on into the next timeline."""

    previous: _RequestPlaces  # the last call before it
    end: float  # of the history, without the results that arrive with the next call


def total(timelines: Sequence[Timeline], policy: Policy) -> ReplayedTotals:
    totals = ReplayedTotals()
    for _, calls in replay_in_turn(timelines, policy):
        for billed in calls:
            totals.input_tokens += billed.input
            totals.read_tokens += billed.read
            totals.stated_tokens += billed.input if policy.cache or billed.step.states_cache else 0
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
    if not shrinks_results(policy):
        return False
    ends_a_loop = any(step.ended_by in policy.what_ifs for step in timeline.steps if step.ended_by)
    return ends_a_loop or any(left is not WHOLE for left in shrunk_results(timeline, policy))


def replay(timeline: Timeline, policy: Policy) -> Iterator[BilledCall]:
    """By itself: it begins and ends with the compactions that really happened."""
    return _Replay(timeline, policy).calls()


def replay_in_turn(
    timelines: Sequence[Timeline], policy: Policy
) -> Iterator[tuple[Timeline, list[BilledCall]]]:
    """A harness compacts by itself at a size, not at a step, so a policy that changes the size moves the compaction."""
    put_off: _PutOff | None = None
    for timeline, following in zip_longest(timelines, timelines[1:]):
        moves = policy.moves_compactions and following is not None and following.compacted_at > 0
        replayed = _Replay(timeline, policy, put_off, following if moves else None)
        yield timeline, list(replayed.calls())
        put_off = replayed.put_off


def _could_ask_for_caching(timeline: Timeline) -> bool:
    stated = (step.terms.on_request and step.states_cache for step in timeline.steps)
    return not timeline.setup.cached and all(stated)


class _Replay:
    # These are of the call that is being replayed.
    _step: ModelStep
    _hour_share: float

    def __init__(
        self,
        timeline: Timeline,
        policy: Policy,
        before: _PutOff | None = None,
        following: Timeline | None = None,
    ) -> None:
        """`following` is the context's next timeline, if the harness's own compaction began that."""
        self._before, self._following = before, following
        self.put_off: _PutOff | None = None
        self._summary = (
            policy.summary if policy.compact is not None or timeline.summary <= 0 else timeline.summary
        )
        own_limit = timeline.compacted_at if before else None
        self._limit = min((limit for limit in (policy.compact, own_limit) if limit is not None), default=None)
        self._timeline, self._setup, self._policy = timeline, timeline.setup, policy
        self._history = ReplayedHistory(timeline, policy)
        self._lifetime = (policy.main_cache if self._setup.is_main else None) or policy.cache
        if self._lifetime is None and NOT_CACHING in policy.mend and _could_ask_for_caching(timeline):
            self._lifetime = "5m"
        # Where the provider reports no writes, what it does not read is plain input.
        self._pays_writes = self._setup.reports_writes or (bool(self._lifetime) and not self._setup.cached)
        self._opening = ShorterOpening(self._setup, policy) if policy.shortens_opening else None
        self._left_out = LeftOut()

    def calls(self) -> Iterator[BilledCall]:
        policy, history = self._policy, self._history
        before, steps = self._before, self._timeline.steps
        previous = before.previous if before else None
        for step in steps:
            self._step = step
            further_calls = history.advance(step)
            if before and step is steps[0]:
                last_turn = max(0, self._timeline.last_turn - (step.input - history.input))
                history.resume(before.end + (last_turn if before.end <= before.previous.end else 0))
            if step.ended_by is not None and step.ended_by in policy.what_ifs:
                continue
            if self._opening:
                self._left_out = self._opening.left_out(step.turn)
            first_change = math.inf if policy.mask is None or step.call.writes_summary else history.mask()
            request = self._request(first_change)
            if before and step is steps[0]:
                request = self._reading_on(request, before.previous)
            if step.turn == 0 and self._opening:
                shared = min(self._opening.shared_with_main, request.cached)
                request = replace(request, read=max(request.read, shared))
            if step.call.writes_summary and step is steps[-1] and previous and self._is_moved(request):
                facts = self._setup.harness.compaction
                end = previous.end if facts.keeps_last_turn else request.end - facts.prompt_tokens
                self.put_off = _PutOff(previous, end)
                yield self._sparing_summary()
                return
            if further_calls:
                yield self._fetching(request, previous or request, further_calls)
            compacted = None if self._limit is None else self._compacted(request, previous, self._limit)
            if compacted is None:
                yield self._bill(request, edited=first_change < math.inf)
            else:
                if policy.compact is not None or not self._setup.harness.compaction.masks:
                    yield self._summarising(request, previous)
                history.compact(compacted.end)
                yield self._bill(compacted, edited=True)
            previous = compacted or request
        if previous and self._is_moved(previous):  # the log has no call for the summary
            self.put_off = _PutOff(previous, previous.end)

    def _reading_on(self, request: _RequestPlaces, previous: _RequestPlaces) -> _RequestPlaces:
        """With no compaction between them, a request finds the previous one in the cache."""
        if not self._setup.cached or self._step.pause > self._step.lifetime:
            return request
        read = min(previous.cached if self._setup.reports_writes else previous.end, request.end)
        return _RequestPlaces(request.end, read, max(read, request.cached))

    def _sparing_summary(self) -> BilledCall:
        """Recorded output is in no replay's sum, so that of a summary which is never written is a credit."""
        step = self._step
        usd = -step.rates.cost(Tokens(output=step.call.output_tokens or 0)) if step.rates else None
        return BilledCall(step, 0, 0, usd, added=True, summary_usd=usd or 0)

    def _is_moved(self, last: _RequestPlaces) -> bool:
        """Whether the context ends more than a turn away from the size at which the harness compacted it."""
        distance = abs(self._step.input - (last.end - sum(self._left_out)))
        return self._following is not None and distance > max(self._following.last_turn, _LEAST_TURN_TOKENS)

    def _request(self, first_change: float) -> _RequestPlaces:
        history, step = self._history, self._step
        read, cached, self._hour_share = self._cache_use()
        if history.is_edited:
            cached = min(history.place(cached), history.input)
            # Rounding loses as many tokens of the replayed request, even where those recorded were taken out.
            read = max(0, min(history.place(read + step.rounding) - step.rounding, first_change, cached))
        return _RequestPlaces(history.input, read, cached)

    def _cache_use(self) -> tuple[float, float, float]:
        """Up to where the recorded request is read from the cache, up to where it is cached, and at what rate."""
        step = self._step
        read, cached = step.read, step.read + step.written
        if step.miss is not None and step.miss.cause in self._policy.mend:
            read = min(step.input, read + step.miss.tokens)
            cached = max(read, cached)
        if self._lifetime is None:
            # A call that only read has no rate of its own for what an edit makes it write.
            return read, cached, step.hour_share if step.written else float(step.lifetime == HOUR_NS)
        # A provider that does not offer the lifetime goes on with its own.
        asks_an_hour = self._lifetime == "1h" and step.terms.longer_lifetime_ns == HOUR_NS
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
        end = setup.opening + self._summary + facts.added_tokens + last_turn
        if end >= request.end:
            return None
        # The summary's own call has just left the opening in the cache.
        read = min(setup.opening if facts.cached_tokens is None else setup.system_end, request.cached)
        uncached_end = request.end - request.cached
        return _RequestPlaces(end, read, end - uncached_end if uncached_end < self._summary else read)

    def _summarising(self, request: _RequestPlaces, previous: _RequestPlaces | None) -> BilledCall:
        facts = self._setup.harness.compaction
        if facts.keeps_last_turn and previous is not None:
            # It leaves out the newest turn, and marks nothing new for the cache.
            read = min(previous.read, request.read)
            request = _RequestPlaces(previous.end, read, read)
        elif facts.uncached_models and re.fullmatch(facts.uncached_models, self._step.call.model):
            request = _RequestPlaces(request.end, 0, 0)
        asked = replace(request, end=request.end + facts.prompt_tokens)
        billed = self._bill(asked, output=self._summary)
        rates = self._step.rates
        return replace(
            billed, added=True, summary_usd=rates.cost(Tokens(output=self._summary)) if rates else 0
        )

    def _bill(self, request: _RequestPlaces, *, edited: bool = False, output: float = 0) -> BilledCall:
        step, end, read, cached = self._step, request.end, request.read, request.cached
        if self._opening and any(self._left_out):
            read, cached = (self._left_out.place(place, self._setup.system_end) for place in (read, cached))
            end = max(read, cached, request.end - sum(self._left_out))
        rates = rates_for(step.call, self._setup.prices, round(end)) if step.tiered else step.rates
        written = cached - read if self._pays_writes else 0
        tokens = Tokens(end - read - written, read, written, written * self._hour_share, output)
        usd = None if rates is None else rates.cost(tokens)
        return BilledCall(step, end, read, usd, edited, removed=self._history.removed)
