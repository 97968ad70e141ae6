"""Figures over time. A row's `period` is the number of bounds at or before it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from toolscope.store.queries.selection import Rows, Selection, count_where


def span(selection: Selection) -> dict[str, Any]:
    return selection.row(
        "SELECT min(ended_at) AS earliest, max(ended_at) AS latest FROM tasks WHERE {selected_tasks}"
    )


def tool_span(selection: Selection, tool: str) -> dict[str, Any]:
    return selection.row(
        """SELECT min(started_at) AS earliest, max(started_at) AS latest
        FROM tool_totals WHERE tool = $tool AND calls > unsized AND {selected}""",
        tool=tool,
    )


def resolved_tasks(selection: Selection) -> int:
    row = selection.row("SELECT count(*) AS found FROM tasks WHERE outcome = 'resolved' AND {selected_tasks}")
    return int(row["found"])


def middle(selection: Selection) -> datetime | None:
    """When the later half of the tasks begins."""
    timed = selection.row("SELECT count(ended_at) AS timed FROM tasks WHERE {selected_tasks}")["timed"]
    rows = selection.rows(
        f"""SELECT ended_at FROM tasks WHERE ended_at IS NOT NULL AND {{selected_tasks}}
        ORDER BY ended_at LIMIT 1 OFFSET {int(timed) // 2}"""
    )
    return rows[0]["ended_at"] if rows else None


def of_tasks(selection: Selection, bounds: Sequence[datetime]) -> Rows:
    period, parameters = period_of("ended_at", bounds)
    return selection.rows(
        f"""SELECT {period} AS period, count(*) AS total, count(input_tokens) AS with_usage,
            {count_where("outcome = 'resolved'")} AS resolved, {count_where("outcome <> 'unknown'")} AS decided,
            sum(input_tokens) AS all_input_tokens,
            sum(CASE WHEN outcome <> 'unknown' THEN input_tokens END) AS decided_input_tokens
        FROM tasks WHERE ended_at IS NOT NULL AND {{selected_tasks}} GROUP BY period ORDER BY period""",
        **parameters,
    )


def of_tool(selection: Selection, tool: str, bounds: Sequence[datetime]) -> Rows:
    """A task's calls all count at the time of its first."""
    period, parameters = period_of("started_at", bounds)
    return selection.rows(
        f"""SELECT {period} AS period, sum(calls - unsized) AS results, sum(tokens) AS result_tokens
        FROM tool_totals WHERE tool = $tool AND calls > unsized AND {{selected}}
        GROUP BY period ORDER BY period""",
        tool=tool,
        **parameters,
    )


def period_of(column: str, bounds: Sequence[datetime]) -> tuple[str, dict[str, datetime]]:
    named = {f"bound_{n}": bound for n, bound in enumerate(bounds)}
    return " + ".join(f"CAST({column} >= ${name} AS INTEGER)" for name in named), named
