"""Loops: a cycle of 1 to 5 calls, same arguments and same results, going round 3 times or more."""

from __future__ import annotations

import functools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal

from toolscope.analysis.tokens.results import Context, Result
from toolscope.measure import identity_hash
from toolscope.records import Truncation
from toolscope.settings import Polling

Cause = Literal["silent_truncation", "truncation", "empty_result", "error", "polling", "unchanged_result"]
Signature = tuple[str, int, int]
Cuts = Mapping[Result, tuple[Truncation, str]]

MAX_CYCLE = 5
MIN_ROUNDS = 3
# Fetching a result again after it was compacted away is no loop, until it has happened this often.
_ROUNDS_ACROSS_COMPACTION = 10
# Rounds this far apart are someone waiting, whatever the tool is called.
SLOW_ROUND_SECONDS = 60
# A few polls never use up the allowance, however far apart or dear they are.
_FREE_POLLS = 6
_POLLING_NAME = re.compile(
    r"(?:(?<![a-z])(?:poll|a?wait|sleep|watch)|Poll|Wait|Sleep|Watch)(?![a-z])|(?i:(?:bash|task)_?output|write_stdin)"
)


@dataclass(slots=True)
class Loop:
    results: list[Result]
    cycle: int
    cause: Cause
    culprit: Result
    wasted_turns: set[int]  # the model calls that asked for the second and later rounds
    wasted_tokens: int | None


def signature(result: Result) -> Signature | None:
    """Equal for the same call with the same result. None when either is unknown."""
    call = result.call
    # As returned, where that was seen: harnesses append their own warnings to repeated results.
    size = call.result if call.result is not None and call.result.digest else result.size
    if call.arguments is None:
        return None
    arguments = call.arguments.stable_digest or call.arguments.digest
    if size is None or not size.digest:
        # The conventions put no result on a failed call's span.
        return (call.tool, arguments, identity_hash(call.error)) if call.error else None
    return call.tool, arguments, size.stable_digest or size.digest


def steps(context: Context) -> list[Result]:
    """A context's results, with duplicates in one turn counted once."""
    kept: list[Result] = []
    for turn in turns(context.results):
        if len(turn) == 1:
            kept += turn
        else:
            # Parallel calls finish in any order.
            unique = {signature(result) or ("", 0, -position): result for position, result in enumerate(turn)}
            kept += (unique[key] for key in sorted(unique))
    return kept


def replies(context: Context) -> list[tuple[int, int]]:
    """Each turn without a tool call that was answered, with the hash of the answer.

    Text that arrives beside a tool's result is left out: it is the harness's, such as a reminder.
    """
    calling = {result.turn for result in context.results}
    return [
        (turn, following.user_digest)
        for turn, (call, following) in enumerate(pairwise(context.model_calls))
        if following.user_digest and turn not in calling and not call.issued
    ]


def new_requests(context: Context) -> set[int]:
    """The turns that the user answered with something new. A user who repeats one message asks for nothing new."""
    answered = replies(context)
    times = Counter(reply for _, reply in answered)
    return {turn for turn, reply in answered if times[reply] == 1}


def find_cycles(context: Context, cuts: Cuts) -> list[Loop]:
    """Every cycle that goes round often enough. `is_loop` says which of them are loops."""
    results, cycles = steps(context), Cycles()
    asked = deque(sorted(new_requests(context)))
    for result in results:
        while asked and asked[0] < result.turn:
            asked.popleft()
            cycles.interrupt()
        cycles.add(result)
    return [_explain(results[start:end], cycle, context, cuts) for start, end, cycle in cycles.found]


def is_loop(cycle: Loop, polling: Polling) -> bool:
    rounds = len(cycle.results) // cycle.cycle
    return cycle.cause != "polling" or past_allowance(
        polling, rounds, _seconds(cycle.results), cycle.wasted_tokens
    )


def turns(results: Iterable[Result]) -> Iterator[list[Result]]:
    """The results, grouped by the turn that asked for them."""
    for turn, members in groupby(results, key=lambda result: result.turn):
        if turn >= 0:
            yield list(members)
            continue
        # With no model call to go by, calls that overlap in time are one turn.
        group: list[Result] = []
        busy_until = 0
        for result in members:
            if group and result.call.started_at >= busy_until:
                yield group
                group = []
            group.append(result)
            busy_until = max(busy_until, result.call.ended_at)
        yield group


