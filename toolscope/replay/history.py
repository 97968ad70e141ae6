"""A timeline's history as a policy leaves it, call by call."""

from __future__ import annotations

import math
from bisect import bisect_right

from toolscope.replay.policy import PLACEHOLDER_TOKENS, Policy
from toolscope.replay.shrink import WHOLE, shrunk_results
from toolscope.replay.timeline import ModelStep, Timeline


class ReplayedHistory:
    """What a policy has taken out of the recorded requests. Running sums keep each call's work constant."""

    _step: ModelStep
    input: float  # of the present call

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        self._timeline, self._policy = timeline, policy
        self._shrinks = iter(shrunk_results(timeline, policy))
        self._compacted = 0.0  # what the last compaction took out, less its summary
        self.is_edited = False  # until then, every place in a request is the recorded one
        self._forget_results(0)

    def _forget_results(self, first: int) -> None:
        self._first = first  # the lists below begin at this result of the timeline
        self._newest = 0  # where in them the results of the present call begin
        self._recorded: list[float] = []  # each result's size now, as recorded and as replayed
        self._replayed: list[float] = []
        self._shrunk = [0.0]  # running sums of what caps and formats took out, and of what masking did
        self._masked = [0.0]
        self._gone_anyway = 0.0  # the part of those sums that the agent itself has taken out since

    def advance(self, step: ModelStep) -> float:
        """Go on to this call. Returns the further calls in which the model fetches the rest of its new results."""
        self._step = step
        if step.resized:
            self._follow_own_edits(step)
        further_calls, self._newest = 0.0, len(self._recorded)
        for index in range(self._first + self._newest, step.results):
            kept = size = self._timeline.sizes[index]
            if (shrunk := next(self._shrinks)) is not WHOLE:
                stay, kept = self._timeline.stays[index], size * shrunk.share
                # A result that a real compaction kept was fetched before it.
                further_calls += shrunk.further_calls if stay is stay.result.stays[0] else 0
            self._recorded.append(size)
            self._replayed.append(kept)
            self._shrunk.append(self._shrunk[-1] + size - kept)
        self._add_up()
        return further_calls

    def _follow_own_edits(self, step: ModelStep) -> None:
        before_compaction = step.cleared
        for index, tokens in step.resized:
            if (held := index - self._first) >= 0:
                recorded, replayed = self._recorded[held], self._replayed[held]
                before_compaction -= recorded - tokens
                self._recorded[held], self._replayed[held] = tokens, min(tokens, replayed)
                self._gone_anyway += (recorded - replayed) - (tokens - self._replayed[held])
        if step.resized[0][0] < self._first:
            self._compacted -= min(self._compacted + self._policy.summary, max(0, before_compaction))

    def _add_up(self) -> None:
        removed = self._shrunk[-1] + self._masked[-1] - self._gone_anyway
        left = self._step.input - self._compacted - removed * self._step.weight
        self.input = left if left > 0 else 0.0
        self.is_edited = self.is_edited or bool(self._compacted or self._shrunk[-1]) or len(self._masked) > 1

    @property
    def removed(self) -> int:
        """How many of the timeline's oldest results have been masked or summarised."""
        return self._first + len(self._masked) - 1

    def overestimate(self, chars_per_token: float | None) -> float:
        """By how much a harness that goes by their length overestimates the newest results."""
        over = 0.0
        for index in range(self._newest, len(self._replayed)):
            size, kept = self._timeline.stays[self._first + index].result.size, self._replayed[index]
            if chars_per_token and size and size.chars and self._recorded[index]:
                over += size.chars / chars_per_token * kept / self._recorded[index] - kept
        return over

    def mask(self) -> float:
        """Mask if it is due. Returns the place of the first token that this changed, if any."""
        policy, oldest = self._policy, len(self._masked) - 1
        if policy.mask is None or len(self._recorded) - oldest < policy.mask + policy.every:
            return math.inf
        if self.input <= policy.over or self.input + self._masked[-1] <= policy.after:
            return math.inf
        first_change = math.inf
        for index in range(oldest, len(self._recorded) - policy.mask):
            size = self._replayed[index]
            # Nothing is known of a result without a size, and one that the agent masked stays as it is.
            if not size or self._recorded[index] != self._timeline.sizes[self._first + index]:
                self._masked.append(self._masked[-1])
                continue
            if first_change == math.inf:
                start = self._timeline.starts[self._first + index] - self._step.cleared_so_far
                first_change = self.place(max(start, self._timeline.setup.opening))
            self._replayed[index] = PLACEHOLDER_TOKENS + min(size, self._timeline.setup.framing)
            self._masked.append(self._masked[-1] + size - self._replayed[index])
        self._add_up()
        return first_change

    def resume(self, tokens: float) -> None:
        """The present request has this size, as it goes on from a history that the recorded one had lost."""
        self._compacted += self.input - tokens
        self._add_up()

    def compact(self, tokens: float) -> None:
        """The present request becomes one of this size."""
        self._compacted = self._step.input - tokens
        self._forget_results(self._step.results)
        self._add_up()

    def place(self, recorded: float) -> float:
        """Where a place in the recorded request lies in the replayed one."""
        step, timeline = self._step, self._timeline
        if recorded >= step.input:
            return self.input
        if recorded <= timeline.setup.opening:
            return recorded
        place = recorded + step.cleared_so_far
        count = bisect_right(timeline.starts, place, self._first, step.results) - self._first
        masked = self._masked[count if count < len(self._masked) else -1]
        removed = self._shrunk[count] + masked - self._gone_anyway
        if count and (size := self._recorded[count - 1]) > self._replayed[count - 1]:
            # A result loses its end, which may lie beyond this place.
            beyond = timeline.starts[self._first + count - 1] + size - place
            removed -= max(0.0, min(beyond, size - self._replayed[count - 1]))
        if self._gone_anyway:
            removed = max(0.0, removed)
        return max(timeline.setup.opening, recorded - self._compacted - removed * step.weight)
