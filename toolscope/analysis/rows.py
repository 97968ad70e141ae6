"""What the analysis of one task yields. Each class is a table of the store; `docs/sql.md` has the meanings.

Times are microseconds since the epoch.
"""

from __future__ import annotations

from msgspec import Struct


class Row(Struct, kw_only=True, gc=False):
    task_key: int
    task_id: str
    variant: str


class TaskRow(Row, kw_only=True):
    pair_key: int
    service: str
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
    loops: int
    wasted_tokens: int | None
    step_limit: bool
    dropped: int
    token_scale: float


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
    compacted: bool
    in_loop: bool


class ToolCallRow(Row, kw_only=True):
    context: str
    turn: int
    started_at: int
    duration_ms: int | None
    tool: str
    call_id: str | None
    error: str | None
    chars: int | None
    bytes: int | None
    tokens: int | None
    tokens_basis: str | None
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
    volatile: bool
    in_loop: bool
    page_walk: bool
    rows: int | None
    states_extent: bool | None
    tsv_tokens: int | None
    compact_tokens: int | None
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


class RentRow(Row, kw_only=True):
    """One tool's share of the input that one model was billed for."""

    tool: str
    model: str
    billed_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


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
    carried_in_loops: int = 0
    empty: bool = True
    constant: int = 0


class DefinitionRow(Row, kw_only=True):
    tool: str
    tokens: int
    carried_tokens: int | None
    calls: int


class TaskRows(Struct, gc=False):
    """One task's rows, by table."""

    tasks: list[TaskRow] = []
    model_calls: list[ModelCallRow] = []
    tool_calls: list[ToolCallRow] = []
    rents: list[RentRow] = []
    loops: list[LoopRow] = []
    symptoms: list[SymptomRow] = []
    fields: list[FieldRow] = []
    definitions: list[DefinitionRow] = []
