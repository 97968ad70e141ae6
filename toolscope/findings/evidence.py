"""What findings are made from: the store's sums."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypedDict

from toolscope.store.queries.sums import CacheLoss, Ceiling, FieldSums, FileSums, Priced, Rereads, SavingSums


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
    stack: str = ""
    over_mcp: bool = False
    carried_in_loops: int = 0
    missed_tokens: int = 0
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
class Evidence:
    input_tokens: int | None
    input_usd: float | None
    stack: str  # the harness or framework with the most input
    tools: list[ToolEvidence]
    savings: dict[tuple[str, str], list[SavingSums]] = field(default_factory=dict)  # by tool and kind
    loops: list[Stuck] = field(default_factory=list)
    stalls: list[Stuck] = field(default_factory=list)
    cache: list[CacheLoss] = field(default_factory=list)

    def sums(self, tool: str, kind: str) -> list[SavingSums]:
        return self.savings.get((tool, kind), [])
