"""Stalls: stretches in which many steps bring nothing new. `docs/loops.md` states the rule.

An edit that gets the same long result as an earlier edit is itself stale. An exit code of 1 with no output is
not, since that is how `grep` finds nothing. Parallel calls are stale only if all of them are. A stall is named
after its commonest cause, and the commonest tool with that cause.
"""

from __future__ import annotations

import functools
import re
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from toolscope.analysis.detect.loops import (
    SLOW_ROUND_SECONDS,
    Loop,
    Signature,
    failed,
    input_of,
    new_requests,
    replies,
    signature,
    turns,
    waits,
)
from toolscope.analysis.tokens.results import NEVER, Context, Result
from toolscope.settings import Stalls

StallCause = Literal["error", "edit_and_fail", "repeated_calls", "same_result", "no_tool_call"]

# Many different calls rightly get one short answer, such as "ok", "[]" or a receipt.
SHORT_ANSWER_CHARS = 300
_CHANGING_NAME = re.compile(
    r"(?:^|[_./-])(?:write|edit|patch|replace|insert|delete|remove|create|update|add|set|save|move)(?![a-z])"
    r"(?!_?(?:plan|todo))",
    re.IGNORECASE,
)


class StaleStep(NamedTuple):
    position: int  # among all the steps
    cause: StallCause
    results: Sequence[Result]  # empty for a turn of text
    turn: int
    at: int

    @property
    def tool(self) -> str:
        return self.results[0].call.tool if self.results else ""


@dataclass(slots=True)
class Stall:
    tool: str  # empty when most of its steps are turns of text
    cause: StallCause
    steps: int  # the stale ones, less those of a loop
    results: list[Result]
    started_at: int
    ended_at: int  # a stall that runs into a loop lasts as long as the loop
    ongoing: bool
    wasted_turns: set[int]  # never also a loop's
    wasted_tokens: int | None


@dataclass(slots=True)
class _Memory:
    """The latest step with each key. It is bounded, since a guard keeps one for every running task."""

    limit: int | None
    latest: dict[Hashable, tuple[int, int]] = field(default_factory=dict)

    def note(self, key: Hashable, position: int, gone_at: int) -> None:
        self.latest.pop(key, None)
        self.latest[key] = position, gone_at
        if self.limit and len(self.latest) > self.limit:
            del self.latest[next(iter(self.latest))]

    def position(self, key: Hashable, turn: int) -> int:
        """0 when there was no such step, or when it had left the context by this turn."""
        position, gone_at = self.latest.get(key, (0, 0))
        return position if gone_at > turn else 0


class StaleSteps:
    """Judges one step at a time, looking only backwards, so that it can follow a running agent too."""

    def __init__(self, settings: Stalls, memory: int | None = None) -> None:
        self._settings = settings
        self._memory = _Memory(memory)
        self.window: deque[StaleStep] = deque()  # the stale ones among the latest steps
        self._position = self._last_at = 0
        # Steps before a wait or a new request no longer count; before an edit, only errors do.
        self._fresh_start = self._last_edit = 0

    @property
    def stalled(self) -> bool:
        return len(self.window) >= self._settings.stale

    def add_calls(self, results: Sequence[Result]) -> StaleStep | None:
        """The calls of one turn are one step, which is stale only if all of them are."""
        first = results[0]
        # A long gap is a wait, unless it went on a slow failure or on writing an edit.
        paused = self._last_at and first.call.started_at - self._last_at >= SLOW_ROUND_SECONDS * 1e9
        self._advance(first.call.started_at)
        acts = any(map(failed, results)) or any(map(_edits, results))
        if any(map(waits, results)) or (paused and not acts):
            self._fresh_start = self._position
        signatures = [signature(result) for result in results]
        causes = list(map(self._judge, results, signatures))
        for result, same, cause in zip(results, signatures, causes, strict=True):
            if same:
                if _edits(result) and not cause and not self._memory.position(same, result.turn):
                    self._last_edit = self._position
                self._memory.note(same, self._position, result.gone_at)
                self._memory.note((same[0], same[2]), self._position, result.gone_at)
        return self._mark(causes[0] if all(causes) else None, results, first.turn)

    def add_text(self, turn: int, at: int, reply: int, is_new: bool) -> StaleStep | None:
        """A turn without a tool call, and the hash of what the user or the harness replied."""
        self._advance(at)
        repeated = self._memory.position(reply, turn) >= max(self._last_edit, self._fresh_start, 1)
        if is_new:
            self._fresh_start = self._position
        self._memory.note(reply, self._position, NEVER)
        return self._mark("no_tool_call" if repeated else None, (), turn)

    def _advance(self, at: int) -> None:
        self._position, self._last_at = self._position + 1, at
        while self.window and self.window[0].position <= self._position - self._settings.window:
            self.window.popleft()

    def _mark(self, cause: StallCause | None, results: Sequence[Result], turn: int) -> StaleStep | None:
        if cause is None:
            return None
        self.window.append(StaleStep(self._position, cause, results, turn, self._last_at))
        return self.window[-1]

    def _judge(self, result: Result, same: Signature | None) -> StallCause | None:
        if same is None:
            return None
        same_result = self._memory.position((same[0], same[2]), result.turn)
        if same_result <= self._fresh_start:
            return None
        same_call, size = self._memory.position(same, result.turn), result.size
        # A search that finds nothing exits with 1 and says nothing, whatever it looked for.
        if failed(result) and (same_call > self._fresh_start or not (size and size.only_exit_code)):
            return "edit_and_fail" if same_result < self._last_edit else "error"
        since = max(self._fresh_start + 1, self._last_edit)
        if same_call >= since:
            return "repeated_calls"
        # An edit's own long result reports its effect, so an earlier edit does not excuse a repeat of it.
        is_long = size is not None and (size.chars or 0) > SHORT_ANSWER_CHARS
        if is_long and (same_result >= since or _edits(result)):
            return "same_result"
        return None


