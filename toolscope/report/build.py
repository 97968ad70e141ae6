"""The report, as the plain data that `report --json` prints and every other view draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolscope.analysis.findings import Finding, ToolEvidence, find_all, total_saving
from toolscope.report.headline import Figures, headline, total
from toolscope.report.notes import notes_for
from toolscope.report.prices import bill_for
from toolscope.report.tools import public_figures, rank_tools
from toolscope.settings import Settings
from toolscope.store.queries import Selection, loops, tasks, tools

# `loop_count` has the full number, and `toolscope sql` the rest.
LOOPS_LISTED = 1000
ASSUMPTION = "Savings are replayed over the recorded runs, and assume that the agent behaves the same."


def build_report(selection: Selection, settings: Settings) -> dict[str, Any]:
    variants, usage = tasks.by_variant(selection), tasks.usage(selection)
    report = headline(variants, usage, settings)
    ranked = rank_tools(selection, variants, bill_for(usage, settings.prices), settings)
    _gather_evidence(selection, ranked)
    findings = find_all(ranked, report["input_tokens"])
    symptoms = loops.symptoms(selection)
    names = tasks.names(selection, {it.example for it in findings} | {row["example"] for row in symptoms})
    for row in symptoms:
        row.update(_example(names[row.pop("example")]))
    report.update(
        variants=[
            {
                "variant": row["variant"],
                **headline([row], [group for group in usage if group["variant"] == row["variant"]], settings),
            }
            for row in variants
        ],
        tools=[public_figures(evidence) for evidence in ranked],
        input_parts=_input_parts(variants, ranked),
        definitions=_definitions(tools.definitions(selection), ranked),
        loops=loops.costliest(selection, LOOPS_LISTED),
        symptoms=symptoms,
        findings=[_finding(finding, names[finding.example]) for finding in findings],
        total_saving_tokens=total_saving(findings),
        savings_assume=ASSUMPTION,
        guards=_guards(ranked),
    )
    report["notes"] = notes_for(report, variants, usage)
    return report


def _gather_evidence(selection: Selection, ranked: Sequence[ToolEvidence]) -> None:
    by_name = {evidence.tool["tool"]: evidence for evidence in ranked}
    for row in tools.savings(selection):
        by_name[row["tool"]].savings[row["kind"]] = row
    for row in tools.fields(selection):
        by_name[row["tool"]].fields.append(row)
    for row in loops.by_cause(selection):
        by_name[row["tool"]].loops.append(row)
    for row in tools.ceilings(selection):
        by_name[row["tool"]].ceiling = row


def _example(task: tuple[str, str]) -> dict[str, str]:
    return {"example_task_id": task[1], "example_variant": task[0]}


def _finding(finding: Finding, example: tuple[str, str]) -> dict[str, Any]:
    shown = ("kind", "tool", "saving_tokens", "evidence", "advice")
    return {**{name: getattr(finding, name) for name in shown}, **_example(example)}


def _input_parts(variants: Sequence[Figures], ranked: Sequence[ToolEvidence]) -> dict[str, int] | None:
    """These sum to the input tokens, and `results` is the sum of the tools' `billed_tokens`."""
    if (input_tokens := total(variants, "input_tokens")) is None:
        return None
    parts = {
        "opening": total(variants, "opening_tokens") or 0,
        "definitions": total(variants, "definition_tokens") or 0,
        "turns": total(variants, "turn_tokens") or 0,
        "results": sum(evidence.tool["billed_tokens"] for evidence in ranked),
    }
    return {**parts, "unexplained": input_tokens - sum(parts.values())}


def _definitions(rows: Sequence[Figures], ranked: Sequence[ToolEvidence]) -> dict[str, Any] | None:
    if not rows:
        return None
    called = {evidence.tool["tool"] for evidence in ranked}
    unused = [row for row in rows if row["tool"] not in called]
    return {
        "tools": len(rows),
        "tokens": total(rows, "tokens"),
        "carried_tokens": total(rows, "carried_tokens"),
        "never_called": [row["tool"] for row in unused],
        "never_called_carried_tokens": total(unused, "carried_tokens") if unused else 0,
    }


def _guards(ranked: Sequence[ToolEvidence]) -> list[dict[str, Any]]:
    return [
        {
            "tool": row["tool"],
            "guard": kind.removeprefix("guard:"),
            "calls": row["calls"],
            "tokens_before": row["tokens"],
            "tokens_after": row["tokens"] - row["removed_tokens"],
            "saved_tokens": row["saving_tokens"],
        }
        for evidence in ranked
        for kind, row in evidence.savings.items()
        if kind.startswith("guard:")
    ]
