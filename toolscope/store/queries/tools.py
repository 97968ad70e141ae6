"""Sums over tools and their operations. Only the spread of sizes reads single calls."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import TypedDict, cast

from toolscope.store.queries.costs import Costs
from toolscope.store.queries.periods import period_of
from toolscope.store.queries.selection import Selection, by_tool, count_where, worst_task
from toolscope.store.queries.sums import FieldSums, Priced

_PERIODS = 8
_SUMMED = (
    *("calls", "tokens", "carried_tokens", "carried_in_loops", "errors", "truncated", "looping", "unsized"),
    *("estimated", "from_usage", "inferred", "media_count", "log_tokens", "log_tokens_squared"),
)


class ToolSums(Priced):
    tool: str
    variant: str
    stack: str
    over_mcp: bool
    started_at: datetime
    tasks: int
    calls: int
    tokens: int
    carried_tokens: int | None
    carried_in_loops: int
    errors: int
    truncated: int
    looping: int
    unsized: int
    estimated: int
    from_usage: int
    inferred: int
    media_count: int
    log_tokens: int
    log_tokens_squared: int
    max_chars: int | None
    budget: int | None
    worst: int  # the carried tokens of the task that has most
    example: int  # that task's key


class OperationSums(Priced):
    tool: str
    operation: str
    calls: int
    tokens: int
    carried_tokens: int | None


class Spread(TypedDict):
    p50_tokens: int | None
    p95_tokens: int | None
    max_tokens: int | None
    over_budget_calls: int


class SizeCount(TypedDict):
    tokens: int
    calls: int


class DefinitionSums(TypedDict):
    tool: str
    tokens: int
    carried_tokens: int | None
    calls: int


def totals(selection: Selection, costs: Costs, first: datetime, last: datetime) -> list[ToolSums]:
    """By tool, variant, stack and eighth of the time between `first` and `last`."""
    period, bounds = period_of(
        "started_at", [first + (last - first) * n / _PERIODS for n in range(1, _PERIODS)]
    )
    weight = "coalesce(carried_tokens, tokens)"
    rows = selection.rows(
        f"""SELECT tool, variant, stack, {period} AS period, {count_where("calls > 0")} AS tasks,
            {", ".join(f"sum({name}) AS {name}" for name in _SUMMED)}, {costs.charge_sums()},
            max(over_mcp) AS over_mcp, max(max_chars) AS max_chars, max(budget) AS budget,
            min(started_at) AS started_at, max({weight}) AS worst, {worst_task(weight)} AS example
        FROM tool_totals WHERE {{selected}} GROUP BY tool, variant, stack, period
        ORDER BY tool, variant, stack, period""",
        **bounds,
        **costs.parameters,
    )
    return cast("list[ToolSums]", rows)


def operations(selection: Selection, costs: Costs) -> list[OperationSums]:
    """The heaviest first."""
    rows = selection.rows(
        f"""SELECT tool, operation, sum(calls) AS calls, sum(tokens) AS tokens,
            sum(carried_tokens) AS carried_tokens, {costs.charge_sums()}
        FROM operation_totals WHERE {{selected}} GROUP BY tool, operation
        ORDER BY sum(carried_tokens) DESC NULLS LAST, sum(tokens) DESC, tool, operation""",
        **costs.parameters,
    )
    return cast("list[OperationSums]", rows)


def spread(selection: Selection, budgets: Mapping[str, int], default_budget: int) -> dict[str, Spread]:
    """Each tool's quantiles, by nearest rank."""
    budget, names = by_tool(
        {tool: budget for tool, budget in budgets.items() if budget != default_budget}, default_budget
    )
    rows = selection.rows(
        f"""WITH sizes AS (
            SELECT tool, tokens, count(*) AS calls
            FROM tool_calls WHERE tokens IS NOT NULL AND {{selected}} GROUP BY tool, tokens
        ), ranked AS (
            SELECT *, sum(calls) OVER (PARTITION BY tool ORDER BY tokens) AS reached,
                sum(calls) OVER (PARTITION BY tool) AS everything
            FROM sizes
        )
        SELECT tool, min(CASE WHEN reached * 2 >= everything THEN tokens END) AS p50_tokens,
            min(CASE WHEN reached * 20 >= everything * 19 THEN tokens END) AS p95_tokens,
            max(tokens) AS max_tokens, sum(CASE WHEN tokens > {budget} THEN calls ELSE 0 END) AS over_budget_calls
        FROM ranked GROUP BY tool""",
        **names,
    )
    return {row.pop("tool"): cast("Spread", row) for row in rows}


def sizes(selection: Selection, tool: str) -> list[SizeCount]:
    """How many of a tool's results have each size in tokens."""
    rows = selection.rows(
        """SELECT tokens, count(*) AS calls FROM tool_calls
        WHERE tool = $tool AND tokens IS NOT NULL AND {selected} GROUP BY tokens ORDER BY tokens""",
        tool=tool,
    )
    return cast("list[SizeCount]", rows)


def fields(selection: Selection, tool: str | None = None) -> list[FieldSums]:
    """The fields of row-shaped results, the heaviest first."""
    rows = selection.rows(
        f"""SELECT tool, field, sum(rows) AS rows, sum(tokens) AS tokens, sum(carried_tokens) AS carried_tokens,
            min(empty) AS empty,
            min(constant) AS least, max(constant) AS greatest, {worst_task("carried_tokens")} AS example
        FROM fields WHERE {{selected}} {"" if tool is None else "AND tool = $tool"}
        GROUP BY tool, field ORDER BY sum(tokens) DESC, tool, field""",
        tool=tool,
    )
    for row in rows:
        row["constant"] = 0 != row.pop("least") == row.pop("greatest")
    return cast("list[FieldSums]", rows)


def definitions(selection: Selection) -> list[DefinitionSums]:
    rows = selection.rows(
        """SELECT tool, max(tokens) AS tokens, sum(carried_tokens) AS carried_tokens, sum(calls) AS calls
        FROM definitions WHERE {selected} GROUP BY tool ORDER BY max(tokens) DESC, tool"""
    )
    return cast("list[DefinitionSums]", rows)