def _edits(result: Result) -> bool:
    """Whether the call changed something, so that looking again makes sense."""
    call = result.call
    writes = (call.arguments and call.arguments.writes) or _is_named_for_changing(call.tool)
    return bool(writes) and not failed(result)


@functools.lru_cache(maxsize=1024)
def _is_named_for_changing(tool: str) -> bool:
    return _CHANGING_NAME.search(tool) is not None


def find_stalls(context: Context, cycles: Sequence[Loop], settings: Stalls) -> list[Stall]:
    """`cycles` are the context's loops, and the polling that is still within its allowance."""
    judge = StaleSteps(settings)
    stretches: list[list[StaleStep]] = []
    for _ in _stale_steps(context, judge):
        if not judge.stalled:
            continue
        if stretches and stretches[-1][-1].position >= judge.window[0].position:
            last = stretches[-1][-1].position
            stretches[-1] += (step for step in judge.window if step.position > last)
        else:
            stretches.append(list(judge.window))
    in_cycle = {result for cycle in cycles for result in cycle.results}
    cycle_turns = {turn for cycle in cycles for turn in cycle.wasted_turns}
    stalls = []
    for stretch in stretches:
        own = [step for step in stretch if step.turn not in cycle_turns and in_cycle.isdisjoint(step.results)]
        if len(own) >= settings.stale:
            ongoing = judge.stalled and stretch is stretches[-1]
            ended_at = max((result.call.started_at for result in stretch[-1].results), default=stretch[-1].at)
            stalls.append(_explain(own, context, ended_at, ongoing))
    return stalls


def main_cause(steps: Sequence[StaleStep]) -> tuple[StallCause, str]:
    """The commonest cause, and the commonest tool among the steps that have it."""
    cause = Counter(step.cause for step in steps).most_common(1)[0][0]
    return cause, Counter(step.tool for step in steps if step.cause == cause).most_common(1)[0][0]


def _stale_steps(context: Context, judge: StaleSteps) -> Iterator[StaleStep]:
    texts, asked_anew = deque(replies(context)), new_requests(context)
    for results in (*turns(context.results), None):
        while texts and (results is None or texts[0][0] < results[0].turn):
            turn, reply = texts.popleft()
            if step := judge.add_text(turn, context.model_calls[turn].started_at, reply, turn in asked_anew):
                yield step
        if results and (step := judge.add_calls(results)):
            yield step


def _explain(steps: list[StaleStep], context: Context, ended_at: int, ongoing: bool) -> Stall:
    cause, tool = main_cause(steps)
    wasted = {step.turn for step in steps if step.turn >= 0}
    results = [result for step in steps for result in step.results]
    tokens = input_of(wasted, context)
    return Stall(tool, cause, len(steps), results, steps[0].at, ended_at, ongoing, wasted, tokens)
