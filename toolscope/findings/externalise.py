"""Results so large that they belong in a file, with a preview in the context."""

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
from toolscope.findings.harnesses import HARNESSES

_KIND = "externalise"
_LARGE_TOKENS = 10_000
_PREVIEW_TOKENS = 500


def _judge(seen: Seen) -> Verdict:
    return (_KIND, 1 - _PREVIEW_TOKENS / seen.tokens) if seen.tokens >= _LARGE_TOKENS else None


def _find(evidence: Evidence) -> Iterator[Finding]:
    for tool, found in worth_fixing(evidence, _KIND):
        if tool.stack in HARNESSES and tool.tool["bloated"] and not tool.over_mcp:
            continue  # a harness's user has one fix for both: the limit that `bloated` advises
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="returns results too large to carry",
            evidence=f"{found.results} had over {_LARGE_TOKENS:,} tokens. "
            f"The saving is for a preview of {_PREVIEW_TOKENS}.",
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner="Write the result to a file and return a preview with a reference. guard.spill does "
                "that, and has a tool to read it back.",
                line="Send long output to a file, and search that file instead of reading all of it.",
                proxy=f"--spill --max-tokens {_PREVIEW_TOKENS}",
            ),
            saving=found.saving,
            lossless=False,
            operation=found.operation,
            example=found.example,
        )


DETECTOR = Detector(_find, [_judge])
