"""Sums over tools. Only the sizes' spread and the what-if replays read single calls."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from toolscope.analysis.cuts import PILE
from toolscope.store.queries.selection import Rows, Selection, count_where, worst_task

SUMMED = (
    *("calls", "tokens", "carried_tokens", "billed_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("errors", "truncated", "looping", "unsized", "estimated", "from_usage", "inferred", "media_count"),
    *("log_tokens", "log_tokens_squared"),
)
_PERIODS = 8


def totals(selection: Selection, first: datetime, last: datetime) -> Rows:
    """By tool, variant, model and eighth of the time between `first` and `last`."""
    bounds = {f"bound_{n}": first + (last - first) * n / _PERIODS for n in range(1, _PERIODS)}
    period = " + ".join(f"CAST(started_at >= ${name} AS INTEGER)" for name in bounds)
    return selection.rows(
        f"""SELECT tool, variant, model, {period} AS period, {count_where("calls > 0")} AS tasks,
            {", ".join(f"sum({name}) AS {name}" for name in SUMMED)},
            max(max_chars) AS max_chars, max(budget) AS budget, min(started_at) AS started_at,
            max(coalesce(carried_tokens, tokens)) AS worst, {worst_task("coalesce(carried_tokens, tokens)")} AS example
        FROM tool_totals WHERE {{selected}} GROUP BY tool, variant, model, period
        ORDER BY tool, variant, model, period""",
        **bounds,
    )


def spread(selection: Selection, budgets: Mapping[str, int], default_budget: int) -> Rows:
    """Each tool's quantiles (by nearest rank), and what a cap at its budget would have saved."""
    own = [(tool, budget) for tool, budget in budgets.items() if budget != default_budget]
    cases = "".join(f" WHEN tool = $tool_{n}_name THEN {int(budget)}" for n, (_, budget) in enumerate(own))
    budget = f"CASE{cases} ELSE {int(default_budget)} END" if own else str(int(default_budget))
    return selection.rows(
        f"""WITH sizes AS (
            SELECT tool, tokens, count(*) AS calls, sum(coalesce(carried_tokens, tokens)) AS carried,
                sum(carried_in_loops) AS in_loops
            FROM tool_calls WHERE tokens IS NOT NULL AND {{selected}} GROUP BY tool, tokens
        ), ranked AS (
            SELECT *, sum(calls) OVER (PARTITION BY tool ORDER BY tokens) AS reached,
                sum(calls) OVER (PARTITION BY tool) AS everything,
                greatest(0, tokens - {budget}) / greatest(tokens, 1) AS excess
            FROM sizes
        )
        SELECT tool, min(CASE WHEN reached * 2 >= everything THEN tokens END) AS p50_tokens,
            min(CASE WHEN reached * 20 >= everything * 19 THEN tokens END) AS p95_tokens,
            max(tokens) AS max_tokens, sum(in_loops) AS carried_in_loops,
            sum(CASE WHEN excess > 0 THEN calls ELSE 0 END) AS over_budget_calls,
            sum({_whole("carried * excess")}) AS over_budget_tokens,
            sum({_whole("in_loops * excess")}) AS over_budget_in_loops
        FROM ranked GROUP BY tool""",
        **{f"tool_{n}_name": tool for n, (tool, _) in enumerate(own)},
    )


def sizes(selection: Selection, tool: str) -> Rows:
    """How many of a tool's results have each size in tokens."""
    return selection.rows(
        """SELECT tokens, count(*) AS calls FROM tool_calls
        WHERE tool = $tool AND tokens IS NOT NULL AND {selected} GROUP BY tokens ORDER BY tokens""",
        tool=tool,
    )


def savings(selection: Selection) -> Rows:
    return selection.rows(
        f"""SELECT tool, kind, sum(calls) AS calls, sum(tokens) AS tokens, sum(removed_tokens) AS removed_tokens,
            sum(saving_tokens) AS saving_tokens, sum(saving_in_loops) AS saving_in_loops,
            {worst_task("saving_tokens")} AS example
        FROM savings WHERE {{selected}} GROUP BY tool, kind ORDER BY tool, kind"""
    )


def fields(selection: Selection, tool: str | None = None) -> Rows:
    """The fields of row-shaped results, the heaviest first."""
    rows = selection.rows(
        f"""SELECT tool, field, sum(rows) AS rows, sum(tokens) AS tokens, sum(carried_tokens) AS carried_tokens,
            sum(carried_in_loops) AS carried_in_loops, min(empty) AS empty,
            min(constant) AS least, max(constant) AS greatest, {worst_task("carried_tokens")} AS example
        FROM fields WHERE {{selected}} {"" if tool is None else "AND tool = $tool"}
        GROUP BY tool, field ORDER BY sum(tokens) DESC, tool, field""",
        tool=tool,
    )
    for row in rows:
        row["constant"] = 0 != row.pop("least") == row.pop("greatest")
    return rows


def ceilings(selection: Selection) -> Rows:
    """Round sizes at which different results of a tool pile up, across tasks. The greatest comes last."""
    return selection.rows(
        f"""SELECT tool, chars, count(*) AS calls, min(task_key) AS example FROM tool_calls
        WHERE ceiling_digest IS NOT NULL AND {{selected}}
        GROUP BY tool, chars HAVING count(DISTINCT ceiling_digest) >= {PILE} ORDER BY tool, chars"""
    )


def definitions(selection: Selection) -> Rows:
    return selection.rows(
        """SELECT tool, max(tokens) AS tokens, sum(carried_tokens) AS carried_tokens, sum(calls) AS calls
        FROM definitions WHERE {selected} GROUP BY tool ORDER BY max(tokens) DESC, tool"""
    )


def replay_cap(selection: Selection, tool: str, tokens: int) -> dict[str, Any]:
    return _replay(selection, tool, str(int(tokens)))


def replay_tsv(selection: Selection, tool: str) -> dict[str, Any]:
    return _replay(selection, tool, "tsv_tokens")


def _replay(selection: Selection, tool: str, smaller: str) -> dict[str, Any]:
    # Rounded for each size, as `spread` does, so that a cap at the budget gives the finding's own figure.
    return selection.row(
        f"""SELECT coalesce(sum({_whole("carried * (excess / tokens)")}), 0) AS saving_tokens FROM (
            SELECT tokens, tokens - {smaller} AS excess, sum(coalesce(carried_tokens, tokens)) AS carried
            FROM tool_calls WHERE tool = $tool AND tokens > {smaller} AND {{selected}} GROUP BY tokens, excess
        )""",
        tool=tool,
    )


def _whole(tokens: str) -> str:
    return f"CAST(floor({tokens} + 0.001) AS BIGINT)"
