"""Base64 that is sent as text, which a model cannot read."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence
from toolscope.findings.finding import (
    Finding,
    Saving,
    matters,
    summed,
)

_KIND = "base64"
_DUPLICATED = "base64:duplicated"


def find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        text, copies = evidence.sums(tool.name, _KIND), evidence.sums(tool.name, _DUPLICATED)
        if not (copies or matters(Saving.of(text), evidence)):
            continue
        found = summed(text or copies, tool)
        said = [f"Base64 is {found.share:.0%} of the text in {found.results}."] if text else []
        if copies:
            results = summed(copies, tool).results
            said.append(f"Media stands a second time, as text, in the structuredContent of {results}.")
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="sends base64 as text",
            evidence=" ".join(said),
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner="Return it once, as an image or file block, or return a link, since a model cannot read "
                "base64. guard.spill keeps it out of the context.",
                line="Never print base64. Write it to a file.",
                proxy="--spill",
            ),
            saving=found.saving,
            lossless=True,
            operation=found.operation,
            example=found.example,
        )
