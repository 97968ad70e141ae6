"""The latest steps of each running task, in which `break_loops` looks for a loop or a stall."""

from __future__ import annotations

import functools
import time
from collections import deque
from typing import NamedTuple

from cachetools import LRUCache

from toolscope.analysis.detect.loops import MAX_CYCLE, MIN_ROUNDS, Cycles, signature
from toolscope.analysis.detect.stalls import StaleSteps, StallCause, main_cause
from toolscope.analysis.tokens.results import Result
from toolscope.guard._limit import current_settings
from toolscope.guard._wrap import GuardedCall
from toolscope.instrument.calls import Call, current_call, watchers
from toolscope.instrument.jobs import ToolJob
from toolscope.instrument.runtime import active
from toolscope.instrument.scopes import current_scope
from toolscope.measure import Content, Measurer
from toolscope.measure.forks import ForkSafeLock, after_fork
from toolscope.records import Record, ToolCall

# Past this many, the task that has been quiet for longest is forgotten.
_TASKS = 2000
# The most steps that a loop can have behind it when it is found.
_LOOK_BACK = MAX_CYCLE * MIN_ROUNDS
# Of each task, this many calls and results are remembered to find stalls.
_STALL_MEMORY = 128


class RunningLoop(NamedTuple):
    cycle: list[Result]
    rounds: int
    seconds: float


class RunningStall(NamedTuple):
    stale_steps: int
    cause: StallCause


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
            self.fill(list(job.records(_rough_measurer(active()))))


class _TaskHistory:
    """The last few steps of one task."""

    def __init__(self, owner: object) -> None:
        self._owner = owner  # while it is held, its id cannot be reused
        self._cycles = Cycles()
        self._times: deque[int] = deque(maxlen=_LOOK_BACK)
        self._loop_start, self._loop_started_at = -1, 0  # the latest loop's first step, and its time
        self._stale: StaleSteps | None = None
        self._last_was_stale = False
        self.waiting: deque[_WaitingStep] = deque(maxlen=_STALL_MEMORY)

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
        if _stalls_wanted and self._stale is None:
            self._stale = StaleSteps(current_settings().stalls, _STALL_MEMORY)
        self._last_was_stale = bool(self._stale and self._stale.add_calls([step]))
        self._times.append(step.call.started_at)
        del cycles.found[:-_LOOK_BACK]
        if cycles.found and (start := cycles.found[-1][0]) != self._loop_start:
            steps_back = min(cycles.steps - start, len(self._times))
            self._loop_start, self._loop_started_at = start, self._times[-steps_back]

    def stall(self) -> RunningStall | None:
        """The stall that the last step is in. A new result is left alone."""
        if self._stale and self._stale.stalled and self._last_was_stale:
            return RunningStall(len(self._stale.window), main_cause(self._stale.window)[0])
        return None

    def current(self) -> RunningLoop | None:
        """The loop that the last step is in."""
        cycles = self._cycles
        if not cycles.found or cycles.found[-1][1] != cycles.steps:
            return None
        start, end, length = cycles.found[-1]
        return RunningLoop(
            list(cycles.results)[-length:],
            (end - start) // length,
            (self._times[-1] - self._loop_started_at) / 1e9,
        )


_histories: LRUCache[str | int, _TaskHistory] = LRUCache(_TASKS)
_stalls_wanted = False  # finding stalls takes memory for each task
_lock = ForkSafeLock()


def follow_calls(*, stalls: bool) -> None:
    """From now on, every wrapped tool's calls are steps."""
    global _stalls_wanted
    _stalls_wanted = _stalls_wanted or stalls
    if _watch not in watchers:
        watchers.append(_watch)


def add_step(request: GuardedCall, content: Content) -> tuple[RunningLoop | None, RunningStall | None]:
    """Add a guarded tool's own call, and say what it is a part of."""
    call = current_call.get()
    step, history = _step(request, content, call), _history(call)
    for waiting in history.waiting.copy():
        waiting.measure_now()
    with _lock:
        history.catch_up()
        if call is None or not call.watched:  # of two such guards on one tool, the first adds the step
            history.add(step)
        if call is not None:
            call.watched = True
        return history.current(), history.stall()


def _history(call: Call | None) -> _TaskHistory:
    """That of one `with task(...)` block; else of the trace; else of the process."""
    scope = current_scope.get()
    owner = scope or active()
    key = call.common["trace_id"] if scope is None and call and call.common["parent_id"] else id(owner)
    with _lock:
        if key not in _histories:
            _histories[key] = _TaskHistory(owner)
        return _histories[key]


def _step(request: GuardedCall, content: Content, call: Call | None) -> Result:
    """A call, measured as its record will be, so that `signature` finds the repeats that the report finds."""
    measurer, now = _rough_measurer(active()), time.time_ns()
    record = ToolCall(
        id="",
        task_id="",
        tool=request.tool,
        arguments=measurer.arguments(request.arguments, request.tool),
        started_at=call.common["started_at"] if call else now,
        ended_at=now,
    )
    return Result(record, measurer.result(content))


@functools.lru_cache(maxsize=1)
def _rough_measurer(runtime: object) -> Measurer:
    """One that counts no tokens, since this is the agent's thread. It remembers the results that repeat."""
    return Measurer(current_settings(), rough=True)


# A measurer has a lock, which another thread may hold at the moment of a fork.
after_fork(_rough_measurer.cache_clear)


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
