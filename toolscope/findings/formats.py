"""JSON that would say the same in fewer tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.findings.advice import already_guarded, instruction
from toolscope.findings.evidence import Evidence, ToolEvidence
from toolscope.findings.finding import Cost, Finding, Fix, could_pay, matters, pays, summed
from toolscope.plural import count, listed
from toolscope.replay.policy import Policy, WhatIf

_KIND = "format"
_LEAST_GAIN = 0.02
# A tool with less of the saving is not worth changing.
_LEAST_PART = 0.02


def find(evidence: Evidence) -> Iterator[Finding]:
    costs = {
        tool.name: Cost.of(evidence.sums(tool.name, _KIND))
        for tool in evidence.tools
        if not already_guarded(tool, "minify", "table")
    }
    least = max(1, _LEAST_PART * sum(cost.tokens for cost in costs.values()))
    tools = [tool for tool in evidence.tools if costs.get(tool.name, Cost()).tokens >= least]
    tools.sort(key=lambda tool: -costs[tool.name].tokens)
    changeable = [tool for tool in tools if evidence.owns_tools or tool.over_mcp]
    policy = Policy(what_ifs=tuple(WhatIf(tool.name, form="minify") for tool in changeable))
    cost = sum((costs[tool.name] for tool in changeable), Cost())
    if could_pay(cost, evidence, _LEAST_GAIN) and pays(policy, evidence, _LEAST_GAIN):
        yield _finding(changeable, evidence, _advice(changeable), Fix(policy, lossless=True))
    elif not changeable and matters(sum(costs.values(), Cost()), evidence, _LEAST_GAIN):
        yield _finding(
            tools, evidence, instruction(evidence, "Print JSON without indentation, as jq -c does."), None
        )


def _advice(tools: Sequence[ToolEvidence]) -> str:
    said = []
    if own := [tool.name for tool in tools if not tool.over_mcp]:
        said.append(f"Put `@guard.minify` on {listed(own)}.")
    if served := [tool.name for tool in tools if tool.over_mcp]:
        said.append(f"Start the server of {listed(served)} as `toolscope mcp --minify -- COMMAND`.")
    return " ".join(said)


def _finding(tools: Sequence[ToolEvidence], evidence: Evidence, advice: str, fix: Fix | None) -> Finding:
    first, *others = tools
    found = summed([row for tool in tools for row in evidence.sums(tool.name, _KIND)], first)
    calls = sum(row["calls"] for tool in tools for row in evidence.sums(tool.name, _KIND))
    who = f"and {count(len(others), 'other tool')} return" if others else "returns"
    return Finding(
        kind=_KIND,
        name=_KIND,
        tool=first.name,
        other_tools=tuple(tool.name for tool in others),
        title=f"{who} JSON that is longer than it need be",
        evidence=f"The same data would take {found.share:.0%} fewer tokens in {count(calls, 'result')}, as compact "
        "JSON or as a table.",
        advice=advice,
        cost=found.cost,
        fix=fix,
        example=summed(evidence.sums(first.name, _KIND), first).example,
    )
