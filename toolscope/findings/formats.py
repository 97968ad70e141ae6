"""JSON that would say the same in fewer tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.findings.advice import already_guarded
from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix, could_pay, pays, summed
from toolscope.plural import count, listed
from toolscope.replay.policy import Policy, WhatIf

_KIND = "format"
_LEAST_GAIN = 0.02
# A tool with less of the saving is not worth changing.
_LEAST_PART = 0.02
_ONLY_TEXT = (
    "A tool that declares an output schema gains nothing on Codex, which sends its structuredContent."
)


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    costs = {
        tool.name: FaultCost.of(evidence.sums(tool.name, _KIND))
        for tool in evidence.tools
        if evidence.can_change(tool) and not already_guarded(tool, "minify", "table")
    }
    whole = sum(costs.values(), FaultCost())

    def part(tool: ToolEvidence) -> float:
        """Of the tokens or of the dollars, since some runs may have no price."""
        cost = costs.get(tool.name, FaultCost())
        return max(cost.tokens / (whole.tokens or 1), (cost.usd or 0) / (whole.usd or 1))

    tools = sorted((tool for tool in evidence.tools if part(tool) >= _LEAST_PART), key=part, reverse=True)
    policy = Policy(what_ifs=tuple(WhatIf(tool.name, form="minify") for tool in tools))
    if not (tools and could_pay(whole, evidence, _LEAST_GAIN) and pays(policy, evidence, _LEAST_GAIN)):
        return
    first, *others = tools
    rows = [row for tool in tools for row in evidence.sums(tool.name, _KIND)]
    found, results = summed(rows, first), count(sum(row["calls"] for row in rows), "result")
    who = f"and {count(len(others), 'other tool')} return" if others else "returns"
    yield Finding(
        kind=_KIND,
        name=_KIND,
        tool=first.name,
        other_tools=tuple(tool.name for tool in others),
        title=f"{who} JSON that is longer than it need be",
        evidence=f"The same data would take {found.share:.0%} fewer tokens in {results}, as compact JSON or "
        "as a table.",
        advice=_advice(tools),
        cost=found.cost,
        fix=Fix(policy, _ONLY_TEXT if evidence.sample.agent.stack == "codex" else "", lossless=True),
        example=summed(evidence.sums(first.name, _KIND), first).example,
    )


def _advice(tools: Sequence[ToolEvidence]) -> str:
    said = []
    if own := [tool.name for tool in tools if not tool.over_mcp]:
        said.append(f"Put `@guard.minify` on {listed(own, every=True)}.")
    if served := [tool.name for tool in tools if tool.over_mcp]:
        said.append(
            f"Start the server of {listed(served, every=True)} as `toolscope mcp --minify -- COMMAND`."
        )
    return " ".join(said)
