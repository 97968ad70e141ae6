"""The three records that every source yields: `ToolCall`, `ModelCall` and `TaskEvent`.

They hold numbers, names and hashes, never content. `None` means unknown. Field names are the store's
format: add fields with defaults, and never rename one or change its meaning.
"""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

Outcome = Literal["resolved", "failed", "unknown"]
Truncation = Literal["none", "marked", "paged", "spilled", "silent"]
# How a size is known: the tokenizer counted it, it was estimated, or it is the growth of the input.
Basis = Literal["counted", "estimated", "usage"]
# Where a record's task id came from. Within one trace, an earlier entry overrides a later one.
# "file" is a name made up for a log that states none.
NamedBy = Literal["task", "conversation", "file", "trace"]

# Larger counts are corrupt input, and would overflow the store's sums.
MAX_COUNT = 10**12
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Hash = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]  # since the epoch

Labels = tuple[tuple[str, str], ...]  # (key, value), sorted by key

# The origin of the wrapper's own records.
OWN_ORIGIN = "toolscope"


class _Value(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Field(_Value, frozen=True):
    """One field of row-shaped JSON."""

    name: str
    tokens: Count
    empty: bool = False
    constant: Hash = 0  # hash of the value when all rows share it


class Shape(_Value, frozen=True):
    """What row-shaped JSON is made of."""

    rows: Count
    fields: tuple[Field, ...] = ()
    tsv_tokens: Count | None = None  # None when the rows are nested or mixed
    states_extent: bool = False  # it carries a total, a cursor or the like


class Size(_Value, frozen=True, kw_only=True):
    """The measurements of one result."""

    chars: Count | None = None
    bytes: Count | None = None
    tokens: Count | None = None
    basis: Basis = "counted"
    lines: Count | None = None
    letters: Count | None = None  # bytes other than space and punctuation, which re-serialising keeps
    digest: Hash = 0  # hash of the text; 0 when the text was not seen
    stable_digest: Hash = 0  # the same without volatile parts; 0 when it has none
    outline: Hash = 0  # hash of a short text without its numbers and quoted values
    head_digest: Hash = 0  # hash of its first letters, which a cut keeps and a summary does not
    truncation: Truncation = "none"
    evidence: str = ""  # what showed the cut
    original_size: Annotated[float, Meta(ge=0, le=1e300)] | None = None
    original_unit: str = ""
    whole_json: bool = False
    unfinished: bool = False  # it ends in the middle of a line or sentence
    empty: bool = False
    pending: bool = False  # it says that something is still under way
    reads_as_error: bool = False
    only_exit_code: bool = (
        False  # it is an exit code of 1 with no output, as from a search that finds nothing
    )
    media_count: Count = 0
    media_bytes: Count = 0
    structured_chars: Count = 0  # MCP's second copy, which is not in `chars`
    media_duplicated: bool = False  # the media stands in that copy too, as text
    base64_tokens: Count = 0
    compact_tokens: Count | None = None  # only in older records
    minified_tokens: Count | None = None  # set for JSON: about what `guard.minify` would send
    shape: Shape | None = None
    preview: str = ""  # only when the user opts in


class Arguments(_Value, frozen=True):
    """What is kept of a call's arguments."""

    digest: Hash
    pages: bool = False  # they name an offset, page or cursor
    waits: bool = False  # they only pass time: a sleep, or empty input to a running command
    preview: str = ""  # only when the user opts in
    tokens: Count | None = None
    operation: str = ""  # which use of the tool this was, such as `git diff`: a name, never content
    path_digest: Hash = 0  # hash of the path of the file that the call reads
    # The same for the path's last parts, which one file keeps in every checkout of a repository.
    path_end_digest: Hash = 0
    path_preview: str = ""  # those last parts, only when the user opts in
    stable_digest: Hash = 0  # `digest` without free-text arguments such as `description`; 0 when it has none
    writes: bool = False  # they show that the call changes a file


class Held(_Value, frozen=True):
    """A result as it stood in one model call's request."""

    call_id: str  # empty when the request does not say
    size: Size | None = None
    tool: str = ""
    arguments: Arguments | None = None
    error: bool = False
    programmatic: bool = False  # the model's code called the tool, so the result never entered the context


class RequestDigests(_Value, frozen=True):
    """Hashes of the parts of a visible request. 0 is a part that was not seen."""

    opening: Hash = 0  # the system prompt and what else came before the model's first turn
    definitions: Hash = 0
    messages: Hash = 0  # every message after the opening
    earlier: Hash = 0  # those before the model's last turn: the previous call's `messages`, unless edited
    last_turn: Hash = 0  # the model's last turn: the previous call's `reply_digest`


class Piece(_Value, frozen=True):
    """Text in a request that is no tool's result or arguments, summed by its part of the breakdown and its name."""

    part: (
        str  # system, instructions, listings, injected, user, replies, summaries, or definitions loaded later
    )
    name: str = ""  # a file's base name, or the kind of listing or reminder
    tokens: Count = 0
    estimated: bool = False  # the source names it, but does not have the text as it was sent


class BilledPass(_Value, frozen=True):
    """Work that a provider bills with a model call, outside the call's own counts."""

    kind: str  # "compaction", "advisor", or "message" for an earlier pass of the model itself
    model: str = ""  # empty for the call's own
    input_tokens: Count | None = None  # cache reads and writes included
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_write_1h_tokens: Count | None = None
    output_tokens: Count | None = None
    web_searches: Count = 0


class _Record(_Value, frozen=True, kw_only=True):
    id: str  # identity within the trace, or else the task; for a span, its id
    task_id: str
    variant: str = ""
    service: str = ""
    started_at: Nanoseconds = 0
    ended_at: Nanoseconds = 0
    named_by: NamedBy = "task"
    trace_id: str = ""
    parent_id: str = ""
    origin: str = ""  # who reported it: calls from one origin are never taken for each other's copies
    context: str = ""  # when the source knows it; otherwise it follows from `agent` and the parents
    agent: str = ""
    labels: Labels = ()  # a task has the labels of all its records
    # For an import: a hash of the version and settings that measured it, and when the import began.
    measured_with: Hash = 0
    imported_at: Nanoseconds = 0
    provisional: bool = False  # written in a hurry, with estimates; any other copy of it replaces it
    # For a log whose calls may have no ids: hashes of its run up to this call, and of the whole run as read.
    run_so_far: Hash = 0
    run: Hash = 0
    run_sizes: Hash = 0  # hash of the lengths of its messages up to this call, which needs no key
    key_id: Count = 0  # tells which secret keyed its hashes; 0 for none, or for a record without hashes


class ToolCall(_Record, frozen=True, kw_only=True, tag="tool"):
    tool: str
    call_id: str = ""  # the id that the model issued
    arguments: Arguments | None = None
    result: Size | None = None  # as returned
    delivered: Size | None = None  # as the model got it, when a log shows that this differs
    error: str = ""  # the error's type
    budget: Count | None = None
    guard: str = ""
    unguarded_chars: Count | None = None
    unguarded_tokens: Count | None = None
    connection: str = ""  # to an MCP server; calls on it that nothing else places form one task
    source: str = ""  # for an import: `FILE:LINE`
    programmatic: bool = False  # as in `Held`
    larger_copy: bool = False  # the MCP client is unknown, so `result` is the larger of the two copies


class ModelCall(_Record, frozen=True, kw_only=True, tag="model"):
    model: str = ""
    provider: str = ""
    input_tokens: Count | None = None  # cache reads and writes included
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_write_1h_tokens: Count | None = None  # the part of the writes at Anthropic's one-hour rate
    output_tokens: Count | None = None
    usage_gap: str = ""  # why usage is missing: "dropped_attributes", "streaming" or "error"
    attribute_limit: Count | None = None  # the length at which telemetry cut its request
    response_id: str = ""
    request_id: str = ""  # the provider's id of the request, where a source states it beside the response's
    previous_response_id: str = ""  # it also holds whatever that call held
    held: tuple[Held, ...] | None = None  # None when the request was not wholly visible
    issued: tuple[tuple[str, str], ...] = ()  # (call id, tool) of the calls that it asked for
    definitions: tuple[tuple[str, Count], ...] = ()  # (tool, tokens)
    user_tokens: Count | None = None  # text from the user or harness since the previous call
    # A stated compaction before this call: of the results already sent, or of the unsent ones too.
    compaction: Literal["none", "sent", "all"] = "none"
    service_tier: str = ""  # as the provider names it, such as "flex" or "priority"
    speed: str = ""  # "fast" in Anthropic's fast mode
    passes: tuple[BilledPass, ...] = ()
    stated_usd: Annotated[float, Meta(ge=0, le=1e6)] | None = None  # what its log says that it cost
    unread_usage: tuple[str, ...] = ()  # the names of usage fields that were not understood
    unbilled_requests: Count = 0  # further requests that its span covers, whose usage it lacks
    # What the provider's context editing took out of this request, oldest results first.
    cleared_results: Count = 0
    cleared_tokens: Count = 0
    request: RequestDigests | None = None
    reply_digest: Hash = 0  # hash of what the model said and asked for in this call
    user_digest: Hash = 0  # hash of the text that `user_tokens` counts
    last_text_digest: Hash = 0  # hash of the text of the model's previous turn
    pieces: tuple[Piece, ...] = ()  # of the whole request; with `previous_response_id`, of what is new
    listed: tuple[tuple[str, str, Count], ...] = ()  # (listing, entry, tokens) of entries new in this request
    used: tuple[tuple[str, str], ...] = ()  # (listing, entry) of skills and agents used since the last call
    harness_settings: Labels = ()  # those that its log has shown since the previous call
    thinking_tokens: Count | None = None  # the part of the output that the provider states to be thinking
    thought: bool = False  # its reply had a thinking block
    web_searches: Count = 0  # that the provider ran, and bills one by one
    inference_geo: str = ""  # "us" when inference was kept in the US, which costs more
    writes_summary: bool = False  # the harness asked for a summary, so it is no step of the agent's
    inferred: bool = False  # no source reported it: it is what a stated total has beyond the known calls
    mended: str = ""  # how usage that contradicted itself was read: "cache", "input" or "thinking"


class TaskEvent(_Record, frozen=True, kw_only=True, tag="task"):
    """News of a task other than a call: its outcome, lost records, or a span between it and its calls."""

    outcome: Outcome = "unknown"
    decided_at: Nanoseconds = 0  # set with an outcome; of several, the last decided stands
    step_limit: bool = False
    # An outcome that was set apart from the run, and which tasks of its id it is for. It makes no task.
    late: Literal["", "this_variant", "any_variant"] = ""
    dropped: Count = 0  # records lost to a full queue or disk
    definitions: tuple[tuple[str, Count], ...] = ()  # (tool, tokens), from a source that sees no model calls
    totals: tuple[BilledPass, ...] = ()  # by model: what its source says that the task has used so far
    inherited: tuple[BilledPass, ...] = ()  # the part of `totals` that was used before its log began
    totals_after: str = ""  # the id of the last model call that `totals` covers
    forked_after: str = ""  # for a fork, whose totals go on from its parent's: the last call that it copied


Call = ToolCall | ModelCall
Record = ToolCall | ModelCall | TaskEvent
TaskKey = tuple[str, str]  # (variant, task id)
