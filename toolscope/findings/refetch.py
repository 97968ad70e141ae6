"""Results and files that were fetched again while the context still held them."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.findings.finding import HOW_TO_NAME_FILES, FaultCost, Finding, matters, summed
from toolscope.plural import count
from toolscope.store.queries.sums import Rereads

_KIND = "refetch"
_FILES_NAMED = 2
_FOR_THE_OWNER = (
    'Answer a repeated call with "unchanged" or with what changed, or tell the agent to use what it has.'
)
# A title, and a line for the agent's instructions.
_OF_FILES = (
    "fetches files that the context already has",
    "When you need a file again, read only the lines that you need.",
)
_OF_RESULTS = (
    "is asked for what the agent already has",
    "Do not repeat a {tool} call whose result you already have.",
)


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        if not (rows := evidence.sums(tool.name, _KIND)):
            continue
        found, rereads = summed(rows, tool), tool.rereads
        cost = found.cost
        # What re-reads carry is the most that they waste, and `cost` is the least.
        if rereads and matters(FaultCost(rereads["carried_tokens"]), evidence):
            said = _of_files(tool, rereads, cost)
        elif matters(cost, evidence):
            said = f"The agent fetched {found.results} again while the same was still in its context."
        else:
            continue
        title, line = _OF_FILES if rereads else _OF_RESULTS
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title=title,
            evidence=said,
            advice=tool_advice(tool, evidence, owner=_FOR_THE_OWNER, line=line.format(tool=tool.name)),
            cost=cost,
            operation=found.operation,
            example=found.example,
            example_flag="reread" if rereads else "refetched",
        )


def _of_files(tool: ToolEvidence, rereads: Rereads, cost: FaultCost) -> str:
    said = (
        f"{count(rereads['calls'], 're-read')} of a file that was still in the context carried "
        f"{rereads['carried_tokens']:,} tokens."
    )
    if cost.tokens < 0.9 * rereads["carried_tokens"]:
        said += " The cost leaves out what may have been other lines."
    most = sorted((file for file in tool.files if file["rereads"]), key=lambda file: -file["reread_tokens"])
    if names := [f"`{file['name']}` ({file['rereads']:,})" for file in most[:_FILES_NAMED] if file["name"]]:
        return f"{said} The costliest: {', '.join(names)}."
    return f"{said} {HOW_TO_NAME_FILES}"
