"""Loops, but for those that a silent cut caused, which are that finding's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.alerts.fixes import LOOP_FIXES
from toolscope.findings.advice import already_guarded, tool_advice
from toolscope.findings.evidence import AgentEvidence, Stuck, ToolEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix
from toolscope.plural import count
from toolscope.replay.policy import Form, Policy, WhatIf

_REPEATED = "loop"
# A smaller part of the input is not worth a replay.
_LEAST_SHARE = 0.005
_LINES = {
    "polling": "To wait for something, run one command that blocks until it is done. Do not poll.",
    "truncation": "When output is cut, narrow the request. Do not repeat it.",
}
_STOP = "If the same call gives the same result twice, change the approach or stop and say why."


def wasted_by(loops: Sequence[Stuck], evidence: AgentEvidence) -> FaultCost:
    """`loops` are of one tool. Without usage, what is known is that the repeated results were wasted."""
    tool = loops[0].tool
    if any(loop.wasted_tokens is not None for loop in loops):
        return FaultCost.of(row for loop in loops for row in evidence.sums(tool, f"loop:{loop.cause}"))
    share = sum(loop.steps for loop in loops) / sum(
        loop.steps for loop in evidence.loops if loop.tool == tool
    )
    return FaultCost.of(evidence.sums(tool, _REPEATED)).times(share)


def ending(tool: ToolEvidence, evidence: AgentEvidence, form: Form, cost: FaultCost) -> Fix | None:
    """Only the tool's owner can remove a loop's cause. A line in an instructions file is no more than a hope."""
    policy = Policy(what_ifs=(WhatIf(tool.name, form=form),))
    if not evidence.owns_tools or cost.tokens < _LEAST_SHARE * evidence.sample.recorded.input_tokens:
        return None
    saved = evidence.sample.estimate(policy).saved
    risk = "The saving assumes that the agent then stops repeating itself, and takes no other steps instead."
    return Fix(policy, risk) if saved.tokens + saved.unbilled_tokens > 0 else None


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        loops = [
            loop for loop in evidence.loops if loop.tool == tool.name and loop.cause != "silent_truncation"
        ]
        if not loops:
            continue
        worst = max(loops, key=lambda loop: (loop.wasted_tokens or 0, loop.steps))
        guarded = already_guarded(tool, "break_loops")
        advice = tool_advice(
            tool, evidence, owner=LOOP_FIXES[worst.cause], line=_LINES.get(worst.cause, _STOP)
        )
        yield Finding(
            kind="loop",
            tool=tool.name,
            title="is called in a loop",
            evidence=f"{count(sum(loop.times for loop in loops), 'loop')} of {sum(loop.steps for loop in loops):,} "
            f"calls in all. Chief cause: {worst.cause.replace('_', ' ')}.",
            advice=f'{guarded} Where the agent ignores its note, `action="raise"` ends the run.'
            if guarded
            else advice,
            cost=wasted_by(loops, evidence),
            fix=None if guarded else ending(tool, evidence, "no_loops", wasted_by(loops, evidence)),
            cause=worst.cause,
            example=worst.example,
            example_flag="in_loop",
        )
