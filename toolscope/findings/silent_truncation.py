"""Results that were cut without a notice. The cost is that of the loops which the cuts caused."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import already_guarded, tool_advice
from toolscope.findings.caps import SIZE_GUARDS
from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.findings.finding import FaultCost, Finding
from toolscope.findings.loop import ending, wasted_by
from toolscope.plural import count

_KIND = "silent_truncation"
_SIGNS = {
    "ceiling": "they end at one size, as if at a limit",
    "delivered_less": "the model got less than the tool returned",
    "json_stops_short": "their JSON stops short",
}


def _cuts(tool: ToolEvidence, evidence: AgentEvidence) -> Iterator[tuple[str, int, int]]:
    """(sign, results, example task), with a ceiling that no one task had enough results to show."""
    for sign in _SIGNS:
        yield from (
            (sign, row["calls"], row["example"]) for row in evidence.sums(tool.name, f"{_KIND}:{sign}")
        )
    for pile in tool.ceilings:
        if pile["chars"] == tool.tool["max_chars"]:
            yield "ceiling", pile["calls"], pile["example"]


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        if not (cuts := list(_cuts(tool, evidence))):
            continue
        signs = "; ".join(_SIGNS[sign] for sign in sorted({sign for sign, _, _ in cuts}))
        said = f"Cut without a notice in {count(sum(calls for _, calls, _ in cuts), 'result')}: {signs}."
        loops = [loop for loop in evidence.loops if loop.tool == tool.name and loop.cause == _KIND]
        if loops:
            said += f" That caused {count(loops[0].times, 'loop')} of {loops[0].steps:,} calls in all."
        yield Finding(
            kind=_KIND,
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
            cost=wasted_by(loops, evidence) if loops else FaultCost(),
            fix=ending(tool, evidence, "no_silent_cuts", wasted_by(loops, evidence))
            if loops and not already_guarded(tool, *SIZE_GUARDS)
            else None,
            example=loops[0].example if loops else cuts[0][2],
            example_flag="cut_silently",
        )
