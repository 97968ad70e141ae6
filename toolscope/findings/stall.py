"""Stretches of steps that brought nothing new."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.alerts.fixes import STALL_CAUSES, STALL_FIXES
from toolscope.findings.advice import instruction
from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import (
    FaultCost,
    Finding,
)
from toolscope.plural import count

_LINE = "After three attempts that bring nothing new, change the approach or stop and say why."


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for name in dict.fromkeys(stall.tool for stall in evidence.stalls):
        stalls = [stall for stall in evidence.stalls if stall.tool == name]
        worst = max(stalls, key=lambda stall: (stall.wasted_tokens or 0, stall.steps))
        steps = sum(stall.steps for stall in stalls)
        advice = STALL_FIXES[worst.cause] if evidence.owns_tools else instruction(evidence, _LINE)
        yield Finding(
            kind="stall",
            tool=name,
            title="is where the agent stalls" if name else "The agent stalls between tool calls",
            evidence=f"{count(sum(stall.times for stall in stalls), 'stall')} with {steps:,} "
            f"steps that brought nothing new. Mostly, {STALL_CAUSES[worst.cause]}.",
            advice=advice,
            cost=FaultCost.of(row for stall in stalls for row in evidence.sums(name, f"stall:{stall.cause}")),
            cause=worst.cause,
            example=worst.example,
        )
