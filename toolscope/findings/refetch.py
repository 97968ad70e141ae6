"""Results and files that were fetched again while the context still held them."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence, ToolEvidence
from toolscope.findings.finding import (
    HOW_TO_NAME_FILES,
    Finding,
    Saving,
    matters,
    summed,
)
from toolscope.plural import count
from toolscope.store.queries.sums import Rereads

_KIND = "refetch"
_FILES_NAMED = 2


def find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        if not (rows := evidence.sums(tool.name, _KIND)):
            continue
        found, rereads = summed(rows, tool), tool.rereads
        saving = found.saving
        # What re-reads carry is the most that they waste, and the saving is the least.
        if rereads and matters(Saving(rereads["carried_tokens"]), evidence):
            said = _of_files(tool, rereads, saving)
        elif matters(saving, evidence):
            said = f"The agent fetched {found.results} again while the same was still in its context."
        else:
            continue
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="fetches files that the context already has"
            if rereads
            else "is asked for what the agent already has",
            evidence=said,
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner='Answer a repeated call with "unchanged" or with what changed, or tell the agent to use '
                "what it has. guard.break_loops steps in when the repeats go round.",
                line="Do not read a file again, even after editing it. Ask only for lines that you have not seen."
                if rereads
                else f"Do not repeat a {tool.name} call whose result you already have.",
            ),
            saving=saving,
            lossless=True,
            operation=found.operation,
            example=found.example,
            example_flag="reread" if rereads else "refetched",
        )


def _of_files(tool: ToolEvidence, rereads: Rereads, saving: Saving) -> str:
    said = (
        f"{count(rereads['calls'], 're-read')} of a file that was still in the context carried "
        f"{rereads['carried_tokens']:,} tokens."
    )
    if saving.tokens < 0.9 * rereads["carried_tokens"]:
        said += " The saving leaves out what may have been other lines."
    most = sorted((it for it in tool.files if it["rereads"]), key=lambda it: -it["reread_tokens"])
    if names := [f"`{it['name']}` ({it['rereads']:,})" for it in most[:_FILES_NAMED] if it["name"]]:
        return f"{said} The costliest: {', '.join(names)}."
    return f"{said} {HOW_TO_NAME_FILES}"
