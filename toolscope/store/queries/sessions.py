"""What `watch` shows of the tasks that are running."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from toolscope.store.interface import StoreReader
from toolscope.store.queries.alerts import recent_or_grown

# A session that has been quiet for this long is no longer shown.
ACTIVE_SECONDS = 1800
_EPOCH = datetime(1970, 1, 1)


def seconds(time: datetime) -> float:
    return (time - _EPOCH) / timedelta(seconds=1)


def last_times(reader: StoreReader) -> dict[int, float]:
    rows = reader.query("SELECT task_key, ended_at FROM tasks WHERE ended_at IS NOT NULL")
    return {row["task_key"]: seconds(row["ended_at"]) for row in rows}


def active(reader: StoreReader, now: float, grown: Collection[int]) -> list[dict[str, Any]]:
    return reader.query(
        f"""SELECT task_key, pair_key, variant, task_id, service, ended_at, model_calls, tool_calls, input_tokens,
            output_tokens, carried_tokens
        FROM tasks WHERE {recent_or_grown(grown)} AND model_calls + tool_calls > 0""",
        {"since": _EPOCH + timedelta(seconds=now - ACTIVE_SECONDS)},
    )


def main_context(reader: StoreReader, task_key: int) -> dict[str, Any] | None:
    """The last model call of the context that began first, with the tokens of the results that it asked for."""
    steps = f"task_key = {task_key} AND input_tokens IS NOT NULL AND NOT inferred AND NOT writes_summary"
    found = reader.query(
        f"""SELECT context, argmax(started_at, turn) AS last_at, max(turn) AS last_turn,
            avg(output_tokens) AS usual_output, max(cache_read_tokens) AS most_read,
            max(cache_write_tokens) AS most_written, max(cache_write_1h_tokens) AS most_written_1h
        FROM model_calls WHERE {steps} GROUP BY context ORDER BY min(started_at), context LIMIT 1"""
    )
    for row in found:
        (unsent,) = reader.query(
            f"""SELECT sum(tokens) AS unsent_tokens FROM tool_calls
            WHERE task_key = {task_key} AND context = $context AND turn >= $last_turn""",
            row,
        )
        return {**row, **unsent}
    return None


def heaviest_result(reader: StoreReader, task_key: int) -> dict[str, Any] | None:
    found = reader.query(
        f"""SELECT tool, operation, tokens, tokens_basis FROM tool_calls WHERE task_key = {task_key} AND tokens > 0
        ORDER BY tokens DESC, started_at LIMIT 1"""
    )
    return found[0] if found else None


def trouble(reader: StoreReader, task_key: int) -> dict[str, Any] | None:
    """The loop or stall that the task is in, or else its latest one."""
    found = reader.query(
        f"""SELECT * FROM (
            SELECT 'loop' AS kind, tool, calls AS count, ongoing, ended_at FROM loops WHERE task_key = {task_key}
            UNION ALL SELECT 'stall' AS kind, tool, steps AS count, ongoing, ended_at FROM stalls
            WHERE task_key = {task_key}
        ) AS troubles ORDER BY ongoing DESC, ended_at DESC, kind LIMIT 1"""
    )
    return found[0] if found else None
