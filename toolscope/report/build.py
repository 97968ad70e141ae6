"""Builds the report. `data.py` has its shape."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.findings.context_policy import context_policy
from toolscope.findings.detectors import Evidence, find_all, total_saving
from toolscope.findings.evidence import ToolFigures
from toolscope.replay.sample import quick_sample
from toolscope.report.data import Definitions, GuardFigures, InEveryReport, OnRequest, Report, Symptom
from toolscope.report.findings import finding_figures, gather_evidence, saving_usd
from toolscope.report.groups import build_groups
from toolscope.report.headline import headline, total
from toolscope.report.notes import notes_for
from toolscope.report.summary import input_breakdown, summarise
from toolscope.report.what_if import WhatIf, replay
from toolscope.settings import Settings
from toolscope.store.queries import Selection, loops, tasks, tools

# `loop_count` and `stall_count` have the full numbers, and `toolscope sql` the rest.
LOOPS_LISTED = 1000
ASSUMPTION = "Savings are replayed over the recorded runs, and assume that the agent behaves the same."


def build_report(
    selection: Selection, settings: Settings, *, by: str | None = None, what_ifs: Sequence[str] = ()
) -> Report:
    changes = [WhatIf.parse(spec) for spec in what_ifs]
    groups = None if by is None else build_groups(selection, by, settings)
    asked: OnRequest = {}
    if changes:
        asked["what_if"] = [replay(selection, change, settings) for change in changes]
    if by is not None and groups is not None:
        asked["grouped_by"], asked["groups"] = by, groups
    return {**_build(selection, settings), **asked}


def _build(selection: Selection, settings: Settings) -> InEveryReport:
    summary = summarise(selection, settings)
    evidence = gather_evidence(selection, summary, settings)
    sample = quick_sample(
        selection, settings, summary.headline["model_calls"] + summary.headline["tool_calls"]
    )
    findings = find_all(evidence, context_policy(sample, evidence.stack))
    together = total_saving(findings, evidence)
    lossless = total_saving([finding for finding in findings if finding.lossless], evidence)
    # With no finding there is nothing to save, which is known to be no money as long as the runs have a price.
    nothing = None if evidence.input_usd is None else 0.0
    measured = evidence.input_tokens and (together.measured_tokens or not together.tokens)
    return {
        **summary.headline,
        "stack": evidence.stack,
        "variants": [
            {
                "variant": row["variant"],
                **headline([row], [it for it in summary.usage if it["variant"] == row["variant"]]),
            }
            for row in summary.variants
        ],
        "tools": summary.tools,
        "input_parts": summary.input_parts,
        "breakdown": input_breakdown(selection, settings),
        "argument_tokens": total(summary.variants, "argument_tokens"),
        "cache": summary.cache,
        "definitions": _definitions(selection, summary.tools),
        "loops": loops.costliest(selection, LOOPS_LISTED),
        "stalls": loops.costliest_stalls(selection, LOOPS_LISTED),
        "symptoms": _symptoms(selection),
        "findings": finding_figures(selection, findings, evidence, settings),
        "total_saving_tokens": together.tokens,
        "total_saving_usd": saving_usd(together, evidence) if findings else nothing,
        "total_saving_share": round(together.measured_tokens / (evidence.input_tokens or 1), 4)
        if measured
        else None,
        "lossless_saving_tokens": lossless.tokens,
        "lossless_saving_usd": saving_usd(lossless, evidence)
        if any(it.lossless for it in findings)
        else nothing,
        "savings_assume": ASSUMPTION,
        "guards": _guards(evidence),
        "notes": notes_for(selection, summary, settings),
    }


def _symptoms(selection: Selection) -> list[Symptom]:
    rows = loops.symptoms(selection)
    names = tasks.names(selection, {row["example"] for row in rows})
    return [
        {
            "kind": row["kind"],
            "tool": row["tool"],
            "tasks": row["tasks"],
            "calls": row["calls"],
            "example_task_id": names[row["example"]][1],
            "example_variant": names[row["example"]][0],
        }
        for row in rows
    ]


def _definitions(selection: Selection, ranked: Sequence[ToolFigures]) -> Definitions | None:
    if not (rows := tools.definitions(selection)):
        return None
    called = {tool["tool"] for tool in ranked}
    unused = [row for row in rows if row["tool"] not in called]
    return {
        "tools": len(rows),
        "tokens": sum(row["tokens"] for row in rows),
        "carried_tokens": total(rows, "carried_tokens"),
        "never_called": [row["tool"] for row in unused],
        "never_called_carried_tokens": total(unused, "carried_tokens") if unused else 0,
    }


def _guards(evidence: Evidence) -> list[GuardFigures]:
    rank = {tool.name: at for at, tool in enumerate(evidence.tools)}
    guarded = (
        row for (_, kind), rows in evidence.savings.items() if kind.startswith("guard:") for row in rows
    )
    return [
        {
            "tool": row["tool"],
            "guard": row["kind"].removeprefix("guard:"),
            "calls": row["calls"],
            "tokens_before": row["tokens"],
            "tokens_after": row["tokens"] - row["removed_tokens"],
            "saved_tokens": row["saving_tokens"],
        }
        for row in sorted(guarded, key=lambda row: rank[row["tool"]])
    ]
