"""Base64 that is sent as text, which a model cannot read."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix, matters, pays, summed
from toolscope.replay.policy import Policy, WhatIf

_KIND = "base64"
_DUPLICATED = "base64:duplicated"


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        text, copies = evidence.sums(tool.name, _KIND), evidence.sums(tool.name, _DUPLICATED)
        if not (copies or matters(FaultCost.of(text), evidence)):
            continue
        found = summed(text or copies, tool)
        said = [f"Base64 is {found.share:.0%} of the text in {found.results}."] if text else []
        if copies:
            results = summed(copies, tool).results
            said.append(f"Media stands a second time, as text, in the structuredContent of {results}.")
        policy = Policy(what_ifs=(WhatIf(tool.name, form="no_base64"),))
        fixable = evidence.owns_tools and text and pays(policy, evidence)
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="sends base64 as text",
            evidence=" ".join(said),
            advice=tool_advice(
                tool,
                evidence,
                owner="Return a link or a file's name in its place, since a model cannot read base64.",
                line="Never print base64. Write it to a file.",
            ),
            cost=found.cost,
            fix=Fix(policy, "The model can no longer pass the data on to another tool.") if fixable else None,
            operation=found.operation,
            example=found.example,
        )
