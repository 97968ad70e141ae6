"""Replays a policy over a timeline: each call's input, and how much of it a prefix cache would have served."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolscope.analysis.cost.cache import LONG_LIFETIME_NS, MIN_CACHED_TOKENS, SHORT_LIFETIME_NS
from toolscope.analysis.cost.rates import rates_for
from toolscope.analysis.tokens.results import Stay
from toolscope.replay.policy import PLACEHOLDER_TOKENS, Policy
from toolscope.replay.timeline import Step, Timeline, is_wholly_cached


class Billed(NamedTuple):
    """One call as the provider would have billed it. Dollars are None when its model has no price."""

    step: Step
    input: float
    read: float
    usd: float | None  # with the summary's output, for a summary's call
    edited: bool = False  # the policy masked or compacted just before it
    summary_usd: float | None = None  # set for the call that writes a summary, which precedes `step`'s own


@dataclass(slots=True)
class Totals:
    input_tokens: float = 0
    read_tokens: float = 0
    usd: float = 0
    summary_usd: float = 0
    edits: float = 0

    def add(self, other: Totals, times: float) -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name) * times)


def total(timelines: Iterable[Timeline], policy: Policy) -> Totals:
    totals = Totals()
    for timeline in timelines:
        for _, tokens, read, usd, edited, summary_usd in replay(timeline, policy):
            totals.input_tokens += tokens
            totals.read_tokens += read
            totals.usd += usd or 0
            totals.summary_usd += summary_usd or 0
            totals.edits += edited
    return totals


def may_act(timelines: Sequence[Timeline], policy: Policy) -> bool:
    """False when the policy plainly leaves these calls as they were, which spares replaying them."""
    if policy.cache or policy.what_ifs or policy.cap is not None:
        return True
    if policy.mask is not None and any(len(line.sizes) >= policy.mask + policy.every for line in timelines):
        return True
    limit = policy.compact
    return limit is not None and any(step.input > limit for line in timelines for step in line.steps)


def replay(timeline: Timeline, policy: Policy) -> Iterator[Billed]:
    history = _History(timeline, policy)
    for step in timeline.steps:
        history.advance(step)
        first_change = history.mask()
        tokens = history.input()
        read, cached, hour_share = _cache_use(timeline, step, policy.cache)
        cached = min(history.place(cached), tokens)
        # Rounding loses as many tokens of the replayed request, even where those recorded were taken out.
        read = max(0, min(history.place(read + step.rounding) - step.rounding, first_change, cached))
        # Where the provider reports no writes, what it does not read is plain input.
        writes = timeline.reports_writes or (policy.cache is not None and not timeline.cached)
        usd = _cost(timeline, step, tokens, read, (cached - read) * writes, hour_share)
        compacted = timeline.opening + policy.summary
        if policy.compact is None or tokens <= max(policy.compact, compacted):
            yield Billed(step, tokens, read, usd, first_change < math.inf)
            continue
        output = policy.summary * step.rates.output / 1e6 if step.rates else 0.0
        yield Billed(step, tokens, read, None if usd is None else usd + output, summary_usd=output)
        history.compact()
        # The summary's own call has just left the opening in the cache.
        read = min(timeline.opening, cached)
        cached = compacted - (tokens - cached) if tokens - cached < policy.summary else read
        usd = _cost(timeline, step, compacted, read, (cached - read) * writes, hour_share)
        yield Billed(step, compacted, read, usd, edited=True)


def kept_share(stay: Stay, policy: Policy) -> float:
    """The share of a result that the policy's caps and formats leave."""
    if not (tokens := stay.tokens):
        return 1.0
    size, share, cap = stay.result.size, 1.0, policy.cap
    for change in policy.what_ifs:
        if change.tool != stay.result.call.tool:
            continue
        if change.cap is not None:
            cap = change.cap if cap is None else min(cap, change.cap)
        elif size and size.shape and size.tokens:
            if change.drop:
                dropped = sum(field.tokens for field in size.shape.fields if field.name in change.drop)
                share *= max(0.0, 1 - dropped / size.tokens)
            elif size.shape.tsv_tokens is not None:
                share *= min(1.0, size.shape.tsv_tokens / size.tokens)
    return share if cap is None else min(share, cap / tokens)


