"""Sums over tasks and their model calls."""

from __future__ import annotations

from collections.abc import Collection

from toolscope.store.queries.selection import Rows, Selection, count_where


def by_variant(selection: Selection) -> Rows:
    return selection.rows(
        f"""SELECT variant, count(*) AS total,
            {count_where("outcome = 'resolved'")} AS resolved, {count_where("outcome = 'failed'")} AS failed,
            sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
            sum(CASE WHEN outcome <> 'unknown' THEN input_tokens END) AS decided_input_tokens,
            sum(model_calls) AS model_calls, sum(model_calls_without_usage) AS model_calls_without_usage,
            sum(tool_calls) AS tool_calls, sum(loops) AS loops, sum(wasted_tokens) AS wasted_tokens,
            sum(opening_tokens) AS opening_tokens, sum(definition_tokens) AS definition_tokens,
            sum(turn_tokens) AS turn_tokens, sum(dropped) AS dropped,
            sum(CASE WHEN model_calls = 0 THEN tool_calls ELSE 0 END) AS calls_without_model,
            {count_where("token_scale > 1")} AS scaled_tasks,
            min(CASE WHEN token_scale > 1 THEN token_scale END) AS least_scale, max(token_scale) AS greatest_scale,
            min(started_at) AS started_at, max(ended_at) AS ended_at
        FROM tasks WHERE {{selected}} GROUP BY variant ORDER BY min(started_at) NULLS LAST, variant"""
    )


def usage(selection: Selection) -> Rows:
    """Usage in groups that each have one set of rates."""
    return selection.rows(
        """SELECT variant, model, provider, usage_gap, tier, day, sum(calls) AS calls,
            sum(input_tokens) AS input_tokens, sum(cache_read_tokens) AS cache_read_tokens,
            sum(cache_write_tokens) AS cache_write_tokens, sum(cache_write_1h_tokens) AS cache_write_1h_tokens,
            sum(output_tokens) AS output_tokens
        FROM model_totals WHERE {selected} GROUP BY variant, model, provider, usage_gap, tier, day
        ORDER BY variant, model, provider, usage_gap, tier, day"""
    )


def names(selection: Selection, keys: Collection[int]) -> dict[int, tuple[str, str]]:
    """(variant, task id) for each of these task keys."""
    if not keys:
        return {}
    listed = ", ".join(str(int(key)) for key in keys)
    rows = selection.reader.query(
        f"SELECT task_key, variant, task_id FROM tasks WHERE task_key IN ({listed})"
    )
    return {row["task_key"]: (row["variant"], row["task_id"]) for row in rows}


def tallies(selection: Selection, groups: int) -> Rows:
    """Decided tasks, in at most this many groups. A task id falls in the same group in every variant."""
    return selection.narrowed(decided=True).rows(
        f"""SELECT pair_key % {int(groups)} AS pair, coalesce(sum(input_tokens), 0) AS input_tokens,
            {count_where("outcome = 'resolved'")} AS resolved, count(*) AS decided
        FROM tasks WHERE {{selected}} GROUP BY pair"""
    )


def shared_ids(selection: Selection, other_variant: str) -> int:
    """How many decided tasks have a decided namesake in the other variant."""
    row = selection.narrowed(decided=True).row(
        """SELECT count(*) AS paired FROM tasks WHERE {selected}
        AND task_id IN (SELECT task_id FROM tasks WHERE variant = $other AND outcome <> 'unknown')""",
        other=other_variant,
    )
    return int(row["paired"])
