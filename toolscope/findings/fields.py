"""Fields of row-shaped results that take most of the tokens, or that say nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix, matters, part_of_tool, pays
from toolscope.measure.fields import outermost
from toolscope.measure.names import OTHER
from toolscope.plural import count, listed
from toolscope.replay.policy import Policy, WhatIf
from toolscope.store.queries.sums import FieldSums

_MIN_ROWS = 10
# A field with more of the tokens is the result itself, such as its text or its list of items.
_WHOLE_RESULT = 0.9
# The fields of smaller results, such as pages of rows, matter only in great numbers.
_LARGE_RESULT_TOKENS = 1000
_GREAT_COST_TOKENS = 100_000
_GREAT_SHARE = 0.05


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    # What a harness's own tools wrap around their output is not its user's to change.
    for tool in filter(evidence.can_change, evidence.tools):
        top = outermost([row["field"] for row in tool.fields])
        named = [row for row in tool.fields if OTHER not in row["field"]]
        if total := sum(row["tokens"] for row in tool.fields if row["field"] in top):
            yield from _heavy(tool, evidence, [row for row in named if row["field"] in top], total)
            yield from _dead(tool, evidence, named)


def _is_dead(row: FieldSums) -> bool:
    return row["rows"] >= _MIN_ROWS and bool(row["empty"] or row["constant"])


def _heavy(
    tool: ToolEvidence, evidence: AgentEvidence, fields: Sequence[FieldSums], total: int
) -> Iterator[Finding]:
    """A field's weight is no reason to drop it, so this is only an observation."""
    least = total * max(0.2, min(0.6, 2 / max(1, len(fields))))
    rows = [row for row in fields if least <= row["tokens"] <= _WHOLE_RESULT * total and not _is_dead(row)]
    if rows and len(fields) > 1 and _matters(tool, evidence, rows):
        shares = ", ".join(f"{row['field']} is {row['tokens'] / total:.0%}" for row in rows)
        yield Finding(
            kind="heavy_fields",
            tool=tool.name,
            title="spends most on a few fields",
            evidence=f"Field {shares} of its tokens. The model may well need what is there.",
            advice="",
            cost=_cost(tool, rows),
            example=rows[0]["example"],
        )


def _dead(tool: ToolEvidence, evidence: AgentEvidence, fields: Sequence[FieldSums]) -> Iterator[Finding]:
    dead = outermost([row["field"] for row in fields if _is_dead(row)])
    rows = [row for row in fields if row["field"] in dead]
    if not rows or not _matters(tool, evidence, rows):
        return
    states = ", ".join(f"{row['field']} is always {'empty' if row['empty'] else 'the same'}" for row in rows)
    names = tuple(row["field"] for row in rows)
    policy = Policy(what_ifs=(WhatIf(tool.name, drop=names),))
    fixable = evidence.owns_tools and pays(policy, evidence)
    yield Finding(
        kind="dead_fields",
        tool=tool.name,
        title="sends fields that say nothing",
        evidence=f"Field {states}, over {count(max(row['rows'] for row in rows), 'row')}.",
        advice=tool_advice(
            tool,
            evidence,
            owner=f"Leave {listed(names, every=True)} out of a row wherever the value is the usual one, and "
            "state that value once in the tool's description.",
            line=f"When listing rows with {tool.name}, leave out {listed(names, every=True)}.",
        ),
        cost=_cost(tool, rows),
        fix=Fix(policy, lossless=True) if fixable else None,
        example=rows[0]["example"],
    )


def _cost(tool: ToolEvidence, rows: Sequence[FieldSums]) -> FaultCost:
    return part_of_tool(tool, sum(row["carried_tokens"] for row in rows))


def _matters(tool: ToolEvidence, evidence: AgentEvidence, rows: Sequence[FieldSums]) -> bool:
    cost = _cost(tool, rows)
    if (tool.tool["max_tokens"] or 0) >= _LARGE_RESULT_TOKENS:
        return matters(cost, evidence)
    return cost.tokens >= _GREAT_COST_TOKENS and matters(cost, evidence, _GREAT_SHARE)
