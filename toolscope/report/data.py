"""The shape of the report: the plain data that `report --json` prints and every other view draws.

None is unknown, never zero. Keys are only ever added. docs/numbers.md says what each figure means.
"""

from __future__ import annotations

from typing import Any, TypedDict

from toolscope.findings.evidence import ToolFigures
from toolscope.replay.harnesses import SettingChange
from toolscope.report.realised import Realised
from toolscope.store.queries.loops import ListedLoop, ListedStall


class TaskCounts(TypedDict):
    total: int
    resolved: int
    failed: int
    unknown: int


class Bill(TypedDict):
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
    cost: Bill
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


class GroupFigures(TypedDict):
    value: str | None  # None for tasks without the label, or without a time
    tasks: TaskCounts
    input_tokens: int | None
    input_tokens_per_task: int | None
    input_tokens_per_resolved_task: int | None
    model_calls_without_usage: int
    cost: Bill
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


class ExampleCall(TypedDict):
    """One call that shows a finding. `turn` counts the model calls of its context, from 1."""

    context: str
    turn: int
    trace_id: str | None
    span_id: str | None
    source: str | None  # `FILE:LINE`, for an import
    url: str | None  # from the `trace_url` setting


class SavingFigures(TypedDict):
    """A loss is negative."""

    saving_tokens: int
    saving_usd: float | None


class FindingFigures(TypedDict):
    """One with a `policy` is a fix. Any other is an observation, which has a cost and no saving."""

    id: str
    kind: str
    stack: str  # with `service`, the agent that it is about
    service: str
    tool: str  # empty when it is about no one tool
    tools: list[str]  # `tool`, and any others that it is about
    operation: str
    cause: str
    title: str  # follows the tool's name, or stands alone when there is none
    cost_tokens: int
    cost_usd: float | None
    policy: str | None  # what the fix does, as `toolscope replay` takes it
    lossless: bool
    saving_tokens: int
    saving_usd: float | None
    saving_usd_margin: float | None  # for a sample: the saving is within this much, 19 times in 20
    break_even_calls: float | None  # the share of extra model calls that would cancel the saving
    if_fetched: SavingFigures | None  # for a cap: with the model fetching the rest after every cut
    evidence: str
    advice: str  # of an observation: something to try, or empty
    risk: str
    applicable: bool  # `toolscope apply` can make its `changes`
    changes: list[SettingChange]
    example_task_id: str
    example_variant: str
    example_call: ExampleCall | None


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


class Advice(TypedDict):
    findings: list[FindingFigures]
    # Each agent's fixes are replayed together, so these can be less than the sum of the findings.
    total_saving_tokens: int
    total_saving_usd: float | None
    total_saving_share: float | None  # of the input tokens, in the runs that have usage
    lossless_saving_tokens: int
    lossless_saving_usd: float | None
    savings_assume: str


class InEveryReport(Headline, Advice):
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
    applied: list[Realised]  # the changes of `toolscope apply` that are in force
    guards: list[GuardFigures]
    notes: list[Note]


class OnRequest(TypedDict, total=False):
    what_if: list[dict[str, Any]]
    grouped_by: str
    groups: list[GroupFigures]


class Report(InEveryReport, OnRequest):
    pass
