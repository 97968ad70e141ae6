"""Loops, stalls, and results that were cut without a notice. A loop that such a cut caused is the cut's finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.alerts.fixes import LOOP_FIXES, STALL_CAUSES, STALL_FIXES
from toolscope.findings.advice import already_guarded, instruction, tool_advice
from toolscope.findings.caps import SIZE_GUARDS
from toolscope.findings.evidence import AgentEvidence, Stuck, ToolEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix
from toolscope.plural import count
from toolscope.replay.policy import Form, Policy, WhatIf

_SILENT = "silent_truncation"
# A smaller part of the input is not worth a replay.
_LEAST_SHARE = 0.005
_LINES = {
    "polling": "To wait for something, run one command that blocks until it is done. Do not poll.",
    "truncation": "When output is cut, narrow the request. Do not repeat it.",
}
_AT_A_LOOP = "If the same call gives the same result twice, change the approach or stop and say why."
_AT_A_STALL = "After three attempts that bring nothing new, change the approach or stop and say why."
_SIGNS = {
    "ceiling": "they end at one size, as if at a limit",
    "delivered_less": "the model got less than the tool returned",
    "json_stops_short": "their JSON stops short",
}


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        loops = [loop for loop in evidence.loops if loop.tool == tool.name]
        if others := [loop for loop in loops if loop.cause != _SILENT]:
            yield _loop(tool, others, evidence)
        if cuts := list(_cuts(tool, evidence)):
            yield _silent_cut(tool, cuts, [loop for loop in loops if loop.cause == _SILENT], evidence)
    for name in dict.fromkeys(stall.tool for stall in evidence.stalls):
        yield _stall(name, [stall for stall in evidence.stalls if stall.tool == name], evidence)


def _loop(tool: ToolEvidence, loops: Sequence[Stuck], evidence: AgentEvidence) -> Finding:
    whole, cost = _together(loops), _wasted_by(loops, evidence)
    advice = tool_advice(
        tool, evidence, owner=LOOP_FIXES[whole.cause], line=_LINES.get(whole.cause, _AT_A_LOOP)
    )
    if guarded := already_guarded(tool, "break_loops"):
        advice = f'{guarded} Where the agent ignores its note, `action="raise"` ends the run.'
    return Finding(
        kind="loop",
        tool=tool.name,
        title="is called in a loop",
        evidence=f"{_how_many(whole)}. Chief cause: {whole.cause.replace('_', ' ')}.",
        advice=advice,
        cost=cost,
        fix=None if guarded else _ending(tool, evidence, "no_loops", cost),
        cause=whole.cause,
        example=whole.example,
        example_flag="in_loop",
    )


def _stall(tool: str, stalls: Sequence[Stuck], evidence: AgentEvidence) -> Finding:
    whole = _together(stalls)
    return Finding(
        kind="stall",
        tool=tool,
        title="is where the agent stalls" if tool else "The agent stalls between tool calls",
        evidence=f"{count(whole.times, 'stall')} with {whole.steps:,} steps that brought nothing new. "
        f"Mostly, {STALL_CAUSES[whole.cause]}.",
        advice=STALL_FIXES[whole.cause] if evidence.owns_tools else instruction(evidence, _AT_A_STALL),
        cost=FaultCost.of(row for stall in stalls for row in evidence.sums(tool, f"stall:{stall.cause}")),
        cause=whole.cause,
        example=whole.example,
    )


def _cuts(tool: ToolEvidence, evidence: AgentEvidence) -> Iterator[tuple[str, int, int]]:
    """(sign, results, example task), with a ceiling that no one task had enough results to show."""
    for sign in _SIGNS:
        for row in evidence.sums(tool.name, f"{_SILENT}:{sign}"):
            yield sign, row["calls"], row["example"]
    for pile in tool.ceilings:
        if pile["chars"] == tool.tool["max_chars"]:
            yield "ceiling", pile["calls"], pile["example"]


def _silent_cut(
    tool: ToolEvidence, cuts: Sequence[tuple[str, int, int]], loops: Sequence[Stuck], evidence: AgentEvidence
) -> Finding:
    """Its cost is that of the loops which the cuts caused."""
    signs, results, examples = zip(*cuts, strict=True)
    seen = "; ".join(_SIGNS[sign] for sign in sorted(set(signs)))
    said = f"Cut without a notice in {count(sum(results), 'result')}: {seen}."
    cost, fix = FaultCost(), None
    if loops:
        said += f" That caused {_how_many(loops[0])}."
        cost = _wasted_by(loops, evidence)
        fix = None if already_guarded(tool, *SIZE_GUARDS) else _ending(tool, evidence, "no_silent_cuts", cost)
    return Finding(
        kind=_SILENT,
        tool=tool.name,
        title="is cut without saying so",
        evidence=said,
        advice=tool_advice(
            tool,
            evidence,
            owner="Let the tool filter or page. At the least, say that the result was cut and how to narrow "
            "the request, as guard.trim does. Cutting more would make it worse.",
            line=f"Long results of {tool.name} are cut without notice, so ask for small parts.",
        ),
        cost=cost,
        fix=fix,
        example=loops[0].example if loops else examples[0],
        example_flag="cut_silently",
    )


def _together(causes: Sequence[Stuck]) -> Stuck:
    """The worst cause, with the counts of them all."""
    worst = max(causes, key=lambda one: (one.wasted_tokens or 0, one.steps))
    return worst._replace(times=sum(one.times for one in causes), steps=sum(one.steps for one in causes))


def _how_many(loops: Stuck) -> str:
    return f"{count(loops.times, 'loop')} of {loops.steps:,} calls in all"


def _wasted_by(loops: Sequence[Stuck], evidence: AgentEvidence) -> FaultCost:
    """`loops` are of one tool. Without usage, what is known is that the repeated results were wasted."""
    tool = loops[0].tool
    if any(loop.wasted_tokens is not None for loop in loops):
        return FaultCost.of(row for loop in loops for row in evidence.sums(tool, f"loop:{loop.cause}"))
    share = _together(loops).steps / sum(loop.steps for loop in evidence.loops if loop.tool == tool)
    return FaultCost.of(evidence.sums(tool, "loop")).times(share)


def _ending(tool: ToolEvidence, evidence: AgentEvidence, form: Form, cost: FaultCost) -> Fix | None:
    """Only the tool's owner can remove a loop's cause. A line in an instructions file is no more than a hope."""
    policy = Policy(what_ifs=(WhatIf(tool.name, form=form),))
    if not evidence.owns_tools or cost.tokens < _LEAST_SHARE * evidence.sample.recorded.input_tokens:
        return None
    saved = evidence.sample.estimate(policy).saved
    risk = "The saving assumes that the agent then stops repeating itself, and takes no other steps instead."
    return Fix(policy, risk) if saved.tokens + saved.unbilled_tokens > 0 else None
