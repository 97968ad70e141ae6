"""The tasks to replay: all of them, or a seeded sample that stands for all.

A sample is drawn by priority sampling. A costly task is more likely to be in it and then stands for fewer
others, so a few runaways cannot be missed or counted many times over.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from toolscope.analysis.task import analyse
from toolscope.replay.engine import Totals, may_act, total
from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.timeline import Step, Timeline, lay_out
from toolscope.settings import Settings
from toolscope.store.codec import unpack
from toolscope.store.queries import Selection
from toolscope.store.queries import replay as queries

# Reading a task costs about as much as this many of its calls.
_TASK_OVERHEAD_CALLS = 4
_Z_95 = 1.96
# Fewer say little about the rest.
_ENOUGH_TASKS = 10
# A call takes about 50 microseconds to replay. In a large store, the report's queries need most of its second.
_QUICK_SAMPLE_CALLS = 10_000
_LARGE_STORE_CALLS = 1_000_000
_LARGE_STORE_SAMPLE_CALLS = 3000
_LONGEST_TASK_CALLS = 20_000


class Task(NamedTuple):
    key: int
    timelines: list[Timeline]
    recorded: Totals
    chance: float  # of being in the sample


class Estimate(NamedTuple):
    """One policy over all tasks."""

    totals: Totals
    saving_tokens: float
    saving_usd: float
    margin_usd: float  # half the 95% interval of the saving, for a sample
    example: int  # the key of the task that saves most


@dataclass(slots=True)
class Sample:
    tasks: list[Task]
    extent: dict[str, int]  # of `queries.extent`
    partial: bool
    scale: float = 1.0  # makes a sample's input tokens the known total
    _estimates: dict[Policy, Estimate] = field(default_factory=dict)

    def timelines(self) -> Iterator[Timeline]:
        return (line for task in self.tasks for line in task.timelines)

    def steps(self) -> Iterator[tuple[Timeline, Step]]:
        return ((line, step) for line in self.timelines() for step in line.steps)

    @property
    def priced(self) -> bool:
        return any(step.rates is not None for _, step in self.steps())

    def estimate(self, policy: Policy) -> Estimate:
        if policy not in self._estimates:
            self._estimates[policy] = self._estimate(policy)
        return self._estimates[policy]

    def _estimate(self, policy: Policy) -> Estimate:
        before, after, savings = Totals(), Totals(), []
        for task in self.tasks:
            replayed = total(task.timelines, policy) if may_act(task.timelines, policy) else task.recorded
            before.add(task.recorded, self.scale / task.chance)
            after.add(replayed, self.scale / task.chance)
            savings.append(
                (task.recorded.usd - replayed.usd, task.recorded.input_tokens - replayed.input_tokens)
            )
        saving = before.usd - after.usd
        per_token = saving / (before.input_tokens or 1)
        variance = sum(
            (1 - task.chance)
            * ((usd - per_token * task.recorded.input_tokens) * self.scale / task.chance) ** 2
            for task, (usd, _) in zip(self.tasks, savings, strict=True)
        )
        _, example = max(zip(savings, (task.key for task in self.tasks), strict=True), default=(0, 0))
        margin = _Z_95 * math.sqrt(variance)
        return Estimate(after, before.input_tokens - after.input_tokens, saving, margin, example)


def quick_sample(
    selection: Selection, settings: Settings, calls: int, change: WhatIf | None = None
) -> Sample:
    """A sample small enough for every report of this many model and tool calls."""
    size = _LARGE_STORE_SAMPLE_CALLS if calls > _LARGE_STORE_CALLS else _QUICK_SAMPLE_CALLS
    return draw_sample(selection, settings, size, change=change, stretch_to=_LONGEST_TASK_CALLS)


def draw_sample(
    selection: Selection,
    settings: Settings,
    calls: int,
    seed: int = 0,
    change: WhatIf | None = None,
    stretch_to: int = 0,
) -> Sample:
    """Reads about this many model and tool calls, or up to `stretch_to` where tasks are long.

    With `change`, it draws only tasks that the change affects.
    """
    most_calls = max(calls, stretch_to)
    extent = queries.extent(selection, most_calls)
    limit = max(calls // _TASK_OVERHEAD_CALLS, _ENOUGH_TASKS) + 2
    drawn = queries.draw(selection, seed, limit, most_calls, change)
    work = list(accumulate(row["calls"] + _TASK_OVERHEAD_CALLS for row in drawn))
    taken = max(1, bisect_right(work, calls), min(_ENOUGH_TASKS, bisect_right(work, most_calls)))
    threshold = drawn[taken]["priority"] if taken < len(drawn) else 0
    packed = selection.reader.packed_tasks([row["task_key"] for row in drawn[:taken]]) if drawn else {}
    tasks = []
    for row in drawn[:taken]:
        if data := packed.get(row["task_key"]):  # another process may have pruned it
            timelines = lay_out(analyse(unpack(data), settings), settings.prices)
            chance = min(1.0, row["weight"] / threshold) if threshold else 1.0
            tasks.append(Task(row["task_key"], timelines, total(timelines, Policy()), chance))
    sample = Sample(tasks, extent, partial=bool(threshold or extent["long_tasks"]))
    if sample.partial and tasks and change is None:
        sample.scale = extent["measured_tokens"] / sum(it.recorded.input_tokens / it.chance for it in tasks)
    return sample
