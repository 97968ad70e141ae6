"""Results that differ from an earlier one only in timestamps, durations or ids."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.evidence import Evidence, Seen
from toolscope.findings.finding import (
    Detector,
    Finding,
    Verdict,
    matters,
    summed,
)
from toolscope.findings.harnesses import HARNESSES

_KIND = "volatile"


def _judge(seen: Seen) -> Verdict:
    size, arguments = seen.result.size, seen.result.call.arguments
    if not (seen.volatile and seen.row.refetched and seen.tokens and size):
        return None
    return None if size.pending or (arguments and arguments.waits) else (_KIND, 1.0)


def _find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        rows = evidence.sums(tool.name, _KIND)
        # The user of a harness cannot change what its own tools print.
        if not rows or (tool.stack in HARNESSES and not tool.over_mcp):
            continue
        found = summed(rows, tool)
        if tool.tool["looping_calls"] or matters(found.saving, evidence):
            yield Finding(
                kind=_KIND,
                tool=tool.name,
                title="makes equal results look different",
                evidence=f"Only timestamps, durations or ids set {found.results} apart from an earlier one.",
                advice="Leave timestamps, durations and request ids out of the result, so that equal results "
                "look equal to the agent and to caches. guard.table(fields=[...]) drops them from rows.",
                saving=found.saving,
                lossless=True,
                operation=found.operation,
                example=found.example,
                example_flag="refetched",
            )


DETECTOR = Detector(_find, [_judge])
