"""JSON that is indented for people, and read only by a model."""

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

_KIND = "pretty_json"


def _judge(seen: Seen) -> Verdict:
    smaller = seen.row.compact_tokens
    if smaller is None or seen.tokens < WORTH_RESHAPING_TOKENS or smaller >= 0.9 * seen.tokens:
        return None
    return _KIND, 1 - smaller / seen.tokens


def _find(evidence: Evidence) -> Iterator[Finding]:
    for tool, found in worth_fixing(evidence, _KIND, of_format=True):
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="pays for indentation",
            evidence=f"Indentation is {found.share:.0%} of the JSON in {found.results}.",
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner='Serialise without indentation: `json.dumps(value, separators=(",", ":"))`. '
                "For uniform rows, guard.table saves more.",
                line="Print JSON without indentation, for example with jq -c.",
            ),
            saving=found.saving,
            lossless=True,
            operation=found.operation,
            example=found.example,
        )


DETECTOR = Detector(_find, [_judge])
