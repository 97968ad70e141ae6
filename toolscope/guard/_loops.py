"""`break_loops`: the analysis's own rule, applied while the agent runs."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, overload

from cachetools import LRUCache

from toolscope.analysis.detect.cuts import find_cuts
from toolscope.analysis.detect.loops import (
    MAX_CYCLE,
    MIN_ROUNDS,
    Cause,
    Cycles,
    cause_of,
    past_allowance,
    signature,
)
from toolscope.analysis.detect.stalls import StaleSteps, StallCause, main_cause
from toolscope.analysis.tokens.results import Result
from toolscope.guard._limit import GuardError, check_count, current_settings
from toolscope.guard._payload import Payload
from toolscope.guard._wrap import UNCHANGED, Guard, GuardedCall, Raise, T, guarded
from toolscope.instrument.calls import Call, current_call, watchers
from toolscope.instrument.jobs import ToolJob
from toolscope.instrument.runtime import active, current_scope
from toolscope.measure import Content, Measurer
from toolscope.records import Record, ToolCall
from toolscope.settings import Settings

Action = Literal["tell", "raise"]

# Past this many, the task that has been quiet for longest is forgotten.
_TASKS = 2000
# The most steps that a loop can have behind it when it is found.
_LOOK_BACK = MAX_CYCLE * MIN_ROUNDS
# Of each task, this many calls and results are remembered to find stalls.
_STALL_MEMORY = 128
_WHY: dict[Cause, str] = {
    "silent_truncation": "The result is cut off, and is cut at the same place each time. Narrow the request.",
    "truncation": "The result is a part, and the same call gives the same part. Follow its notice.",
    "empty_result": "The result is empty, and will stay so. Change the arguments, or report that there is none.",
    "error": "The call fails in the same way each time. Change the arguments, or report the error.",
    "polling": "You have waited long enough and nothing has changed. Stop, and report where things stand.",
    "unchanged_result": "Nothing has changed. Use the result that you have, or try something else.",
}
_WHY_STALLED: dict[StallCause, str] = {
    "error": "The same error keeps coming back. Read it again and change your approach, or report the error.",
    "edit_and_fail": "Your edits do not change the error. Find its cause before you edit again.",
    "repeated_calls": "You already have these results. Use them, or try something else.",
    "same_result": "Changing the arguments does not change the result. Try another tool or another approach.",
}


class LoopError(Exception):
    """Raised by `break_loops(action="raise")`."""

    def __init__(self, tool: str, rounds: int, cause: str) -> None:
        super().__init__(tool, rounds, cause)
        self.tool, self.rounds, self.cause = tool, rounds, cause

    def __str__(self) -> str:
        return f"{self.tool} is in a loop: {self.rounds} rounds with the same results ({self.cause})."


class StallError(LoopError):
    """Raised for a stall. `rounds` is the number of recent steps that brought nothing new."""

    def __str__(self) -> str:
        return f"{self.tool} has stalled: {self.rounds} recent steps brought nothing new ({self.cause})."


@overload
def break_loops(
    tool: T, /, *, rounds: int = ..., action: Action = ..., stalls: bool = ..., experiment: str | None = ...
) -> T: ...
@overload
def break_loops(
    *, rounds: int = ..., action: Action = ..., stalls: bool = ..., experiment: str | None = ...
) -> Callable[[T], T]: ...
def break_loops(
    tool: Any = None,
    /,
    *,
    rounds: int = MIN_ROUNDS,
    action: Action = "tell",
    stalls: bool = False,
    experiment: str | None = None,
) -> Any:
    """Once a loop has gone round `rounds` times, "tell" the model so, or "raise" `LoopError`.

    With `stalls`, do the same once the task has stalled, by the thresholds in the settings.
    """
    check_count("rounds", rounds or 0, MIN_ROUNDS)
    if action not in ("tell", "raise"):
        raise GuardError(f'action is "tell" or "raise", not {action!r}.')
    global _stalls_wanted
    _stalls_wanted = _stalls_wanted or stalls
    if _watch not in watchers:
        watchers.append(_watch)
    return guarded(tool, BreakLoops(rounds, action, stalls), experiment)


@dataclass
class BreakLoops(Guard):
    rounds: int
    action: Action
    stalls: bool
    name = "break_loops"
    compares_arguments = True

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        settings, call = current_settings(), current_call.get()
        step, history = _step(request, payload.content, call), _history(call)
        for waiting in history.waiting.copy():
            waiting.measure_now()
        with _lock:
            history.catch_up()
            if self.stalls:
                history.look_for_stalls()
            if call is None or not call.watched:  # of two such guards on one tool, the first adds the step
                history.add(step)
            if call is not None:
                call.watched = True
            loop, stall = history.current(), history.stall()
        if loop is not None:
            return self._on_loop(loop, payload, request, settings)
        if not self.stalls or stall is None:
            return UNCHANGED
        steps, cause = stall
        if self.action == "raise":
            return Raise(StallError(request.tool, steps, cause))
        note = (
            f"[toolscope: you have made {steps} recent calls that brought nothing new. {_WHY_STALLED[cause]}]"
        )
        return payload.with_text(f"{payload.text}\n\n{note}")

    def _on_loop(self, loop: _RunningLoop, payload: Payload, request: GuardedCall, settings: Settings) -> Any:
        cycle, rounds, seconds = loop
        cause, _ = cause_of(cycle, find_cuts(cycle * MIN_ROUNDS), seconds / (rounds - 1))
        if rounds < self.rounds or (
            cause == "polling" and not past_allowance(settings.polling, rounds, seconds, None)
        ):
            return UNCHANGED
        if self.action == "raise":
            return Raise(LoopError(request.tool, rounds, cause))
        what = "this call" if len(cycle) == 1 else f"the same {len(cycle)} calls"
        note = f"[toolscope: you have made {what} {rounds} times and got the same result. {_WHY[cause]}]"
        return payload.with_text(f"{payload.text}\n\n{note}")


class _RunningLoop(NamedTuple):
    cycle: list[Result]
    rounds: int
    seconds: float


class _WaitingStep:
    """Another tool's call. The recorder measures it in the background, so that tool is not held up."""

    def __init__(self, job: ToolJob) -> None:
        self.job: ToolJob | None = job
        self.records: list[Record] = []

    def fill(self, records: list[Record]) -> None:
        if (job := self.job) is not None:
            self.records = records
            self.job = job.on_measured = None

    def measure_now(self) -> None:
        """For a guard that needs the step before the recorder has come to it."""
        if (job := self.job) is not None:
            self.fill(list(job.records(_rough_measurer())))


