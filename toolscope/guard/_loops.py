"""`break_loops`: the analysis's own rule, applied while the agent runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from toolscope.analysis.detect.cuts import find_cuts
from toolscope.analysis.detect.loops import MIN_ROUNDS, Cause, cause_of, past_allowance
from toolscope.analysis.detect.stalls import StallCause
from toolscope.guard._history import RunningLoop, add_step, follow_calls
from toolscope.guard._limit import GuardError, check_count, current_settings
from toolscope.guard._payload import Payload
from toolscope.guard._wrap import Guard, GuardedCall, takes_a_tool

Action = Literal["tell", "raise"]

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


@takes_a_tool
def break_loops(
    *, rounds: int = MIN_ROUNDS, action: Action = "tell", stalls: bool = False, experiment: str | None = None
) -> Guard:
    """Once a loop has gone round `rounds` times, "tell" the model so, or "raise" `LoopError`.

    With `stalls`, do the same once the task has stalled, by the thresholds in the settings.
    """
    check_count("rounds", rounds or 0, MIN_ROUNDS)
    if action not in ("tell", "raise"):
        raise GuardError(f'action is "tell" or "raise", not {action!r}.')
    follow_calls(stalls=stalls)
    return BreakLoops(rounds, action, stalls, experiment=experiment)


@dataclass
class BreakLoops(Guard):
    rounds: int
    action: Action
    stalls: bool
    name = "break_loops"
    compares_arguments = True

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        loop, stall = add_step(request, payload.content)
        if loop is not None:
            return self._on_loop(loop, payload, request)
        if not self.stalls or stall is None:
            return None
        steps, cause = stall
        if self.action == "raise":
            return StallError(request.tool, steps, cause)
        note = (
            f"[toolscope: you have made {steps} recent calls that brought nothing new. {_WHY_STALLED[cause]}]"
        )
        return payload.with_text(f"{payload.text}\n\n{note}")

    def _on_loop(self, loop: RunningLoop, payload: Payload, request: GuardedCall) -> Any:
        cycle, rounds, seconds = loop
        cause, _ = cause_of(cycle, find_cuts(cycle * MIN_ROUNDS), seconds / (rounds - 1))
        if rounds < self.rounds or (
            cause == "polling" and not past_allowance(current_settings().polling, rounds, seconds, None)
        ):
            return None
        if self.action == "raise":
            return LoopError(request.tool, rounds, cause)
        what = "this call" if len(cycle) == 1 else f"the same {len(cycle)} calls"
        note = f"[toolscope: you have made {what} {rounds} times and got the same result. {_WHY[cause]}]"
        return payload.with_text(f"{payload.text}\n\n{note}")
