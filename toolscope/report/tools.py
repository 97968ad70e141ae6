"""Each tool's figures, from the store's totals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from toolscope.analysis.findings import ToolEvidence, is_bloated
from toolscope.report.headline import Figures, total
from toolscope.report.prices import Bill
from toolscope.settings import Settings
from toolscope.store.queries import Selection, tools

_NO_SIZES = {
    **dict.fromkeys(("p50_tokens", "p95_tokens", "max_tokens")),
    **dict.fromkeys(
        ("carried_in_loops", "over_budget_calls", "over_budget_tokens", "over_budget_in_loops"), 0
    ),
}
_PRIVATE = ("example", "carried_in_loops", "over_budget_tokens", "over_budget_in_loops")


def rank_tools(
    selection: Selection, variants: Sequence[Figures], bill: Bill, settings: Settings
) -> list[ToolEvidence]:
    """The tools, by carried tokens. `variants` are rows of `queries.tasks.by_variant`."""
    times = [row[key] for row in variants for key in ("started_at", "ended_at") if row[key]] or [datetime.min]
    groups: dict[str, list[Figures]] = defaultdict(list)
    for row in tools.totals(selection, min(times), max(times)):
        groups[row["tool"]].append(row)
    budgets = {name: settings.budget_for(name, _declared_budget(rows)) for name, rows in groups.items()}
    spreads = {row["tool"]: row for row in tools.spread(selection, budgets, settings.budget)}
    input_tokens = total(variants, "input_tokens")

    ranked = []
    for name, rows in groups.items():
        figures = {**_sums(name, rows, bill), **spreads.get(name, _NO_SIZES), "budget": budgets[name]}
        known = input_tokens and figures["carried_tokens"] is not None
        figures["share_of_input"] = round(figures["billed_tokens"] / input_tokens, 6) if known else None
        figures["bloated"] = is_bloated(figures)
        periods = [{**row, "calls": row["calls"] - row["unsized"]} for row in rows]
        ranked.append(ToolEvidence(figures, periods=list(periods)))
    ranked.sort(
        key=lambda it: (-(it.tool["carried_tokens"] or 0), -(it.tool["tokens"] or 0), it.tool["tool"])
    )
    return ranked


def public_figures(evidence: ToolEvidence) -> dict[str, Any]:
    return {key: value for key, value in evidence.tool.items() if key not in _PRIVATE}


def _declared_budget(rows: Sequence[Figures]) -> int | None:
    """The decorator's budget, as it stood last."""
    declared = [(row["started_at"], row["budget"]) for row in rows if row["budget"]]
    return max(declared)[1] if declared else None


def _sums(name: str, rows: Sequence[Figures], bill: Bill) -> dict[str, Any]:
    sums: dict[str, Any] = {key: total(rows, key) for key in tools.SUMMED}
    tokens = sums["tokens"] if sums["unsized"] < sums["calls"] else None
    carried = sums["carried_tokens"]
    costs = [
        bill.rent(row["model"], row["billed_tokens"], row["cache_read_tokens"], row["cache_write_tokens"])
        for row in rows
    ]
    priced = [cost for cost in costs if cost is not None]
    return {
        "tool": name,
        "calls": sums["calls"],
        "tokens": tokens,
        "max_chars": max((row["max_chars"] for row in rows if row["max_chars"] is not None), default=None),
        "carried_tokens": carried,
        "billed_tokens": sums["billed_tokens"],
        "resend_multiplier": round(carried / tokens, 1) if tokens and carried is not None else None,
        "cost_usd": round(sum(priced), 6) if priced and carried is not None else None,
        "error_calls": sums["errors"],
        **{f"{key}_calls": sums[key] for key in ("truncated", "looping", "unsized", "estimated", "inferred")},
        "sized_from_usage_calls": sums["from_usage"],
        "media_count": sums["media_count"],
        "example": max(rows, key=lambda row: (row["worst"], row["example"]))["example"],
    }
