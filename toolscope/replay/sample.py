"""Prices a policy over an agent's tasks: over all of them, or over a seeded sample that stands for all.

What was recorded is always the store's own figure, and only savings are estimated. Each policy has its own sample,
drawn by priority sampling from the tasks that it acts on. A task in which it moves many tokens is more likely to be
drawn and then stands for fewer others, so a few runaways cannot be missed or counted many times over.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeVar

from toolscope.replay.agents import Agent
from toolscope.replay.harnesses import harness_of
from toolscope.replay.memo import Memo
from toolscope.replay.policy import Policy
from toolscope.replay.reach import reaches_of
from toolscope.replay.task import ReplayTask, Saving, read_tasks, real_summary
from toolscope.settings import Settings
from toolscope.store.queries import costs
from toolscope.store.queries import replay as queries
from toolscope.store.queries.replay import Reach
from toolscope.store.queries.sums import CacheLoss

T = TypeVar("T")

# Reading a task costs about as much as this many of its calls.
_TASK_OVERHEAD_CALLS = 4
_Z_95 = 1.96
# Fewer tasks say little about the rest, so a sample grows to this many, up to a number of calls.
_ENOUGH_TASKS = 10
_STRETCHED_CALLS = 20_000
# A call takes about 50 microseconds to read. In a large store, the report's queries need most of its second.
_QUICK_SAMPLE_CALLS = 20_000
_LARGE_STORE_CALLS = 200_000
_LARGE_STORE_SAMPLE_CALLS = 2000
# A saving is unclear while its margin is over this share of it, unless it is surely a slight share of the bill.
_CLEAR_MARGIN, _SLIGHT_SHARE = 0.3, 0.01
_GROWTH = 4
_MOST_QUICK_CALLS = 40_000


class Recorded(NamedTuple):
    """The store's own sums. Dollars are None when no model has a price."""

    input_tokens: int
    read_tokens: int
    stated_tokens: int  # of the calls that say how much of their input was cached
    input_usd: float | None
    usd: float | None  # with the output

    @classmethod
    def of(cls, usage: Sequence[costs.UsageSums]) -> Recorded:
        priced = [row for row in usage if row["output_usd"] is not None]
        input_usd = sum(
            (row["fresh_input_usd"] or 0) + (row["cache_read_usd"] or 0) + (row["cache_write_usd"] or 0)
            for row in priced
        )
        return cls(
            sum(row["input_tokens"] for row in usage),
            sum(row["cache_read_tokens"] for row in usage),
            sum(row["cache_stated_tokens"] for row in usage),
            input_usd if priced else None,
            input_usd + sum(row["output_usd"] or 0 for row in priced) if priced else None,
        )


class Estimate(NamedTuple):
    saved: Saving
    margin_usd: float = 0  # half the 95% interval of the saving
    sampled_tasks: int = 0  # 0 when every task that the policy acts on was replayed
    example: int = 0  # the key of the task that saves most
    example_saving: tuple[float, float] = (0, 0)  # in dollars and tokens


class _Drawn(NamedTuple):
    task: ReplayTask
    chance: float = 1  # of being in the sample
    weight: float = 1


