"""Fields of row-shaped results that take most of the tokens, or that say nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence, ToolEvidence
from toolscope.findings.finding import (
    Finding,
    Saving,
    matters,
    part_of_tool,
)
from toolscope.plural import count
from toolscope.store.queries.sums import FieldSums

_MIN_ROWS = 10


def find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        if total := sum(row["tokens"] for row in tool.fields):
            found = (*_heavy(tool, total), *_dead(tool))
            yield from (finding for finding in found if matters(finding.saving, evidence, tool))


def _is_dead(row: FieldSums) -> bool:
    return row["rows"] >= _MIN_ROWS and bool(row["empty"] or row["constant"])


def _heavy(tool: ToolEvidence, total: int) -> Iterator[Finding]:
    least = total * max(0.2, min(0.6, 2 / len(tool.fields)))
    rows = [row for row in tool.fields if row["tokens"] >= least and not _is_dead(row)]
    if rows and len(tool.fields) > 1:
        shares = ", ".join(f"{row['field']} is {row['tokens'] / total:.0%}" for row in rows)
        yield Finding(
            kind="heavy_fields",
            tool=tool.name,
            title="spends most on a few fields",
            evidence=f"Field {shares} of the rows' tokens.",
            advice=_advice(tool, rows, "Leave {} out unless asked for, or serve it from a tool for one row."),
            saving=_saving(tool, rows),
            lossless=False,
            example=rows[0]["example"],
        )


def _dead(tool: ToolEvidence) -> Iterator[Finding]:
    if rows := [row for row in tool.fields if _is_dead(row)]:
        states = ", ".join(
            f"{row['field']} is always {'empty' if row['empty'] else 'the same'}" for row in rows
        )
        yield Finding(
            kind="dead_fields",
            tool=tool.name,
            title="sends fields that say nothing",
            evidence=f"Field {states}, over {count(max(row['rows'] for row in rows), 'row')}.",
            advice=_advice(tool, rows, "Drop {}, or state the value once."),
            saving=_saving(tool, rows),
            lossless=True,
            example=rows[0]["example"],
        )


def _advice(tool: ToolEvidence, rows: Sequence[FieldSums], change: str) -> str:
    names = ", ".join(row["field"] for row in rows)
    return tool_advice(
        tool.stack,
        tool.over_mcp,
        owner=f"{change.format(names)} guard.table(fields=[...]) keeps only the fields that you name.",
        line=f"When listing rows with {tool.name}, leave out {names}.",
    )


def _saving(tool: ToolEvidence, rows: Sequence[FieldSums]) -> Saving:
    carried = sum(row["carried_tokens"] for row in rows)
    return part_of_tool(tool, carried, sum(row["carried_in_loops"] for row in rows))
