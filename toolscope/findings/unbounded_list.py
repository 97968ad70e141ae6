"""Long lists that come with no total and no way to ask for less."""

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

_KIND = "unbounded_list"
_LONG_LIST_ROWS = 50
_PAGE_ROWS = 20


def _judge(seen: Seen) -> Verdict:
    size, arguments = seen.result.size, seen.result.call.arguments
    if size is None or size.shape is None or seen.tokens < WORTH_RESHAPING_TOKENS:
        return None
    bounded = size.shape.states_extent or seen.row.truncation != "none" or (arguments and arguments.pages)
    return None if bounded or size.shape.rows < _LONG_LIST_ROWS else (_KIND, 1 - _PAGE_ROWS / size.shape.rows)


def _find(evidence: Evidence) -> Iterator[Finding]:
    for tool, found in worth_fixing(evidence, _KIND):
        yield Finding(
            kind=_KIND,
            tool=tool.name,
            title="returns lists with no limit",
            evidence=f"Lists of {_LONG_LIST_ROWS} rows or more came with no total or cursor in {found.results}. "
            f"The saving is for pages of {_PAGE_ROWS}.",
            advice=tool_advice(
                tool.stack,
                tool.over_mcp,
                owner="Return a page with the total and a cursor. guard.page adds them; guard.refuse asks the "
                "model for a filter instead.",
                line=f"Ask {tool.name} for at most {_PAGE_ROWS} rows, and filter before listing.",
                proxy="--spill",
            ),
            saving=found.saving,
            lossless=False,
            operation=found.operation,
            example=found.example,
        )


DETECTOR = Detector(_find, [_judge])
