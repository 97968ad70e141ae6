"""Builds the report. `data.py` has its shape."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.findings.evidence import ToolFigures
from toolscope.replay.memo import Memo, remembering
from toolscope.replay.policy import WhatIf
from toolscope.report.data import Definitions, GuardFigures, InEveryReport, OnRequest, Report, Symptom
from toolscope.report.findings import advise
from toolscope.report.groups import build_groups
from toolscope.report.headline import headline, total
from toolscope.report.notes import notes_for
from toolscope.report.realised import realised
from toolscope.report.summary import input_breakdown, summarise
from toolscope.report.what_if import what_if
from toolscope.settings import Settings
from toolscope.store import Store
from toolscope.store.queries import Selection, evidence, loops, tasks, tools

# `loop_count` and `stall_count` have the full numbers, and `toolscope sql` the rest.
LOOPS_LISTED = 1000


def build_report(
    selection: Selection,
    settings: Settings,
    *,
    by: str | None = None,
    what_ifs: Sequence[str] = (),
    store: Store | None = None,
) -> Report:
    """`store` is the one that is being read. With it, replays are remembered while the runs stay the same."""
    changes = [WhatIf.parse(spec) for spec in what_ifs]
    groups = None if by is None else build_groups(selection, by, settings)
    asked: OnRequest = {}
    if changes:
        asked["what_if"] = [what_if(selection, change, settings) for change in changes]
    if by is not None and groups is not None:
        asked["grouped_by"], asked["groups"] = by, groups
    with remembering(store) as memo:
        return {**_build(selection, settings, memo), **asked}


def _build(selection: Selection, settings: Settings, memo: Memo) -> InEveryReport:
    summary = summarise(selection, settings)
    return {
        **summary.headline,
        "stack": tasks.main_stack(selection),
        "variants": [
            {
                "variant": row["variant"],
                **headline([row], [used for used in summary.usage if used["variant"] == row["variant"]]),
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
        **advise(selection, settings, summary, memo),
        "applied": realised(selection, settings),
        "guards": _guards(selection, summary.tools),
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


def _guards(selection: Selection, ranked: Sequence[ToolFigures]) -> list[GuardFigures]:
    rank = {tool["tool"]: index for index, tool in enumerate(ranked)}
    return [
        {
            "tool": row["tool"],
            "guard": row["guard"],
            "calls": row["calls"],
            "tokens_before": row["tokens"],
            "tokens_after": row["tokens"] - row["removed_tokens"],
            # A guard that only adds a note saves no tokens by itself.
            "saved_tokens": max(0, row["saving_tokens"]),
        }
        for row in sorted(evidence.guards(selection), key=lambda row: rank[row["tool"]])
    ]
