"""Prices a policy over all the agents in a selection."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from toolscope.replay.agents import find_agents
from toolscope.replay.memo import Memo
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Estimate, Recorded, Sample, break_even
from toolscope.replay.task import ReplayTask, Saving
from toolscope.replay.timeline import ModelStep, Timeline
from toolscope.settings import Settings
from toolscope.store.queries import Selection

_WORTH_REMEMBERING_CALLS = 2000


class Samples:
    """A sample of each agent in a selection. Their savings add up, so one agent's runs never move another's."""

    def __init__(
        self,
        selection: Selection,
        settings: Settings,
        calls: int | None = None,
        seed: int = 0,
        memo: Memo | None = None,
    ) -> None:
        """`calls` limits each sample. By default they are small enough for every report."""
        self.selection = selection
        agents = find_agents(selection)
        if sum(agent.calls for agent in agents) <= _WORTH_REMEMBERING_CALLS:
            memo = None
        self.each = [Sample(agent, settings, calls, seed, memo) for agent in agents]

    @property
    def recorded(self) -> Recorded:
        return Recorded.of([row for sample in self.each for row in sample.usage])

    @property
    def priced(self) -> bool:
        return self.recorded.usd is not None

    def tasks(self) -> list[ReplayTask]:
        return [task for sample in self.each for task in sample.typical_tasks()]

    def timelines(self) -> Iterator[Timeline]:
        return (line for task in self.tasks() for line in task.timelines)

    def steps(self) -> Iterator[tuple[Timeline, ModelStep]]:
        return ((line, step) for line in self.timelines() for step in line.steps)

    def estimate(self, policy: Policy) -> Estimate:
        return added(sample.estimate(policy) for sample in self.each)

    def break_even(self, policy: Policy) -> float | None:
        """In the calls of the agents that it changes."""
        changed = (sample for sample in self.each if sample.estimate(policy).saved.tokens)
        recorded = Recorded.of([row for sample in changed for row in sample.usage])
        return break_even(policy, self.estimate(policy).saved, recorded)


def added(estimates: Iterable[Estimate]) -> Estimate:
    """For different agents."""
    total = Estimate(Saving())
    for one in estimates:
        total.saved.add(one.saved)
        best = (
            one if one.example and (not total.example or one.example_saving > total.example_saving) else total
        )
        margin = math.hypot(total.margin_usd, one.margin_usd)
        total = Estimate(
            total.saved, margin, total.sampled_tasks + one.sampled_tasks, best.example, best.example_saving
        )
    return total
