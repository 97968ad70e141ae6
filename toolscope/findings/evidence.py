"""What findings are made from: the store's sums."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypedDict

from toolscope.replay.harnesses import HARNESSES, Key, SettingChange
from toolscope.replay.sample import Sample
from toolscope.settings_files.places import satisfies, value_in_force
from toolscope.store.queries.opening import Offered, PartCost
from toolscope.store.queries.sums import Ceiling, FieldSums, FileSums, Priced, Rereads, SavingSums


class OperationFigures(TypedDict):
    operation: str
    calls: int
    tokens: int
    carried_tokens: int | None
    cost_usd: float | None
    share_of_tool: float | None  # of its carried tokens, or of its results where those are unknown


class ToolFigures(TypedDict):
    """A tool as the report's JSON shows it."""

    tool: str
    calls: int
    tokens: int | None
    max_chars: int | None
    carried_tokens: int | None
    billed_tokens: int
    resend_multiplier: float | None
    cost_usd: float | None
    share_of_input: float | None
    error_calls: int
    truncated_calls: int
    looping_calls: int
    unsized_calls: int
    estimated_calls: int
    inferred_calls: int
    sized_from_usage_calls: int
    media_count: int
    p50_tokens: int | None
    p95_tokens: int | None
    max_tokens: int | None
    over_budget_calls: int
    budget: int
    bloated: bool
    operations: list[OperationFigures]


class Period(Priced):
    """A tool's sums for one variant, model and stretch of time."""

    variant: str
    started_at: datetime
    tasks: int
    calls: int  # those whose size is known
    tokens: int
    carried_tokens: int | None
    log_tokens: int
    log_tokens_squared: int
    example: int


class Stuck(NamedTuple):
    """The loops or stalls of one tool and cause."""

    tool: str
    cause: str
    times: int
    steps: int
    wasted_tokens: int | None
    example: int


@dataclass(slots=True)
class ToolEvidence:
    tool: ToolFigures
    example: int
    over_mcp: bool = False
    carried_in_loops: int = 0
    guards: set[str] = field(default_factory=set)  # those that have acted in its newest variant
    periods: list[Period] = field(default_factory=list)
    over_cap: list[SavingSums] = field(default_factory=list)
    fields: list[FieldSums] = field(default_factory=list)
    files: list[FileSums] = field(default_factory=list)  # the heaviest few
    rereads: Rereads | None = None
    ceilings: list[Ceiling] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tool["tool"]


@dataclass(slots=True)
class AgentEvidence:
    """Of one agent."""

    sample: Sample
    tools: list[ToolEvidence]
    savings: dict[tuple[str, str], list[SavingSums]] = field(default_factory=dict)  # by tool and kind
    loops: list[Stuck] = field(default_factory=list)
    stalls: list[Stuck] = field(default_factory=list)
    parts: list[PartCost] = field(default_factory=list)
    offered: list[Offered] = field(default_factory=list)
    logged_settings: dict[Key, str] = field(default_factory=dict)  # as the newest task's log shows them
    reads_settings_files: bool = False  # those of the project that the report is made in

    @property
    def owns_tools(self) -> bool:
        """A harness's user can change only its settings, and what MCP servers send it."""
        return self.sample.agent.stack not in HARNESSES

    def can_change(self, tool: ToolEvidence) -> bool:
        return self.owns_tools or tool.over_mcp

    def is_in_force(self, change: SettingChange) -> bool:
        key = tuple(change["key"])
        in_files = value_in_force(change["harness"], key) if self.reads_settings_files else None
        return any(satisfies(now, change["value"]) for now in (self.logged_settings.get(key), in_files))

    def sums(self, tool: str, kind: str) -> list[SavingSums]:
        return self.savings.get((tool, kind), [])