class Cycles:
    """Finds loops a step at a time, looking only backwards, so that it can follow a running agent too."""

    def __init__(self) -> None:
        self.found: list[tuple[int, int, int]] = []  # (start, end, cycle length) of each loop
        self.steps = 0
        self.results: deque[Result] = deque(maxlen=MAX_CYCLE)
        self.signatures: deque[Signature | None] = deque(maxlen=MAX_CYCLE)
        # For each length, how many calls in a row repeat the one that far back.
        self._repeated = [0] * (MAX_CYCLE + 1)
        # The same, counting only repeats of results still in the context.
        self._while_held = [0] * (MAX_CYCLE + 1)

    def add(self, result: Result) -> None:
        current = signature(result)
        self.steps += 1
        if current is None or current not in self.signatures:
            self._repeated, self._while_held = [0] * (MAX_CYCLE + 1), [0] * (MAX_CYCLE + 1)
        else:
            for length in range(1, len(self.signatures) + 1):
                same = current == self.signatures[-length]
                self._repeated[length] = self._repeated[length] + 1 if same else 0
                held = same and self.results[-length].gone_at > result.turn
                self._while_held[length] = self._while_held[length] + 1 if held else 0
            self._extend()
        self.results.append(result)
        self.signatures.append(current)

    def interrupt(self) -> None:
        """No cycle reaches back past this point."""
        self.results.clear()
        self.signatures.clear()

    def _extend(self) -> None:
        found, end, repeated = self.found, self.steps, self._repeated
        if found and found[-1][1] == end - 1 and repeated[found[-1][2]]:
            found[-1] = (found[-1][0], end, found[-1][2])
            return
        for length in range(1, MAX_CYCLE + 1):
            thrashing = repeated[length] >= (_ROUNDS_ACROSS_COMPACTION - 1) * length
            start = end - length - (repeated if thrashing else self._while_held)[length]
            # A longer cycle takes in the short loops that it is made of.
            outside = len(found)
            while outside and found[outside - 1][0] >= start:
                outside -= 1
            start = max(start, found[outside - 1][1] if outside else 0)
            if end - start >= MIN_ROUNDS * length:
                found[outside:] = [(start, end, length)]
                return


def _explain(results: list[Result], cycle: int, context: Context, cuts: Cuts) -> Loop:
    wasted = {result.turn for result in results[cycle:] if result.turn >= 0}
    cause, culprit = cause_of(results[:cycle], cuts, _seconds(results) / (len(results) / cycle - 1))
    return Loop(results, cycle, cause, culprit, wasted, input_of(wasted, context))


def input_of(turns: Iterable[int], context: Context) -> int | None:
    """None if none of these model calls has usage."""
    inputs = [tokens for turn in turns if (tokens := context.model_calls[turn].input_tokens) is not None]
    return sum(inputs) if inputs else None


def cause_of(cycle: Sequence[Result], cuts: Cuts, seconds_a_round: float) -> tuple[Cause, Result]:
    ranked = sorted(cycle, key=lambda result: -(result.tokens or 0))
    tests: tuple[tuple[Cause, list[Result]], ...] = (
        (
            "silent_truncation",
            [result for result in ranked if result in cuts and cuts[result][0] == "silent"],
        ),
        ("truncation", [result for result in ranked if result in cuts]),
        ("polling", [result for result in ranked if waits(result)]),
        ("error", [result for result in ranked if failed(result)]),
        ("polling", ranked if seconds_a_round >= SLOW_ROUND_SECONDS else []),
        ("empty_result", [result for result in ranked if result.size and result.size.empty]),
    )
    return next(((cause, hits[0]) for cause, hits in tests if hits), ("unchanged_result", ranked[0]))


def failed(result: Result) -> bool:
    return bool(result.call.error or (result.size and result.size.reads_as_error))


def waits(result: Result) -> bool:
    call = result.call
    if call.arguments and call.arguments.waits:
        return True
    polls = (result.size and result.size.pending) or _is_named_for_polling(call.tool)
    return bool(polls) and not failed(result)


@functools.lru_cache(maxsize=1024)
def _is_named_for_polling(tool: str) -> bool:
    return _POLLING_NAME.search(tool) is not None


def _seconds(results: list[Result]) -> float:
    return (results[-1].call.started_at - results[0].call.started_at) / 1e9


def past_allowance(allowance: Polling, rounds: int, seconds: float, tokens: int | None) -> bool:
    spent = seconds > allowance.seconds or (tokens or 0) > allowance.tokens
    return rounds > allowance.rounds or (spent and rounds > _FREE_POLLS)
