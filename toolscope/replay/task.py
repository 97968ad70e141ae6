"""One task, laid out for replay, and what a policy saves in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from statistics import median
from typing import NamedTuple

from toolscope.analysis.tables.stacks import stack_of
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.carried import running
from toolscope.analysis.tokens.results import Result
from toolscope.replay.engine import may_act, total
from toolscope.replay.harnesses import harness_of
from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.shrink import shrink, shrinks_results
from toolscope.replay.timeline import ending_of, lay_out
from toolscope.settings import Price


@dataclass(slots=True)
class Saving:
    """What a policy takes off the bill. A figure is negative for a loss."""

    tokens: float = 0
    read_tokens: float = 0
    usd: float = 0
    decided_tokens: float = 0  # the part of `tokens` in tasks that have an outcome
    unbilled_tokens: float = 0  # further tokens, in calls whose usage is not known
    # What it adds: the price of its summaries, which `usd` allows for, and how often it masks or compacts.
    summary_usd: float = 0
    edits: float = 0

    def add(self, other: Saving, times: float = 1) -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(other, field.name) * times)


class _Unbilled(NamedTuple):
    """A result in calls without usage. Where no model call is seen, it counts once."""

    result: Result
    tokens: int
    sends: int
    ended_by: WhatIf | None  # for a repeat in a loop


class ReplayTask:
    def __init__(self, key: int, analysis: Analysis, prices: Mapping[str, Price]) -> None:
        self.key = key
        self.timelines = lay_out(analysis, prices)
        self.recorded = total(self.timelines, Policy())
        self._harness = harness_of(stack_of(analysis.records))
        self._decided = analysis.outcome != "unknown"
        self._unbilled = list(_unbilled(analysis))

    def saved(self, policy: Policy) -> Saving:
        saved = Saving(unbilled_tokens=self._unbilled_tokens(policy))
        changed = {line.setup.context for line in self.timelines if may_act(line, policy)}
        if lines := [line for line in self.timelines if line.setup.context in changed]:
            before = self.recorded if len(lines) == len(self.timelines) else total(lines, Policy())
            after = total(lines, policy)
            saved.tokens = before.input_tokens - after.input_tokens
            saved.read_tokens = before.read_tokens - after.read_tokens
            saved.usd = before.usd - after.usd
            saved.decided_tokens = saved.tokens if self._decided else 0
            saved.summary_usd, saved.edits = after.summary_usd, after.edits
        return saved

    def _unbilled_tokens(self, policy: Policy) -> float:
        saved = 0.0
        for result, tokens, sends, ended_by in self._unbilled if shrinks_results(policy) else ():
            left = 0 if ended_by in policy.what_ifs else shrink(result, tokens, policy, self._harness).share
            saved += tokens * sends * (1 - left)
        return saved


def real_summary(tasks: Iterable[ReplayTask]) -> int:
    """The size of the summaries that the agent itself has written, in round thousands. 0 if it wrote none."""
    sizes = [line.summary for task in tasks for line in task.timelines if line.summary > 0]
    return max(1000, int(round(median(sizes), -3))) if sizes else 0


def _unbilled(analysis: Analysis) -> Iterator[_Unbilled]:
    sees_model_calls = any(context.model_calls for context in analysis.contexts)
    for context in analysis.contexts:
        calls = context.model_calls
        without_usage = running(call.input_tokens is None and call.usage_gap != "error" for call in calls)
        if sees_model_calls and not without_usage[-1]:
            continue
        repeats = {
            result: ending_of(loop)
            for loop in analysis.loops[context]
            for result in loop.results[loop.cycle :]
        }
        for result in () if sees_model_calls else context.results:
            yield _Unbilled(result, result.tokens or 0, 1, repeats.get(result))
        for stay in context.stays if sees_model_calls else ():
            if sends := round(without_usage[min(stay.end, len(calls))] - without_usage[stay.start]):
                yield _Unbilled(stay.result, stay.tokens or 0, sends, repeats.get(stay.result))
