"""What the analysis of one task yields. Each class is a table of the store; `docs/store.md` has the meanings.

Times are microseconds since the epoch. Costs are billionths of a dollar at listed rates, as whole numbers so that
every engine gives the same sums, and None where no rate is listed.
"""

from __future__ import annotations

from msgspec import Struct


class Row(Struct, kw_only=True, gc=False):
    task_key: int
    task_id: str
    variant: str


class ChargedRow(Row, kw_only=True):
    """A part of one model's input. The tokens are kept by kind, so that a user's own rates need no rebuild."""

    model: str
    billed_tokens: int = 0  # in model calls whose usage is known; cache reads and writes included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # a part of `cache_write_tokens`
    missed_tokens: int = 0  # those that a cache miss made dearer
    listed_cost: int | None = None


class TaskRow(Row, kw_only=True):
    pair_key: int
    service: str
    stack: str
    outcome: str
    started_at: int | None
    ended_at: int | None
    input_tokens: int | None
    output_tokens: int | None
    model_calls: int
    model_calls_without_usage: int
    tool_calls: int
    repeated_calls: int
    carried_tokens: int | None
    opening_tokens: int
    definition_tokens: int
    turn_tokens: int
    argument_tokens: int | None
    pass_tokens: int
    loops: int
    wasted_tokens: int | None
    stalls: int
    stalled_tokens: int | None
    step_limit: bool
    dropped: int
    token_scale: float
    finished: bool
    traced: bool


class ModelCallRow(Row, kw_only=True):
    context: str
    turn: int
    started_at: int
    model: str
    provider: str
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_write_1h_tokens: int | None
    output_tokens: int | None
    usage_gap: str | None
    opening_tokens: int | None
    definition_tokens: int | None
    turn_tokens: int | None
    result_tokens: int | None
    unexplained_tokens: int | None
    argument_tokens: int | None
    pass_tokens: int
    cache_missed_tokens: int | None
    cache_miss_cause: str | None
    compacted: bool
    writes_summary: bool
    inferred: bool
    in_loop: bool
    trace_id: str | None
    span_id: str | None


class ToolCallRow(ChargedRow, kw_only=True):
    context: str
    turn: int
    started_at: int
    duration_ms: int | None
    tool: str
    operation: str | None
    call_id: str | None
    trace_id: str | None
    span_id: str | None
    source: str | None
    error: str | None
    chars: int | None
    bytes: int | None
    tokens: int | None
    tokens_basis: str | None
    argument_tokens: int | None
    returned_chars: int | None
    returned_tokens: int | None
    sends: int | None
    carried_tokens: int | None
    carried_basis: str | None
    unscaled_carried_tokens: int | None
    truncation: str
    truncation_evidence: str | None
    original_size: float | None
    original_unit: str | None
    ceiling_digest: int | None
    repeat_count: int
    refetched: bool
    reread: bool
    in_loop: bool
    rows: int | None
    tsv_tokens: int | None
    compact_tokens: int | None
    minified_tokens: int | None
    base64_tokens: int
    media_count: int
    media_bytes: int
    structured_chars: int
    media_duplicated: bool
    budget: int | None
    guard: str | None
    unguarded_chars: int | None
    unguarded_tokens: int | None
    carried_in_loops: int
    arguments_preview: str | None
    result_preview: str | None


class ToolTotalRow(ChargedRow, kw_only=True):
    tool: str
    stack: str = ""
    over_mcp: bool = False
    calls: int = 0
    tokens: int = 0
    max_chars: int | None = None
    carried_tokens: int | None = None
    carried_in_loops: int = 0
    errors: int = 0
    truncated: int = 0
    looping: int = 0
    unsized: int = 0
    estimated: int = 0
    from_usage: int = 0
    inferred: int = 0
    media_count: int = 0
    budget: int | None = None
    log_tokens: int = 0
    log_tokens_squared: int = 0
    started_at: int = 0


class OperationTotalRow(ChargedRow, kw_only=True):
    tool: str
    operation: str
    calls: int = 0
    tokens: int = 0
    carried_tokens: int | None = None


