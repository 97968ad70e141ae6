"""One task, laid out for replay, and what a policy saves in it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from cachetools import LRUCache

from toolscope.analysis.tables.stacks import stack_of
from toolscope.analysis.task import Analysis, analyse
from toolscope.analysis.tokens.carried import running
from toolscope.analysis.tokens.results import Context, Result
from toolscope.replay.engine import ReplayedTotals, may_act, total
from toolscope.replay.harnesses import harness_of
from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.shrink import shrink, shrinks_results
from toolscope.replay.timeline import Timeline, ending_of, lay_out
from toolscope.settings import Price
from toolscope.store.codec import unpack
from toolscope.store.interface import Entry, StoreReader

_RECENT_RECORDS = 50_000


@dataclass(slots=True)
class Saving:
    """What a policy takes off the bill. A figure is negative for a loss."""

    tokens: float = 0
    read_tokens: float = 0
    stated_tokens: float = 0
    usd: float = 0
    decided_tokens: float = 0  # the part of `tokens` in tasks that have an outcome
    unbilled_tokens: float = 0  # further tokens, in calls whose usage is not known
    # What it adds: the price of its summaries, which `usd` allows for, and how often it masks or compacts.
    summary_usd: float = 0
    edits: float = 0

    def add(self, other: Saving, times: float = 1) -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name) * times)


class _Unbilled(NamedTuple):
    """A result in calls without usage. Where no model call is seen, it counts once."""

    result: Result
    tokens: int
    sends: int
    ended_by: WhatIf | None  # for a repeat in a loop


class ReplayTask:
    def __init__(self, key: int, analysis: Analysis, prices: Mapping[str, Price]) -> None:
        self.key, self.records = key, len(analysis.records)
        self.timelines = lay_out(analysis, prices)
        self._contexts = [list(own) for _, own in groupby(self.timelines, lambda line: line.setup.context)]
        self._recorded: dict[Context, ReplayedTotals] = {}
        self._savings: dict[Policy, Saving] = {}
        self._harness = harness_of(stack_of(analysis.records))
        self._decided = analysis.outcome != "unknown"
        self._unbilled = list(_unbilled(analysis))

    @property
    def size(self) -> tuple[float, float]:
        """What its input cost, and its tokens."""
        recorded = list(map(self._as_recorded, self._contexts))
        return sum(one.usd for one in recorded), sum(one.input_tokens for one in recorded)

    def saved(self, policy: Policy) -> Saving:
        if (saved := self._savings.get(policy)) is None:
            saved = self._savings[policy] = self._replay(policy)
        return saved

    def _replay(self, policy: Policy) -> Saving:
        saved = Saving(unbilled_tokens=self._unbilled_tokens(policy))
        for lines in self._contexts:
            if any(may_act(line, policy) for line in lines):
                before, after = self._as_recorded(lines), total(lines, policy)
                saved.tokens += before.input_tokens - after.input_tokens
                saved.read_tokens += before.read_tokens - after.read_tokens
                saved.stated_tokens += before.stated_tokens - after.stated_tokens
                saved.usd += before.usd - after.usd
                saved.summary_usd += after.summary_usd
                saved.edits += after.edits
        saved.decided_tokens = saved.tokens if self._decided else 0
        return saved

    def _as_recorded(self, lines: list[Timeline]) -> ReplayedTotals:
        if (context := lines[0].setup.context) not in self._recorded:
            self._recorded[context] = total(lines, Policy())
        return self._recorded[context]

    def _unbilled_tokens(self, policy: Policy) -> float:
        saved = 0.0
        for result, tokens, sends, ended_by in self._unbilled if shrinks_results(policy) else ():
            left = 0 if ended_by in policy.what_ifs else shrink(result, tokens, policy, self._harness).share
            saved += tokens * sends * (1 - left)
        return saved


# The tasks that were laid out last. A dashboard that follows a store then replays only those that have changed.
recent: LRUCache[tuple[Entry, str], ReplayTask] = LRUCache(_RECENT_RECORDS, attrgetter("records"))
_recent_lock = threading.Lock()


def read_tasks(
    reader: StoreReader, keys: Collection[int], prices: Mapping[str, Price]
) -> dict[int, ReplayTask]:
    """Another process may have pruned some."""
    versions = {key: (entry, repr(prices)) for key, entry in reader.entries(keys).items()}
    with _recent_lock:
        tasks = {key: recent[version] for key, version in versions.items() if version in recent}
    unread = versions.keys() - tasks.keys()
    for key, packed in reader.packed_tasks(unread).items() if unread else ():
        tasks[key] = task = ReplayTask(key, analyse(unpack(packed), reader.settings), prices)
        if task.records <= _RECENT_RECORDS:
            with _recent_lock:
                recent[versions[key]] = task
    return tasks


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