class _History:
    """The last few steps of one task."""

    def __init__(self, owner: object) -> None:
        self._owner = owner  # while it is held, its id cannot be reused
        self._cycles = Cycles()
        self._times: deque[int] = deque(maxlen=_LOOK_BACK)
        self._loop_start, self._loop_started_at = -1, 0  # the latest loop's first step, and its time
        self._stale: StaleSteps | None = None
        self._last_was_stale = False
        self.waiting: deque[_WaitingStep] = deque(maxlen=_STALL_MEMORY)

        if _stalls_wanted:
            self.look_for_stalls()

    def look_for_stalls(self) -> None:
        self._stale = self._stale or StaleSteps(current_settings().stalls, _STALL_MEMORY)

    def catch_up(self) -> None:
        """Add the waiting steps that have been measured, in the order of their calls."""
        while self.waiting and self.waiting[0].job is None:
            for record in self.waiting.popleft().records:
                if isinstance(record, ToolCall):
                    self.add(Result(record, record.result))

    def add(self, step: Result) -> None:
        cycles = self._cycles
        # Duplicates that run side by side are one turn.
        for earlier, same in zip(cycles.results, cycles.signatures, strict=True):
            if earlier.call.ended_at > step.call.started_at and same == signature(step):
                return
        cycles.add(step)
        self._last_was_stale = bool(self._stale and self._stale.add_calls([step]))
        self._times.append(step.call.started_at)
        del cycles.found[:-_LOOK_BACK]
        if cycles.found and (start := cycles.found[-1][0]) != self._loop_start:
            steps_back = min(cycles.steps - start, len(self._times))
            self._loop_start, self._loop_started_at = start, self._times[-steps_back]

    def stall(self) -> tuple[int, StallCause] | None:
        """The stale steps and cause of the stall that the last step is in. A new result is left alone."""
        if self._stale and self._stale.stalled and self._last_was_stale:
            return len(self._stale.window), main_cause(self._stale.window)[0]
        return None

    def current(self) -> _RunningLoop | None:
        """The loop that the last step is in."""
        cycles = self._cycles
        if not cycles.found or cycles.found[-1][1] != cycles.steps:
            return None
        start, end, length = cycles.found[-1]
        return _RunningLoop(
            list(cycles.results)[-length:],
            (end - start) // length,
            (self._times[-1] - self._loop_started_at) / 1e9,
        )


_histories: LRUCache[Hashable, _History] = LRUCache(_TASKS)
_measurer: Measurer | None = None
_stalls_wanted = False  # finding stalls takes memory for each task
_lock = threading.RLock()


def _owner(call: Call | None) -> tuple[Hashable, object]:
    """One `with task(...)` block; else the trace; else the process."""
    scope = current_scope.get()
    if scope is None and call is not None and call.common["parent_id"]:
        return call.common["trace_id"], None
    owner = scope or active()
    return id(owner), owner


def _history(call: Call | None) -> _History:
    key, owner = _owner(call)
    with _lock:
        if key not in _histories:
            _histories[key] = _History(owner)
        return _histories[key]


def _step(request: GuardedCall, content: Content, call: Call | None) -> Result:
    """A call, measured as its record will be, so that `signature` finds the repeats that the report finds."""
    measurer, now = _rough_measurer(), time.time_ns()
    record = ToolCall(
        id="",
        task_id="",
        tool=request.tool,
        arguments=measurer.arguments(request.arguments, request.tool),
        started_at=call.common["started_at"] if call else now,
        ended_at=now,
    )
    return Result(record, measurer.result(content))


def _rough_measurer() -> Measurer:
    """One that counts no tokens, since this is the agent's thread. It remembers the results that repeat."""
    global _measurer
    settings, measurer = current_settings(), _measurer
    if measurer is None or measurer.settings is not settings:
        measurer = _measurer = Measurer(settings, rough=True)
    return measurer


def _watch(call: Call, job: ToolJob) -> None:
    """Other tools' calls are steps too: a test that is run again after each edit is no loop."""
    history, step = _history(call), _WaitingStep(job)

    def on_measured(records: list[Record]) -> None:
        step.fill(records)
        with _lock:
            history.catch_up()

    job.on_measured = on_measured
    with _lock:
        history.waiting.append(step)


def _after_fork() -> None:
    """The measuring thread may have held the lock, and the child has no such thread."""
    global _lock, _measurer
    _lock, _measurer = threading.RLock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
