"""Chooses the tasks to replay."""

from __future__ import annotations

import random
from typing import Any, Protocol

from toolscope.store.queries.selection import Rows, Selection, count_where

_PRIME = 2**31 - 1
_CALLS = "model_calls + tool_calls"


class ToolChange(Protocol):
    @property
    def tool(self) -> str: ...
    @property
    def cap(self) -> int | None: ...
    @property
    def drop(self) -> tuple[str, ...]: ...


def extent(selection: Selection, most_calls: int) -> dict[str, Any]:
    """What there is to replay. A task of more than `most_calls` is too long."""
    row = selection.row(
        f"""SELECT count(*) AS tasks, {count_where("input_tokens > 0")} AS measured_tasks,
            {count_where(f"input_tokens > 0 AND {_CALLS} > {int(most_calls)}")} AS long_tasks,
            sum(input_tokens) AS measured_tokens, sum(model_calls_without_usage) AS calls_without_usage
        FROM tasks WHERE {{selected}}"""
    )
    return {name: int(value or 0) for name, value in row.items()}


def draw(
    selection: Selection, seed: int, limit: int, most_calls: int, change: ToolChange | None = None
) -> Rows:
    """Tasks in a seeded random order that favours those of great `weight`.

    The weight is a task's input, or the tokens that `change` saves in it. The priority is the weight over a
    random number between 0 and 1.
    """
    chance = random.Random(seed)
    factor, shift = chance.randrange(2**20, _PRIME), chance.randrange(_PRIME)
    uniform = f"((task_key % {_PRIME} * {factor} + {shift}) % {_PRIME} + 1) / {_PRIME}"
    weighted = f"SELECT task_key, {_CALLS} AS calls, input_tokens AS weight FROM tasks"
    parameters: dict[str, str] = {}
    if change is not None:
        saved, parameters = _saved_by_task(change)
        weighted = f"""SELECT task_key, {_CALLS} AS calls, saved AS weight
            FROM tasks JOIN ({saved}) AS savings_by_task USING (task_key)"""
    return selection.rows(
        f"""SELECT task_key, calls, weight, weight / ({uniform}) AS priority
        FROM ({weighted} WHERE input_tokens > 0 AND {{selected}})
        WHERE weight > 0 AND calls <= {int(most_calls)} ORDER BY priority DESC, task_key LIMIT {int(limit)}""",
        **parameters,
    )


def saved_tokens(selection: Selection, change: ToolChange) -> dict[str, int]:
    """What a change to one tool takes out of every task, and out of those tasks whose usage is known."""
    saved, parameters = _saved_by_task(change)
    row = selection.row(
        f"""SELECT sum(saved) AS everywhere, sum(CASE WHEN input_tokens > 0 THEN saved END) AS measured,
            sum(CASE WHEN input_tokens > 0 AND outcome <> 'unknown' THEN saved END) AS decided
        FROM tasks JOIN ({saved}) AS savings_by_task USING (task_key)""",
        **parameters,
    )
    return {name: int((value or 0) + 1e-3) for name, value in row.items()}


def tool_sizes(selection: Selection, tool: str) -> dict[str, Any]:
    return selection.row(
        f"""SELECT max(tokens) AS max_tokens, count(tsv_tokens) AS tables,
            {count_where("tsv_tokens < tokens")} AS smaller_tables
        FROM tool_calls WHERE tool = $tool AND {{selected}}""",
        tool=tool,
    )


def tool_names(selection: Selection) -> list[str]:
    rows = selection.rows(
        "SELECT tool FROM tool_totals WHERE {selected} GROUP BY tool ORDER BY sum(tokens) DESC, tool"
    )
    return [row["tool"] for row in rows]


def _saved_by_task(change: ToolChange) -> tuple[str, dict[str, str]]:
    if change.drop:
        names = {f"field_{at}_name": name for at, name in enumerate(change.drop)}
        saved, rows = "carried_tokens", f"fields WHERE field IN ({', '.join(f'${key}' for key in names)})"
    else:
        names, smaller = {}, "tsv_tokens" if change.cap is None else int(change.cap)
        # Where model calls are not seen, a result counts once.
        saved = f"coalesce(carried_tokens, tokens) * ((tokens - {smaller}) / tokens)"
        rows = f"tool_calls WHERE tokens > {smaller}"
    return (
        f"SELECT task_key, sum({saved}) AS saved FROM {rows} AND tool = $tool AND {{selected}} GROUP BY task_key",
        {"tool": change.tool, **names},
    )
