"""A finding, its saving, and the parts that detectors share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from toolscope.findings.evidence import Evidence, ToolEvidence
from toolscope.plural import count
from toolscope.store.queries.sums import Priced, SavingSums

# Which other savings a saving overlaps. `combine.py` has the rules.
Scope = Literal["tool", "waste", "misses", "caching", "context"]

HOW_TO_NAME_FILES = "To see file names, import with `--previews`, or set `preview_chars`."

# A fix must save this much to be worth anyone's time.
_MIN_SAVING_TOKENS = 500
_MIN_SAVING_SHARE = 0.01
# The format of a smaller result, such as a page of rows, matters only in great numbers.
_LARGE_RESULT_TOKENS = 1000
_GREAT_SAVING_TOKENS = 100_000


@dataclass(frozen=True, slots=True)
class Saving:
    tokens: int = 0
    usd: float | None = None
    measured_tokens: int = 0  # the part in model calls whose usage is known
    in_loops: int = 0  # the part that ending loops and stalls would also save
    missed_tokens: int = 0  # the part that cache misses made dearer

    @classmethod
    def of(cls, rows: Iterable[SavingSums]) -> Saving:
        return sum((cls.priced(row, row["saving_tokens"], row["saving_in_loops"]) for row in rows), cls())

    @classmethod
    def priced(cls, row: Priced, tokens: int, in_loops: int = 0) -> Saving:
        return cls(tokens, row["cost_usd"], row["billed_tokens"], in_loops, row["missed_tokens"])

    def __add__(self, other: Saving) -> Saving:
        return Saving(
            self.tokens + other.tokens,
            None if self.usd is None and other.usd is None else (self.usd or 0) + (other.usd or 0),
            self.measured_tokens + other.measured_tokens,
            self.in_loops + other.in_loops,
            self.missed_tokens + other.missed_tokens,
        )

    def times(self, share: float) -> Saving:
        def part(tokens: int) -> int:
            return round(tokens * share)

        usd = None if self.usd is None else self.usd * share
        return Saving(
            part(self.tokens), usd, part(self.measured_tokens), part(self.in_loops), part(self.missed_tokens)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    kind: str
    tool: str  # empty when it is about no one tool
    title: str  # what is wrong, in words that follow the tool's name if it has one
    evidence: str
    advice: str
    saving: Saving
    lossless: bool  # the model still gets the same information
    example: int  # a task's key
    scope: Scope = "tool"
    operation: str = ""  # the one that most of the saving is in
    cause: str = ""
    example_flag: str = ""  # a column of `tool_calls` that is true of a good example


class Summed(NamedTuple):
    """What one judge found in one tool's results."""

    saving: Saving
    results: str  # such as "3 results of git diff"
    share: float  # of their tokens, that the fix removes
    operation: str
    example: int


def summed(rows: Sequence[SavingSums], tool: ToolEvidence) -> Summed:
    worst = max(rows, key=lambda row: row["saving_tokens"])
    operation = worst["operation"] if len(tool.tool["operations"]) > 1 else ""
    results = count(sum(row["calls"] for row in rows), "result")
    if operation:
        results += f" ({'' if len(rows) == 1 else 'mostly '}`{operation}`)"
    share = sum(row["removed_tokens"] for row in rows) / max(1, sum(row["tokens"] for row in rows))
    return Summed(Saving.of(rows), results, share, operation, worst["example"])


def matters(saving: Saving, evidence: Evidence, format_of: ToolEvidence | None = None) -> bool:
    least = max(_MIN_SAVING_TOKENS, _MIN_SAVING_SHARE * (evidence.input_tokens or 0))
    if format_of and (format_of.tool["max_tokens"] or 0) < _LARGE_RESULT_TOKENS:
        least = max(_GREAT_SAVING_TOKENS, 5 * least)
    return saving.tokens >= least


def part_of_tool(tool: ToolEvidence, tokens: int, in_loops: int) -> Saving:
    """Some of a tool's carried tokens, at the average rate that its sends paid."""
    figures = tool.tool
    share = min(1, tokens / figures["carried_tokens"]) if figures["carried_tokens"] else 0
    part = Saving(0, figures["cost_usd"], figures["billed_tokens"], 0, tool.missed_tokens).times(share)
    return part + Saving(tokens, in_loops=in_loops)
