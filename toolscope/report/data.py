"""The shape of the report: the plain data that `report --json` prints and every other view draws.

None is unknown, never zero. Keys are only ever added. docs/numbers.md says what each figure means.
"""

from __future__ import annotations

from typing import Any, TypedDict

from toolscope.findings.evidence import ToolFigures
from toolscope.store.queries.loops import ListedLoop, ListedStall


class TaskCounts(TypedDict):
    total: int
    resolved: int
    failed: int
    unknown: int


class Cost(TypedDict):
    usd: float | None
    fresh_input_usd: float | None
    cache_read_usd: float | None
    cache_write_usd: float | None
    output_usd: float | None
    search_usd: float | None  # fees for the searches that the provider ran
    unpriced_models: list[str]


class Headline(TypedDict):
    tasks: TaskCounts
    measured_tasks: int  # those that have usage, which shares and figures per task cover
    resolve_rate: float | None
    model_calls: int
    model_calls_without_usage: int
    tool_calls: int
    input_tokens: int | None
    input_tokens_per_task: int | None
    input_tokens_per_resolved_task: int | None
    output_tokens: int | None
    cost: Cost
    input_usd: float | None
    cost_per_task_usd: float | None
    cost_per_resolved_task_usd: float | None
    cache_read_share: float | None
    loop_count: int
    wasted_tokens: int | None
    stall_count: int
    stalled_tokens: int | None
    dropped: int


class VariantFigures(Headline):
    variant: str


class Group(TypedDict):
    value: str | None  # None for tasks without the label, or without a time
    tasks: TaskCounts
    input_tokens: int | None
    input_tokens_per_task: int | None
    input_tokens_per_resolved_task: int | None
    model_calls_without_usage: int
    cost: Cost
    cost_per_task_usd: float | None
    input_tokens_per_task_change: float | None  # of a day or week, from the one before


class InputPart(TypedDict):
    part: str
    name: str
    tokens: int  # carried
    opening_tokens: int  # those of them that lie in the opening prompt
    cost_usd: float | None
    basis: str  # "observed" or "estimated"


class CacheCause(TypedDict):
    cause: str
    misses: int
    missed_tokens: int
    missed_usd: float | None


class Cache(TypedDict):
    """Every figure is None when no source says what was cached."""

    read_share: float | None  # of the input whose source says what was cached
    stated_share: float | None  # how much of the input that is
    misses: int | None
    missed_tokens: int | None
    missed_usd: float | None  # what the misses cost over reading the same tokens from the cache
    causes: list[CacheCause]


class Definitions(TypedDict):
    tools: int
    tokens: int
    carried_tokens: int | None
    never_called: list[str]
    never_called_carried_tokens: int | None


class Example(TypedDict):
    """One call that shows a finding. `turn` counts the model calls of its context, from 1."""

    context: str
    turn: int
    trace_id: str | None
    span_id: str | None
    source: str | None  # `FILE:LINE`, for an import
    url: str | None  # from the `trace_url` setting


class FindingFigures(TypedDict):
    kind: str
    tool: str  # empty when it is about no one tool
    operation: str
    cause: str
    title: str  # follows the tool's name, or stands alone when there is none
    lossless: bool
    saving_tokens: int
    saving_usd: float | None
    evidence: str
    advice: str
    example_task_id: str
    example_variant: str
    example_call: Example | None


class Symptom(TypedDict):
    kind: str
    tool: str | None
    tasks: int
    calls: int
    example_task_id: str
    example_variant: str


class GuardFigures(TypedDict):
    tool: str
    guard: str
    calls: int
    tokens_before: int
    tokens_after: int
    saved_tokens: int


class Note(TypedDict):
    kind: str
    text: str


class InEveryReport(Headline):
    stack: str  # the harness or framework with the most input
    variants: list[VariantFigures]
    tools: list[ToolFigures]
    input_parts: dict[str, int] | None  # these sum to the input tokens
    breakdown: list[InputPart]  # so do these, which are finer
    argument_tokens: int | None  # the part of `turns` that is tool calls' arguments
    cache: Cache
    definitions: Definitions | None
    loops: list[ListedLoop]
    stalls: list[ListedStall]
    symptoms: list[Symptom]
    findings: list[FindingFigures]
    # No token counts twice in these, so they are less than the sum of the findings.
    total_saving_tokens: int
    total_saving_usd: float | None
    total_saving_share: float | None  # of the input tokens, in the runs that have usage
    lossless_saving_tokens: int
    lossless_saving_usd: float | None
    savings_assume: str
    guards: list[GuardFigures]
    notes: list[Note]


class OnRequest(TypedDict, total=False):
    what_if: list[dict[str, Any]]
    grouped_by: str
    groups: list[Group]


class Report(InEveryReport, OnRequest):
    pass
