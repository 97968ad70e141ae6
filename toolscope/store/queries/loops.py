"""Loops and weaker symptoms."""

from __future__ import annotations

from toolscope.store.queries.selection import Rows, Selection, worst_task


def costliest(selection: Selection, limit: int, offset: int = 0) -> Rows:
    return selection.rows(
        f"""SELECT task_id, variant, context, tool, cycle, calls, rounds, cause, wasted_tokens, started_at
        FROM loops WHERE {{selected}}
        ORDER BY wasted_tokens DESC NULLS LAST, calls DESC, task_id, variant, started_at
        LIMIT {int(limit)} OFFSET {int(offset)}"""
    )


def by_cause(selection: Selection) -> Rows:
    return selection.rows(
        f"""SELECT tool, cause, count(*) AS loops, sum(calls) AS calls, sum(wasted_tokens) AS wasted_tokens,
            {worst_task("wasted_tokens")} AS example
        FROM loops WHERE {{selected}} GROUP BY tool, cause ORDER BY tool, cause"""
    )


def symptoms(selection: Selection) -> Rows:
    return selection.rows(
        f"""SELECT kind, tool, count(DISTINCT task_key) AS tasks, sum(calls) AS calls,
            {worst_task("calls")} AS example
        FROM symptoms WHERE {{selected}} GROUP BY kind, tool ORDER BY sum(calls) DESC, kind, tool"""
    )
