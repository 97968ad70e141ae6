"""Stretches of steps that brought nothing new."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.alerts.fixes import STALL_CAUSES, STALL_FIXES
from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence
from toolscope.findings.finding import (
    Finding,
    Saving,
)
from toolscope.plural import count

_LINE = "After three attempts that bring nothing new, change the approach or stop and say why."


def find(evidence: Evidence) -> Iterator[Finding]:
    tools = {tool.name: tool for tool in evidence.tools}
    for name in dict.fromkeys(it.tool for it in evidence.stalls):
        stalls = [it for it in evidence.stalls if it.tool == name]
        worst = max(stalls, key=lambda it: (it.wasted_tokens or 0, it.steps))
        stack, over_mcp = (
            (tools[name].stack, tools[name].over_mcp) if name in tools else (evidence.stack, False)
        )
        yield Finding(
            kind="stall",
            tool=name,
            title="is where the agent stalls" if name else "The agent stalls between tool calls",
            evidence=f"{count(sum(it.times for it in stalls), 'stall')} with {sum(it.steps for it in stalls):,} "
            f"steps that brought nothing new. Mostly, {STALL_CAUSES[worst.cause]}.",
            advice=tool_advice(stack, over_mcp, owner=STALL_FIXES[worst.cause], line=_LINE),
            saving=Saving.of(row for it in stalls for row in evidence.sums(name, f"stall:{it.cause}")),
            lossless=False,
            scope="waste",
            cause=worst.cause,
            example=worst.example,
        )
