"""Tells the agents in a store apart, and chooses the tasks to replay."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, cast

from toolscope.store.queries.selection import Rows, Selection, count_where

_PRIME = 2**31 - 1
_CALLS = "model_calls + tool_calls"
# A result's cost, in tokens at a dollar a million. Without a price, its carried tokens.
# Dividing by 1 makes a float, since ClickHouse 25.8 does not mix those with integers.
_WEIGHT = "coalesce(nullif(listed_cost, 0) / 1000, nullif(carried_tokens, 0) / 1, tokens / 1)"
# For each thing that a rule acts on: the rows that have it, and roughly how many tokens the rule moves there.
REACHES = {
    "input": ("tasks WHERE TRUE", "input_tokens"),
    "long_contexts": ("model_calls WHERE input_tokens > {number}", "input_tokens - {number} / 2"),
    "many_results": ("tasks WHERE tool_calls >= {number}", "carried_tokens"),
    "tokens": ("tool_calls WHERE tokens > {number} AND {tool}", f"{_WEIGHT} * (1 - {{number}} / tokens)"),
    "chars": ("tool_calls WHERE chars > {number}", f"{_WEIGHT} * (1 - {{number}} / chars)"),
    "rows": ("tool_calls WHERE rows > {number} AND {tool}", f"{_WEIGHT} * (1 - {{number}} / rows)"),
    "field": ("fields WHERE position({name} IN field) > 0 AND {tool}", "carried_tokens"),
    "verdict": (
        "savings WHERE position({name} IN kind) = 1 AND {tool}",
        "coalesce(nullif(listed_cost, 0) / 1000, saving_tokens / 1)",
    ),
    "instructions": ("breakdown WHERE part = 'instructions' AND tokens > {number}", "billed_tokens"),
    "opening": ("breakdown WHERE opening AND position({name} IN name) = 1", "billed_tokens"),
    "uncached": ("model_totals WHERE TRUE", "input_tokens - cache_read_tokens"),
    "stated_uncached": (
        "model_calls WHERE cache_read_tokens = 0 AND coalesce(cache_write_tokens, 0) = 0",
        "input_tokens",
    ),
    "misses": ("cache_totals WHERE cause = {name}", "2 * tokens"),
}


class AgentSums(TypedDict):
    stack: str
    service: str
    tasks: int
    measured_tasks: int  # those that have usage
    input_tokens: int
    calls: int
    calls_without_usage: int
    most_results: int  # in one task


class Reach(NamedTuple):
    """What one rule of a policy acts on. `kind` is a key of `REACHES`."""

    kind: str
    number: int = 0
    name: str = ""
    tool: str = ""  # empty for every tool


def agents(selection: Selection) -> list[AgentSums]:
    """The one with the most input first."""
    rows = selection.rows(
        f"""SELECT stack, service, count(*) AS tasks, {count_where("input_tokens > 0")} AS measured_tasks,
            coalesce(sum(input_tokens), 0) AS input_tokens, sum({_CALLS}) AS calls,
            sum(model_calls_without_usage) AS calls_without_usage, max(tool_calls) AS most_results
        FROM tasks WHERE {{selected_tasks}} GROUP BY stack, service
        ORDER BY sum(input_tokens) DESC NULLS LAST, count(*) DESC, stack, service"""
    )
    return cast("list[AgentSums]", rows)


def largest_input(selection: Selection) -> int:
    return selection.row("SELECT max(input_tokens) AS most FROM model_calls WHERE {selected}")["most"] or 0


def last_cached_for_an_hour(selection: Selection) -> bool:
    """Whether the newest task that wrote to a cache wrote anything for an hour."""
    rows = selection.rows(
        """SELECT for_an_hour FROM tasks JOIN (
            SELECT task_key, sum(cache_write_1h_tokens) AS for_an_hour FROM model_totals
            WHERE cache_write_tokens > 0 AND {selected} GROUP BY task_key
        ) AS writes USING (task_key) ORDER BY ended_at DESC NULLS LAST, task_key LIMIT 1"""
    )
    return bool(rows and rows[0]["for_an_hour"])


def task_keys(selection: Selection) -> list[int]:
    return [
        row["task_key"]
        for row in selection.rows("SELECT task_key FROM tasks WHERE {selected_tasks} ORDER BY 1")
    ]


def draw(selection: Selection, seed: int, limit: int, reaches: Sequence[Reach]) -> Rows:
    """The tasks that these rules act on, in a seeded random order that favours those of great `weight`.

    The priority is the weight over a random number between 0 and 1. `all_weight` includes the tasks beyond `limit`.
    """
    chance = random.Random(seed)
    factor, shift = chance.randrange(2**20, _PRIME), chance.randrange(_PRIME)
    uniform = f"((task_key % {_PRIME} * {factor} + {shift}) % {_PRIME} + 1) / {_PRIME}"
    moved, parameters = _moved_by(reaches)
    weights = f"SELECT task_key, sum(moved) AS weight FROM ({' UNION ALL '.join(moved)}) GROUP BY task_key"
    if len(moved) == 1 and _is_of_tasks(reaches[0]):
        weights = (
            f"SELECT task_key, moved AS weight FROM ({moved[0]})"  # grouping would take most of the time
        )
    return selection.rows(
        f"""SELECT task_key, {_CALLS} AS calls, weight, priority, all_weight
        FROM tasks JOIN (
            SELECT task_key, weight, weight / ({uniform}) AS priority, sum(weight) OVER () AS all_weight
            FROM ({weights}) WHERE weight > 0 ORDER BY priority DESC, task_key LIMIT {int(limit)}
        ) AS drawn USING (task_key) ORDER BY priority DESC, task_key""",
        **parameters,
    )


def _is_of_tasks(reach: Reach) -> bool:
    return REACHES[reach.kind][0].startswith("tasks ")


def _moved_by(reaches: Sequence[Reach]) -> tuple[list[str], dict[str, str]]:
    """Queries for the tokens that are moved in each row. Reaches that differ only in their tool share one."""
    tools_of: dict[Reach, list[str]] = {}
    for reach in reaches:
        tools_of.setdefault(reach._replace(tool=""), []).append(reach.tool)
    queries: list[str] = []
    parameters: dict[str, str] = {}
    for index, (reach, tools) in enumerate(tools_of.items()):
        name = f"reach_{index}_name"
        named = {f"reach_{index}_tool_{number}_name": tool for number, tool in enumerate(tools)}
        parameters.update(named, **{name: reach.name})
        among = f"tool IN ({', '.join(f'${key}' for key in named)})" if all(tools) else "TRUE"
        rows, weight = (
            sql.format(number=int(reach.number), name=f"${name}", tool=among) for sql in REACHES[reach.kind]
        )
        selected = "{selected_tasks}" if _is_of_tasks(reach) else "{selected}"
        queries.append(f"SELECT task_key, CAST(ceil({weight}) AS BIGINT) AS moved FROM {rows} AND {selected}")
    return queries, parameters


def tool_sizes(selection: Selection, tool: str) -> dict[str, Any]:
    return selection.row(
        f"""SELECT max(tokens) AS max_tokens, count(rows) AS lists, count(tsv_tokens) AS tables,
            {count_where("tsv_tokens < tokens")} AS smaller_tables
        FROM tool_calls WHERE tool = $tool AND {{selected}}""",
        tool=tool,
    )


def tool_names(selection: Selection) -> list[str]:
    rows = selection.rows(
        "SELECT tool FROM tool_totals WHERE {selected} GROUP BY tool ORDER BY sum(tokens) DESC, tool"
    )
    return [row["tool"] for row in rows]
