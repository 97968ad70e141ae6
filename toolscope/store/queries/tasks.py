"""Sums over tasks."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import TypedDict, cast

from toolscope.records import TaskKey
from toolscope.store.queries.selection import Selection, count_where, keys_in


class VariantSums(TypedDict):
    variant: str
    total: int
    measured: int  # the tasks that have usage
    resolved: int
    failed: int
    input_tokens: int | None
    output_tokens: int | None
    decided_input_tokens: int | None
    model_calls: int
    model_calls_without_usage: int
    tool_calls: int
    calls_without_model: int
    loops: int
    wasted_tokens: int | None
    stalls: int
    stalled_tokens: int | None
    opening_tokens: int
    definition_tokens: int
    turn_tokens: int
    argument_tokens: int | None
    pass_tokens: int
    dropped: int
    scaled_tasks: int
    least_scale: float | None
    greatest_scale: float | None
    started_at: datetime | None
    ended_at: datetime | None


class Caveat(TypedDict):
    kind: str
    detail: str
    calls: int


_SCALED = "abs(token_scale - 1) >= 0.01"
_SUMMED = (
    *("input_tokens", "output_tokens", "model_calls", "model_calls_without_usage", "tool_calls", "dropped"),
    *(
        "loops",
        "stalls",
        "opening_tokens",
        "definition_tokens",
        "turn_tokens",
        "argument_tokens",
        "pass_tokens",
    ),
)


def by_variant(selection: Selection) -> list[VariantSums]:
    rows = selection.rows(
        f"""SELECT variant, count(*) AS total, count(input_tokens) AS measured,
            {count_where("outcome = 'resolved'")} AS resolved, {count_where("outcome = 'failed'")} AS failed,
            {", ".join(f"sum({name}) AS {name}" for name in _SUMMED)},
            sum(CASE WHEN outcome <> 'unknown' THEN input_tokens END) AS decided_input_tokens,
            sum(CASE WHEN loops > 0 THEN wasted_tokens END) AS wasted_tokens,
            sum(CASE WHEN stalls > 0 THEN stalled_tokens END) AS stalled_tokens,
            sum(CASE WHEN model_calls = 0 THEN tool_calls ELSE 0 END) AS calls_without_model,
            {count_where(_SCALED)} AS scaled_tasks,
            min(CASE WHEN {_SCALED} THEN token_scale END) AS least_scale,
            max(CASE WHEN {_SCALED} THEN token_scale END) AS greatest_scale,
            min(started_at) AS started_at, max(ended_at) AS ended_at
        FROM tasks WHERE {{selected_tasks}} GROUP BY variant ORDER BY min(started_at) NULLS LAST, variant"""
    )
    return cast("list[VariantSums]", rows)


def main_stack(selection: Selection) -> str:
    """The harness or framework whose tasks have the most input. Empty for an agent written by hand."""
    rows = selection.rows(
        """SELECT stack FROM tasks WHERE {selected_tasks} GROUP BY stack
        ORDER BY sum(input_tokens) DESC NULLS LAST, count(*) DESC, stack LIMIT 1"""
    )
    return rows[0]["stack"] if rows else ""


def caveats(selection: Selection) -> list[Caveat]:
    rows = selection.rows(
        """SELECT kind, detail, sum(calls) AS calls FROM caveats WHERE {selected}
        GROUP BY kind, detail ORDER BY sum(calls) DESC, kind, detail"""
    )
    return cast("list[Caveat]", rows)


def names(selection: Selection, keys: Collection[int]) -> dict[int, TaskKey]:
    """(variant, task id) for each of these task keys."""
    rows = selection.reader.query(f"SELECT task_key, variant, task_id FROM tasks WHERE {keys_in(keys)}")
    return {row["task_key"]: (row["variant"], row["task_id"]) for row in rows}
