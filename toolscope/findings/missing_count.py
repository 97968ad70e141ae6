"""An agent that reads page after page, when a count or a sum would have answered it."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence, Seen
from toolscope.findings.finding import (
    Detector,
    Finding,
    Verdict,
    worth_fixing,
)

_KIND = "missing_count"


def _judge(seen: Seen) -> Verdict:
    return (_KIND, 1.0) if seen.page_walk and seen.tokens else None


def _find(evidence: Evidence) -> Iterator[Finding]:
    for tool, found in worth_fixing(evidence, _KIND):
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="is read page after page",
            evidence=f"The agent read page after page: {found.results} came after a first page.",
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner="Add a tool that counts or sums, so that the agent need not read every page. "
                "guard.refuse can point the model to it.",
                line=f"Do not page through {tool.name} to count or sum. Filter it, or use a script.",
            ),
            saving=found.saving,
            lossless=False,
            operation=found.operation,
            example=found.example,
        )


DETECTOR = Detector(_find, [_judge])
