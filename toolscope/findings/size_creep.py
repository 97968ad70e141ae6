"""Size creep: a tool whose results have grown over time, or from one variant to the next."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import AgentEvidence, Period
from toolscope.findings.finding import FaultCost, Finding, matters

Periods = Sequence[Period]

_GROWTH = 1.5
# Sizes vary much from task to task, and several splits are tried, so the bar is high.
_STANDARD_ERRORS = 4
_MIN_TASKS = 3
_MIN_CALLS = 3
_MIN_TOKENS = 200


class Creep(NamedTuple):
    before: int
    after: int
    where: str
    cost: FaultCost
    example: int
    clarity: float


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        if (creep := find_creep(tool.periods)) and matters(creep.cost, evidence):
            cap = max(100, 2 * creep.before)
            yield Finding(
                kind="size_creep",
                tool=tool.name,
                title="has grown",
                evidence=f"Results grew from {creep.before:,} to {creep.after:,} tokens on average, {creep.where}.",
                advice=tool_advice(
                    tool,
                    evidence,
                    owner="Find what was added, and hold the size with a budget in `toolscope check`.",
                    line=f"Keep the results of {tool.name} under about {cap:,} tokens.",
                ),
                cost=creep.cost,
                example=creep.example,
            )


def find_creep(periods: Periods) -> Creep | None:
    """`periods` has one tool's sums by variant and stretch of time."""
    variants: dict[str, list[Period]] = {}
    for period in sorted(periods, key=lambda period: (period["started_at"], period["variant"])):
        if period["calls"]:
            variants.setdefault(period["variant"], []).append(period)
    found = (_growth(*split) for split in _splits(variants))
    return max(filter(None, found), key=lambda creep: creep.clarity, default=None)


def _splits(variants: Mapping[str, Periods]) -> Iterator[tuple[Periods, Periods, str]]:
    for (earlier, before), (later, after) in pairwise(variants.items()):
        yield before, after, f"between variants {earlier or '(none)'} and {later or '(none)'}"
    for periods in variants.values():
        for split in range(1, len(periods)):
            before, after = periods[:split], periods[split:]
            if min(_sum(before, "tasks"), _sum(after, "tasks")) >= _MIN_TASKS:
                yield before, after, f"from {after[0]['started_at']:%Y-%m-%d %H:%M} UTC on"


def _growth(before: Periods, after: Periods, where: str) -> Creep | None:
    if min(_sum(before, "calls"), _sum(after, "calls")) < _MIN_CALLS:
        return None
    (old_log, old_error), (new_log, new_error) = _log_mean(before), _log_mean(after)
    old, new = (_sum(side, "tokens") / _sum(side, "calls") for side in (before, after))
    rise = new_log - old_log
    if new < max(_MIN_TOKENS, old * _GROWTH) or rise < math.log(_GROWTH):
        return None
    clarity = rise / max(1e-6, math.hypot(old_error, new_error))
    if clarity < _STANDARD_ERRORS:
        return None
    costs = (FaultCost(period["carried_tokens"] or 0, period["cost_usd"]) for period in after)
    cost = sum(costs, FaultCost()).times(1 - old / new)
    return Creep(round(old), round(new), where, cost, after[-1]["example"], clarity)


def _log_mean(periods: Periods) -> tuple[float, float]:
    """The mean of the logarithms of the sizes, and its error. One task's calls are not independent."""
    calls = _sum(periods, "calls")
    mean = _sum(periods, "log_tokens") / calls
    variance = max(0.0, _sum(periods, "log_tokens_squared") / calls - mean**2)
    return mean / 100, math.sqrt(variance / _sum(periods, "tasks")) / 100


def _sum(
    periods: Periods, key: Literal["tasks", "calls", "tokens", "log_tokens", "log_tokens_squared"]
) -> int:
    return sum(period[key] or 0 for period in periods)
