"""Uniform rows of JSON, which name every field again in each row."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence, Seen
from toolscope.findings.finding import (
    WORTH_RESHAPING_TOKENS,
    Detector,
    Finding,
    Verdict,
    worth_fixing,
)

_KIND = "tsv"


def _judge(seen: Seen) -> Verdict:
    smaller = seen.row.tsv_tokens
    if smaller is None or seen.tokens < WORTH_RESHAPING_TOKENS or smaller >= 0.8 * seen.tokens:
        return None
    return _KIND, 1 - smaller / seen.tokens


def _find(evidence: Evidence) -> Iterator[Finding]:
    for tool, found in worth_fixing(evidence, _KIND, of_format=True):
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="repeats its field names in every row",
            evidence=f"Uniform rows in {found.results} would be {found.share:.0%} smaller as TSV.",
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner="Send the rows as TSV, which names each field once. guard.table does it without loss.",
                line="Print lists of JSON rows as TSV, for example with jq -r and @tsv.",
            ),
            saving=found.saving,
            lossless=True,
            operation=found.operation,
            example=found.example,
        )


DETECTOR = Detector(_find, [_judge])