class _History:
    """What a policy has taken out of the recorded requests. Running sums keep each call's work constant."""

    _step: Step

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        self._timeline, self._policy = timeline, policy
        self._shrinks = policy.cap is not None or bool(policy.what_ifs)
        self._compacted = 0.0  # what the last compaction took out, less its summary
        self._forget_results(0)

    def _forget_results(self, first: int) -> None:
        self._first = first  # the lists below begin at this result of the timeline
        self._recorded: list[float] = []  # each result's size now, as recorded and as replayed
        self._replayed: list[float] = []
        self._shrunk = [0.0]  # running sums of what caps and formats took out, and of what masking did
        self._masked = [0.0]
        self._gone_anyway = 0.0  # the part of those sums that the agent itself has taken out since

    def advance(self, step: Step) -> None:
        self._step = step
        before_compaction = step.cleared
        for index, tokens in step.resized:
            if (at := index - self._first) >= 0:
                recorded, replayed = self._recorded[at], self._replayed[at]
                before_compaction -= recorded - tokens
                self._recorded[at], self._replayed[at] = tokens, min(tokens, replayed)
                self._gone_anyway += (recorded - replayed) - (tokens - self._replayed[at])
        if step.resized and step.resized[0][0] < self._first:
            self._compacted -= min(self._compacted + self._policy.summary, max(0, before_compaction))
        for index in range(self._first + len(self._recorded), step.results):
            size = self._timeline.sizes[index]
            kept = size * kept_share(self._timeline.stays[index], self._policy) if self._shrinks else size
            self._recorded.append(size)
            self._replayed.append(kept)
            self._shrunk.append(self._shrunk[-1] + size - kept)

    def input(self) -> float:
        removed = self._shrunk[-1] + self._masked[-1] - self._gone_anyway
        return max(0.0, self._step.input - self._compacted - removed * self._step.weight)

    def mask(self) -> float:
        """Mask if it is due. Returns the place of the first token that this changed, if any."""
        policy, oldest = self._policy, len(self._masked) - 1
        if policy.mask is None or len(self._recorded) - oldest < policy.mask + policy.every:
            return math.inf
        if self.input() <= policy.over or self.input() + self._masked[-1] <= policy.after:
            return math.inf
        first_change = math.inf
        for at in range(oldest, len(self._recorded) - policy.mask):
            size = self._replayed[at]
            # Nothing is known of a result without a size, and one that the agent masked stays as it is.
            if not size or self._recorded[at] != self._timeline.sizes[self._first + at]:
                self._masked.append(self._masked[-1])
                continue
            if first_change == math.inf:
                start = self._timeline.starts[self._first + at] - self._step.cleared_so_far
                first_change = self.place(max(start, self._timeline.opening))
            self._replayed[at] = PLACEHOLDER_TOKENS + min(size, self._timeline.framing)
            self._masked.append(self._masked[-1] + size - self._replayed[at])
        return first_change

    def compact(self) -> None:
        self._compacted = self._step.input - self._timeline.opening - self._policy.summary
        self._forget_results(self._step.results)

    def place(self, recorded: float) -> float:
        """Where a place in the recorded request lies in the replayed one."""
        step, timeline = self._step, self._timeline
        if recorded >= step.input:
            return self.input()
        if recorded <= timeline.opening:
            return recorded
        place = recorded + step.cleared_so_far
        count = bisect_right(timeline.starts, place, self._first, step.results) - self._first
        removed = self._shrunk[count] + self._masked[min(count, len(self._masked) - 1)] - self._gone_anyway
        if count:  # a result loses its end, which may lie beyond this place
            size = self._recorded[count - 1]
            beyond = timeline.starts[self._first + count - 1] + size - place
            removed -= max(0.0, min(beyond, size - self._replayed[count - 1]))
        if self._gone_anyway:
            removed = max(0.0, removed)
        return max(timeline.opening, recorded - self._compacted - removed * step.weight)


def _cache_use(timeline: Timeline, step: Step, cache: str | None) -> tuple[float, float, float]:
    """Up to where the recorded request is read from the cache, up to where it is cached, and at what rate."""
    read, cached = step.read, step.read + step.written
    if cache is None:
        # A call that only read has no rate of its own for what an edit makes it write.
        return read, cached, step.hour_share if step.written else float(step.lifetime == LONG_LIFETIME_NS)
    lifetime = LONG_LIFETIME_NS if cache == "1h" else SHORT_LIFETIME_NS
    if step.pause <= lifetime and step.could_hit:
        read = max(read, step.unchanged)
    elif lifetime < min(step.pause, step.lifetime):
        read = min(read, timeline.shared)
    if step.input >= MIN_CACHED_TOKENS and not is_wholly_cached(timeline, step):
        cached = step.input
    return read, max(read, cached), float(cache == "1h")


def _cost(
    timeline: Timeline, step: Step, tokens: float, read: float, written: float, hour_share: float
) -> float | None:
    rates = rates_for(step.call, timeline.prices, round(tokens)) if step.tiered else step.rates
    if rates is None:
        return None
    write = rates.cache_write + hour_share * (rates.cache_write_1h - rates.cache_write)
    return (read * rates.cache_read + written * write + (tokens - read - written) * rates.fresh) / 1e6
