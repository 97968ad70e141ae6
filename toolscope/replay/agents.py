"""The agents in a selection. Each has its own settings and code, so each is replayed and advised by itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from toolscope.replay.harnesses import HARNESSES
from toolscope.store.queries import Selection
from toolscope.store.queries import replay as queries

# Each agent takes its own queries. With more than this many, the services of one stack count as one agent.
_MOST_AGENTS = 12


class Agent(NamedTuple):
    """The tasks of one harness, or of one service on one framework."""

    stack: str
    service: str  # empty where it has none, or several
    selection: Selection
    tasks: int
    measured_tasks: int  # those that have usage
    calls: int
    calls_without_usage: int
    most_results: int  # in one task

    @property
    def name(self) -> str:
        return self.stack if self.stack in HARNESSES else self.service or self.stack


def find_agents(selection: Selection) -> list[Agent]:
    """The one with the most input first."""
    rows = queries.agents(selection)
    groups: dict[tuple[str, str | None], list[queries.AgentSums]] = defaultdict(list)
    for row in rows:
        by_service = row["stack"] not in HARNESSES and len(rows) <= _MOST_AGENTS
        groups[row["stack"], row["service"] if by_service else None].append(row)
    ranked = sorted(groups.items(), key=lambda group: -sum(row["input_tokens"] for row in group[1]))
    if len(ranked) == 1:
        return [_agent(selection, rows)]
    return [
        _agent(
            selection.narrowed(stack=stack, service=selection.filter.service if service is None else service),
            own,
        )
        for (stack, service), own in ranked
    ]


def _agent(selection: Selection, rows: Sequence[queries.AgentSums]) -> Agent:
    return Agent(
        stack=rows[0]["stack"],
        service=rows[0]["service"] if len(rows) == 1 else "",
        selection=selection,
        tasks=sum(row["tasks"] for row in rows),
        measured_tasks=sum(row["measured_tasks"] for row in rows),
        calls=sum(row["calls"] for row in rows),
        calls_without_usage=sum(row["calls_without_usage"] for row in rows),
        most_results=max(row["most_results"] for row in rows),
    )
