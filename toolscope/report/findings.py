"""Gathers the evidence that detectors read, and leads from each finding to a call that shows it."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import quote

from toolscope.findings.bloated import cap_for
from toolscope.findings.detectors import Evidence, Finding, Saving
from toolscope.findings.evidence import Stuck
from toolscope.report.data import Example, FindingFigures
from toolscope.report.prices import total_usd
from toolscope.report.summary import Summary
from toolscope.settings import Settings
from toolscope.store.queries import Selection, loops, tasks, tools
from toolscope.store.queries import evidence as queries
from toolscope.store.queries.costs import Costs


def gather_evidence(selection: Selection, summary: Summary, settings: Settings) -> Evidence:
    costs, by_name = Costs(settings.prices), {tool.name: tool for tool in summary.ranked}
    caps = {tool.name: cap for tool in summary.ranked if (cap := cap_for(tool)) is not None}
    for over in queries.over_caps(selection, costs, caps):
        by_name[over["tool"]].over_cap.append(over)
    for field in tools.fields(selection):
        by_name[field["tool"]].fields.append(field)
    for file in queries.files(selection):
        by_name[file["tool"]].files.append(file)
    for rereads in queries.rereads(selection):
        by_name[rereads["tool"]].rereads = rereads
    for ceiling in queries.ceilings(selection):
        by_name[ceiling["tool"]].ceilings.append(ceiling)
    evidence = Evidence(
        summary.headline["input_tokens"],
        summary.headline["input_usd"],
        tasks.main_stack(selection),
        summary.ranked,
        cache=summary.cache_losses,
        loops=[
            Stuck(it["tool"], it["cause"], it["loops"], it["calls"], it["wasted_tokens"], it["example"])
            for it in loops.by_cause(selection)
        ],
        stalls=[
            Stuck(
                it["tool"] or "", it["cause"], it["stalls"], it["steps"], it["wasted_tokens"], it["example"]
            )
            for it in loops.stalls_by_cause(selection)
        ],
    )
    for row in queries.savings(selection, costs):
        evidence.savings.setdefault((row["tool"], row["kind"]), []).append(row)
    return evidence


def saving_usd(saving: Saving, evidence: Evidence) -> float | None:
    """Unknown when the sends that it removes have no usage or no price."""
    if saving.tokens and not saving.measured_tokens:
        return None
    return total_usd([saving.usd])


def finding_figures(
    selection: Selection, findings: Sequence[Finding], evidence: Evidence, settings: Settings
) -> list[FindingFigures]:
    names = tasks.names(selection, {it.example for it in findings})
    calls = queries.heaviest_calls(selection, {it.example for it in findings if it.tool})
    misses = queries.misses(selection, {it.example for it in findings if it.scope == "misses"})
    return [
        {
            "kind": it.kind,
            "tool": it.tool,
            "operation": it.operation,
            "cause": it.cause,
            "title": it.title,
            "lossless": it.lossless,
            "saving_tokens": it.saving.tokens,
            "saving_usd": saving_usd(it.saving, evidence),
            "evidence": it.evidence,
            "advice": it.advice,
            "example_task_id": names[it.example][1],
            "example_variant": names[it.example][0],
            "example_call": _example(_best_call(it, calls) or _best_miss(it, misses), settings),
        }
        for it in findings
    ]


def trace_link(settings: Settings, trace_id: str | None, span_id: str | None) -> str | None:
    """The call's address in the user's own trace viewer."""
    template = settings.trace_url or ""
    if not trace_id or not template.lower().startswith(("http://", "https://")):
        return None
    link = template.replace("{trace_id}", quote(trace_id, safe="", errors="replace"))
    return link.replace("{span_id}", quote(span_id or "", safe="", errors="replace"))


def _best_call(finding: Finding, calls: Sequence[queries.ToolCallPlace]) -> queries.Place | None:
    own = (it for it in calls if (it["task_key"], it["tool"]) == (finding.example, finding.tool))
    return max(
        own,
        key=lambda it: (finding.example_flag in it["flags"], it["operation"] == finding.operation),
        default=None,
    )


def _best_miss(finding: Finding, misses: Sequence[queries.MissPlace]) -> queries.Place | None:
    return next(
        (it for it in misses if (it["task_key"], it["cause"]) == (finding.example, finding.cause)), None
    )


def _example(place: queries.Place | None, settings: Settings) -> Example | None:
    return place and {
        "context": place["context"],
        "turn": place["turn"],
        "trace_id": place["trace_id"],
        "span_id": place["span_id"],
        "source": place["source"],
        "url": trace_link(settings, place["trace_id"], place["span_id"]),
    }
