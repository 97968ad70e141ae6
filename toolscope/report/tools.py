"""Each tool's figures, from the store's totals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from toolscope.analysis.tables.totals import MAX_OPERATIONS
from toolscope.findings.bloated import is_bloated
from toolscope.findings.evidence import OperationFigures, Period, ToolEvidence, ToolFigures
from toolscope.measure.operations import OTHER
from toolscope.report.data import Headline
from toolscope.report.headline import total
from toolscope.report.prices import total_usd
from toolscope.settings import Settings
from toolscope.store.queries import Selection, tools
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.tasks import VariantSums
from toolscope.store.queries.tools import OperationSums, Spread, ToolSums

_NO_SIZES = Spread(p50_tokens=None, p95_tokens=None, max_tokens=None, over_budget_calls=0)


def rank_tools(
    selection: Selection, variants: Sequence[VariantSums], whole: Headline, settings: Settings
) -> list[ToolEvidence]:
    """The tools, by carried tokens."""
    costs = Costs(settings.prices)
    times = [time for row in variants for time in (row["started_at"], row["ended_at"]) if time] or [
        datetime.min
    ]
    groups: dict[str, list[ToolSums]] = defaultdict(list)
    for row in tools.totals(selection, costs, min(times), max(times)):
        groups[row["tool"]].append(row)
    operations: dict[str, list[OperationSums]] = defaultdict(list)
    for operation in tools.operations(selection, costs):
        operations[operation["tool"]].append(operation)
    budgets = {name: settings.budget_for(name, _declared_budget(rows)) for name, rows in groups.items()}
    spreads = tools.spread(selection, budgets, settings.budget)
    ranked = []
    for name, rows in groups.items():
        figures = _figures(rows, spreads.get(name, _NO_SIZES), budgets[name], whole)
        figures["operations"] = _operations(operations[name], figures, whole)
        ranked.append(_evidence(figures, rows))
    return sorted(
        ranked, key=lambda one: (-(one.tool["carried_tokens"] or 0), -(one.tool["tokens"] or 0), one.name)
    )


def _declared_budget(rows: Sequence[ToolSums]) -> int | None:
    """The decorator's budget, as it stood last."""
    declared = [(row["started_at"], row["budget"]) for row in rows if row["budget"]]
    return max(declared)[1] if declared else None


def _figures(rows: Sequence[ToolSums], spread: Spread, budget: int, whole: Headline) -> ToolFigures:
    def count(key: str) -> int:
        return total(rows, key) or 0

    tokens = count("tokens") if count("unsized") < count("calls") else None
    carried, billed, input_tokens = (
        total(rows, "carried_tokens"),
        count("billed_tokens"),
        whole["input_tokens"],
    )
    # A tool that ran only where usage is missing has no known share, rather than none.
    measured = billed or carried == 0
    figures: ToolFigures = {
        "tool": rows[0]["tool"],
        "calls": count("calls"),
        "tokens": tokens,
        "max_chars": max((row["max_chars"] for row in rows if row["max_chars"] is not None), default=None),
        "carried_tokens": carried,
        "billed_tokens": billed,
        "resend_multiplier": round(carried / tokens, 1) if tokens and carried is not None else None,
        "cost_usd": _cost(rows, whole),
        "share_of_input": round(billed / input_tokens, 6) if input_tokens and measured else None,
        "error_calls": count("errors"),
        "truncated_calls": count("truncated"),
        "looping_calls": count("looping"),
        "unsized_calls": count("unsized"),
        "estimated_calls": count("estimated"),
        "inferred_calls": count("inferred"),
        "sized_from_usage_calls": count("from_usage"),
        "media_count": count("media_count"),
        **spread,
        "budget": budget,
        "bloated": False,
        "operations": [],
    }
    figures["bloated"] = is_bloated(figures, count("carried_in_loops"))
    return figures


def _cost(rows: Sequence[ToolSums | OperationSums], whole: Headline) -> float | None:
    if total(rows, "carried_tokens") == 0 and whole["input_usd"] is not None:
        return 0.0
    return total_usd(row["cost_usd"] for row in rows if row["billed_tokens"])


def _operations(rows: Sequence[OperationSums], tool: ToolFigures, whole: Headline) -> list[OperationFigures]:
    groups: dict[str, list[OperationSums]] = defaultdict(list)
    for rank, row in enumerate(rows):
        groups[row["operation"] if rank < MAX_OPERATIONS - (len(rows) > MAX_OPERATIONS) else OTHER].append(
            row
        )
    key = "carried_tokens" if tool["carried_tokens"] else "tokens"
    everything = tool["carried_tokens"] or tool["tokens"]
    return [
        {
            "operation": name,
            "calls": sum(row["calls"] for row in group),
            "tokens": sum(row["tokens"] for row in group),
            "carried_tokens": total(group, "carried_tokens"),
            "cost_usd": _cost(group, whole),
            "share_of_tool": round((total(group, key) or 0) / everything, 4) if everything else None,
        }
        for name, group in groups.items()
    ]


def _evidence(figures: ToolFigures, rows: Sequence[ToolSums]) -> ToolEvidence:
    worst = max(rows, key=lambda row: (row["worst"], row["example"]))
    return ToolEvidence(
        figures,
        example=worst["example"],
        over_mcp=any(row["over_mcp"] for row in rows),
        carried_in_loops=sum(row["carried_in_loops"] for row in rows),
        periods=[_period(row) for row in rows],
    )


def _period(row: ToolSums) -> Period:
    sized: ToolSums = {**row, "calls": row["calls"] - row["unsized"]}
    return sized
