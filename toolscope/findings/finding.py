"""A finding, and the parts that its finders share.

A finding has a fix only where a setting or a change to code brings the saving about, and `replay` can price it.
Any other finding is an observation: it has a cost, and at most something to try.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.plural import count
from toolscope.replay.harnesses import SettingChange
from toolscope.replay.policy import Policy
from toolscope.store.queries.sums import SavingSums

HOW_TO_NAME_FILES = "To see file names, import with `--previews`, or set `preview_chars`."

# A fault must cost this much to be worth anyone's time.
_LEAST_TOKENS = 500
_LEAST_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class FaultCost:
    """What a fault has cost. The dollars are None where its calls have no usage or no price."""

    tokens: int = 0
    usd: float | None = None

    @classmethod
    def of(cls, rows: Iterable[SavingSums]) -> FaultCost:
        return sum(
            (cls(row["saving_tokens"], row["cost_usd"] if row["billed_tokens"] else None) for row in rows),
            cls(),
        )

    def __add__(self, other: FaultCost) -> FaultCost:
        unknown = self.usd is None and other.usd is None
        return FaultCost(self.tokens + other.tokens, None if unknown else (self.usd or 0) + (other.usd or 0))

    def times(self, share: float) -> FaultCost:
        return FaultCost(round(self.tokens * share), None if self.usd is None else self.usd * share)


class Fix(NamedTuple):
    policy: Policy  # what it does, which replay prices
    risk: str = ""
    lossless: bool = False  # the model gets the same information, and nothing is asked of its behaviour
    changes: tuple[SettingChange, ...] = ()
    if_fetched: Policy | None = None  # for a cap: the same, with the model fetching the rest after every cut


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    kind: str
    tool: str  # empty when it is about no one tool
    title: str  # what is wrong, in words that follow the tool's name if it has one
    evidence: str
    advice: str
    cost: FaultCost
    example: int  # a task's key
    fix: Fix | None = None
    name: str = ""  # its part of the id, where that is not its kind and tool
    other_tools: tuple[str, ...] = ()
    operation: str = ""  # the one that most of the cost is in
    cause: str = ""
    example_flag: str = ""  # a column of `tool_calls` that is true of a good example


class Summed(NamedTuple):
    """What one judge found in one tool's results."""

    cost: FaultCost
    results: str  # such as "3 results of git diff"
    share: float  # of their tokens, that the fault accounts for
    operation: str
    example: int


def summed(rows: Sequence[SavingSums], tool: ToolEvidence) -> Summed:
    worst = max(rows, key=lambda row: row["saving_tokens"])
    operation = worst["operation"] if len(tool.tool["operations"]) > 1 else ""
    results = count(sum(row["calls"] for row in rows), "result")
    if operation:
        results += f" ({'' if len(rows) == 1 else 'mostly '}`{operation}`)"
    share = sum(row["removed_tokens"] for row in rows) / max(1, sum(row["tokens"] for row in rows))
    return Summed(FaultCost.of(rows), results, share, operation, worst["example"])


def matters(cost: FaultCost, evidence: AgentEvidence, share: float = _LEAST_SHARE) -> bool:
    return cost.tokens >= max(_LEAST_TOKENS, share * evidence.sample.recorded.input_tokens)


def could_pay(cost: FaultCost, evidence: AgentEvidence, share: float) -> bool:
    """A fix saves no more than its fault costs, so a small cost spares a replay."""
    bill = evidence.sample.recorded.usd
    in_dollars = cost.tokens >= _LEAST_TOKENS and (cost.usd or 0) >= share * (bill or math.inf)
    return in_dollars or matters(cost, evidence, share)


def pays(policy: Policy, evidence: AgentEvidence, share: float = _LEAST_SHARE) -> bool:
    """Whether it saves this share of the agent's bill, or as many tokens in calls that have no usage."""
    saved = evidence.sample.estimate(policy).saved
    unbilled = FaultCost(round(saved.unbilled_tokens))
    return evidence.sample.gain(policy) >= share or (saved.usd >= 0 and matters(unbilled, evidence, share))


def part_of_tool(tool: ToolEvidence, tokens: int) -> FaultCost:
    """Some of a tool's carried tokens, at the average rate that its sends paid."""
    carried, usd = tool.tool["carried_tokens"], tool.tool["cost_usd"]
    return FaultCost(tokens, usd * min(1, tokens / carried) if carried and usd is not None else None)