class FileTotalRow(Row, kw_only=True):
    tool: str
    file: int  # the hash of the path's last parts
    name: str = ""  # those parts, only with previews
    calls: int = 0
    carried_tokens: int = 0
    rereads: int = 0
    reread_tokens: int = 0  # carried


class ModelTotalRow(Row, kw_only=True):
    model: str
    provider: str
    usage_gap: str
    listed: bool
    day: int
    has_outcome: bool = False  # its task has, which spares every bill a join
    calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    output_tokens: int = 0
    cache_stated_tokens: int = 0  # the input of the calls that say how much of it was cached
    fresh_cost: int = 0
    cache_read_cost: int = 0
    cache_write_cost: int = 0
    output_cost: int = 0
    web_searches: int = 0
    search_cost: int = 0
    stated_cost: int = 0  # what logs say that their calls cost
    listed_cost_where_stated: int = 0  # the same calls at listed rates


class CacheTotalRow(ChargedRow, kw_only=True):
    """The charge is what was paid, less what a working cache would have cost, so its tokens may be negative."""

    cause: str  # of the misses, or "not_caching"
    stack: str
    calls: int = 0
    tokens: int = 0


class SavingRow(ChargedRow, kw_only=True):
    """The charge is that of the sends which the fix removes."""

    tool: str
    kind: str
    operation: str = ""
    calls: int = 0
    tokens: int = 0
    removed_tokens: int = 0
    saving_tokens: int = 0


class LoopRow(Row, kw_only=True):
    context: str
    started_at: int
    ended_at: int
    tool: str
    cycle: str
    calls: int
    rounds: int
    cause: str
    wasted_tokens: int | None
    ongoing: bool


class StallRow(Row, kw_only=True):
    context: str
    started_at: int
    ended_at: int
    tool: str | None
    steps: int
    cause: str
    wasted_tokens: int | None
    ongoing: bool


class LabelRow(Row, kw_only=True):
    key: str
    value: str


class CaveatRow(Row, kw_only=True):
    """A reason to doubt the numbers, which the report turns into a note."""

    kind: str
    detail: str
    calls: int = 0


class SymptomRow(Row, kw_only=True):
    kind: str
    tool: str | None
    calls: int


class FieldRow(Row, kw_only=True):
    tool: str
    field: str
    calls: int = 0
    rows: int = 0
    tokens: int = 0
    carried_tokens: int = 0
    empty: bool = True
    constant: int = 0


class DefinitionRow(Row, kw_only=True):
    tool: str
    tokens: int
    carried_tokens: int | None
    calls: int


class PartRow(ChargedRow, kw_only=True):
    """A task's rows sum to its input."""

    part: str
    name: str
    operation: str
    opening: bool
    estimated: bool
    tokens: int | None = None  # its largest size in one request; unknown for results and arguments


class ListedRow(Row, kw_only=True):
    """A skill, an agent or a deferred tool that the harness listed for the model."""

    listing: str
    entry: str
    tokens: int
    uses: int


class HarnessSettingRow(Row, kw_only=True):
    key: str
    value: str


class TaskRows(Struct, gc=False):
    """One task's rows, by table."""

    tasks: list[TaskRow] = []
    model_calls: list[ModelCallRow] = []
    tool_calls: list[ToolCallRow] = []
    loops: list[LoopRow] = []
    stalls: list[StallRow] = []
    labels: list[LabelRow] = []
    caveats: list[CaveatRow] = []
    symptoms: list[SymptomRow] = []
    tool_totals: list[ToolTotalRow] = []
    operation_totals: list[OperationTotalRow] = []
    file_totals: list[FileTotalRow] = []
    cache_totals: list[CacheTotalRow] = []
    model_totals: list[ModelTotalRow] = []
    savings: list[SavingRow] = []
    fields: list[FieldRow] = []
    definitions: list[DefinitionRow] = []
    breakdown: list[PartRow] = []
    listed: list[ListedRow] = []
    harness_settings: list[HarnessSettingRow] = []
