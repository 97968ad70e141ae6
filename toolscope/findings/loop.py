"""Loops, but for those that a silent cut caused, which are that finding's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.alerts.fixes import LOOP_FIXES
from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence, Stuck
from toolscope.findings.finding import (
    Finding,
    Saving,
)
from toolscope.plural import count

_REPEATED = "loop"
_LINES = {
    "polling": "To wait for something, run one command that blocks until it is done. Do not poll.",
    "truncation": "When output is cut, narrow the request. Do not repeat it.",
}
_STOP = "If the same call gives the same result twice, change the approach or stop and say why."


def wasted_by(loops: Sequence[Stuck], evidence: Evidence) -> Saving:
    """`loops` are of one tool. Without usage, what is known is that the repeated results were wasted."""
    tool = loops[0].tool
    if any(it.wasted_tokens is not None for it in loops):
        return Saving.of(row for it in loops for row in evidence.sums(tool, f"loop:{it.cause}"))
    share = sum(it.steps for it in loops) / sum(it.steps for it in evidence.loops if it.tool == tool)
    return Saving.of(evidence.sums(tool, _REPEATED)).times(share)


def find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        if not (
            loops := [it for it in evidence.loops if it.tool == tool.name and it.cause != "silent_truncation"]
        ):
            continue
        worst = max(loops, key=lambda it: (it.wasted_tokens or 0, it.steps))
        yield Finding(
            kind="loop",
            tool=tool.name,
            title="is called in a loop",
            evidence=f"{count(sum(it.times for it in loops), 'loop')} of {sum(it.steps for it in loops):,} calls "
            f"in all. Chief cause: {worst.cause.replace('_', ' ')}.",
            advice=tool_advice(
                tool.stack, tool.over_mcp, owner=LOOP_FIXES[worst.cause], line=_LINES.get(worst.cause, _STOP)
            ),
            saving=wasted_by(loops, evidence),
            lossless=True,
            scope="waste",
            cause=worst.cause,
            example=worst.example,
            example_flag="in_loop",
        )