class Sample:
    """One agent's tasks. None is read before a policy needs it."""

    def __init__(
        self, agent: Agent, settings: Settings, calls: int | None, seed: int, memo: Memo | None
    ) -> None:
        """Without `calls`, a sample starts small, and grows while it leaves a saving unclear."""
        self.agent, self.harness = agent, harness_of(agent.stack)
        self._settings, self._seed = settings, seed
        self._calls, self._most_calls = calls or _quick_size(agent), calls or _MOST_QUICK_CALLS
        self._memo = memo
        self._draws: dict[tuple[int, tuple[Reach, ...]], tuple[list[_Drawn], float]] = {}
        self._tasks: dict[int, ReplayTask] = {}
        self._estimates: dict[Policy, Estimate] = {}

    @cached_property
    def usage(self) -> list[costs.UsageSums]:
        return costs.usage(self.agent.selection, costs.Costs(self._settings.prices))

    @cached_property
    def recorded(self) -> Recorded:
        return Recorded.of(self.usage)

    @cached_property
    def largest_input(self) -> int:
        return queries.largest_input(self.agent.selection)

    def typical_tasks(self) -> list[ReplayTask]:
        """Those with usage, or a sample of them in which the costly ones are likely to be."""
        return [drawn.task for drawn in self._draw([Reach("input")], self._calls)[0] if drawn.task.timelines]

    def tasks_under(self, policy: Policy) -> list[ReplayTask]:
        """These include the tasks that the policy acts on, or a sample of those."""
        return [drawn.task for drawn in self._draw(reaches_of(policy, self.harness), self._calls)[0]]

    def estimate(self, policy: Policy) -> Estimate:
        if policy not in self._estimates:
            self._estimates[policy] = self._remembered(policy, Estimate, lambda: self._estimate(policy))
        return self._estimates[policy]

    def real_summary(self, policy: Policy) -> int:
        """The size of the summaries that the agent itself has written where the policy acts. 0 if it wrote none."""
        return self._remembered(("summary", policy), int, lambda: real_summary(self.tasks_under(policy)))

    def gain(self, policy: Policy) -> float:
        """The share of the bill that it saves, or of the input tokens where they have no price.

        A saving that a sample cannot tell from none is no gain.
        """
        estimate = self.estimate(policy)
        if self.recorded.usd and (saving := estimate.saved.usd):
            return (saving if saving > estimate.margin_usd else min(0, saving)) / self.recorded.usd
        return estimate.saved.tokens / (self.recorded.input_tokens or 1)

    @property
    def replayed_tasks(self) -> int:
        """Of those with usage."""
        return (
            self.agent.measured_tasks
            if self.is_whole
            else sum(bool(task.timelines) for task in self._tasks.values())
        )

    @cached_property
    def cache_losses(self) -> list[CacheLoss]:
        return costs.cache_losses(self.agent.selection, costs.Costs(self._settings.prices))

    @property
    def is_whole(self) -> bool:
        return self.agent.calls + _TASK_OVERHEAD_CALLS * self.agent.tasks <= self._calls

    def _remembered(self, what: object, kind: type[T], work_out: Callable[[], T]) -> T:
        if self._memo is None:
            return work_out()
        selection = self.agent.selection
        runs = (selection.reader.revision, selection.filter, self._calls, self._seed, self._settings.prices)
        return self._memo.get((runs, what), kind, work_out)

    @cached_property
    def _every_task(self) -> list[_Drawn]:
        return [_Drawn(task) for task in self._read(queries.task_keys(self.agent.selection)).values()]

    def _estimate(self, policy: Policy) -> Estimate:
        calls = self._calls
        while self._is_unclear(estimate := self._estimate_from(policy, calls)) and calls < self._most_calls:
            calls = min(_GROWTH * calls, self._most_calls)
        return estimate

    def _is_unclear(self, estimate: Estimate) -> bool:
        saving, margin = estimate.saved.usd, estimate.margin_usd
        return margin > _CLEAR_MARGIN * abs(saving) and saving + margin > _SLIGHT_SHARE * (
            self.recorded.usd or 0
        )

    def _estimate_from(self, policy: Policy, calls: int) -> Estimate:
        drawn, all_weight = self._draw(reaches_of(policy, self.harness), calls)
        if not drawn:
            return Estimate(Saving())
        # This makes the sample's weight the known total.
        scale = all_weight / sum(one.weight / one.chance for one in drawn) if all_weight else 1
        savings, saved = [one.task.saved(policy) for one in drawn], Saving()
        for one, saving in zip(drawn, savings, strict=True):
            saved.add(saving, scale / one.chance)
        usd_per_weight = saved.usd / (all_weight or 1)
        variance = sum(
            (1 - one.chance) * ((saving.usd - usd_per_weight * one.weight) * scale / one.chance) ** 2
            for one, saving in zip(drawn, savings, strict=True)
        )
        most, example = max(
            ((saving.usd, saving.tokens + saving.unbilled_tokens), one.task.key)
            for one, saving in zip(drawn, savings, strict=True)
        )
        return Estimate(saved, _Z_95 * math.sqrt(variance), len(drawn) if all_weight else 0, example, most)

    def _draw(self, reaches: Sequence[Reach], calls: int) -> tuple[list[_Drawn], float]:
        """The tasks, and the weight of all that they stand for, which is 0 when they stand only for themselves."""
        if not reaches:
            return [], 0
        if self.is_whole:
            return self._every_task, 0
        if (key := (calls, tuple(reaches))) not in self._draws:
            self._draws[key] = self._draw_some(reaches, calls)
        return self._draws[key]

    def _draw_some(self, reaches: Sequence[Reach], calls: int) -> tuple[list[_Drawn], float]:
        limit = max(calls // _TASK_OVERHEAD_CALLS, _ENOUGH_TASKS) + 2
        rows = queries.draw(self.agent.selection, self._seed, limit, reaches)
        work = list(accumulate(row["calls"] + _TASK_OVERHEAD_CALLS for row in rows))
        enough = min(_ENOUGH_TASKS, bisect_right(work, _STRETCHED_CALLS))
        taken = max(1, enough, bisect_right(work, calls))
        threshold = rows[taken]["priority"] if taken < len(rows) else 0
        tasks = self._read([row["task_key"] for row in rows[:taken]])
        drawn = [
            _Drawn(
                tasks[row["task_key"]], min(1, row["weight"] / threshold) if threshold else 1, row["weight"]
            )
            for row in rows[:taken]
            if row["task_key"] in tasks
        ]
        return drawn, rows[0]["all_weight"] if threshold else 0

    def _read(self, keys: Sequence[int]) -> dict[int, ReplayTask]:
        unread = [key for key in keys if key not in self._tasks]
        self._tasks |= read_tasks(self.agent.selection.reader, unread, self._settings.prices)
        return {key: self._tasks[key] for key in keys if key in self._tasks}


def break_even(policy: Policy, saved: Saving, recorded: Recorded) -> float | None:
    """The share of extra model calls that would cancel a saving, if each cost what the calls then do on average."""
    saving, whole = (
        (saved.usd, recorded.usd) if recorded.usd and saved.usd else (saved.tokens, recorded.input_tokens)
    )
    return round(saving / (whole - saving), 4) if 0 < saving < whole and not policy.only_caches else None


def _quick_size(agent: Agent) -> int:
    return _LARGE_STORE_SAMPLE_CALLS if agent.calls > _LARGE_STORE_CALLS else _QUICK_SAMPLE_CALLS
