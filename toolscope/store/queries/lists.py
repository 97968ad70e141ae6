"""Lists that may be long, a page at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from toolscope.analysis.tables.tabulate import task_key
from toolscope.records import TaskKey
from toolscope.settings import Price
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import Rows, Selection, keys_in

Prices = Mapping[str, Price]

TASK_COLUMNS = (
    *("task_id", "variant", "outcome", "input_tokens", "carried_tokens", "model_calls", "tool_calls"),
    *("loops", "stalls", "ended_at", "model_calls_without_usage", "dropped"),
)
CALL_COLUMNS = (
    *("task_id", "variant", "context", "turn", "tool", "operation", "started_at", "chars", "tokens"),
    *("tokens_basis", "sends", "carried_tokens", "carried_basis", "truncation", "repeat_count", "in_loop"),
    *("reread", "error", "guard", "arguments_preview", "result_preview", "trace_id", "span_id", "source"),
)
_LABELS_OFFERED = 1000
# A UUID, a trace id or another long random run, which tells a reader nothing.
_RANDOM_ID = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-|(?=\d*[a-f])[0-9a-f]{16}|(?=[^\W_]*\d)[^\W_]{24}", re.I
)


class TaskStart(NamedTuple):
    started_at: datetime
    model_calls: int


@dataclass(frozen=True, slots=True)
class TaskSearch:
    text: str = ""  # part of the task id, in either case
    outcome: str | None = None
    sort: str = "input_tokens"  # one of TASK_COLUMNS, or "cost_usd"
    ascending: bool = False

    @property
    def condition(self) -> str:
        found = "position(lower($text) IN lower(task_id)) > 0" if self.text else "TRUE"
        return found if self.outcome is None else f"{found} AND outcome = $outcome"


@dataclass(frozen=True, slots=True)
class CallSearch:
    """The calls of one tool, or of one task."""

    tool: str | None = None
    operation: str | None = None
    other_than: tuple[str, ...] = ()  # calls that have an operation, but none of these
    task: TaskKey | None = None
    context: str | None = None
    sort: str = "carried_tokens"  # one of CALL_COLUMNS, or "cost_usd"
    ascending: bool = False

    @property
    def parameters(self) -> dict[str, str | None]:
        others = {f"other_{index}": name for index, name in enumerate(self.other_than)}
        return {"tool": self.tool, "operation": self.operation, "context": self.context, **others}

    @property
    def condition(self) -> str:
        conditions = [
            f"operation <> ${name}" if name.startswith("other_") else f"{name} = ${name}"
            for name, value in self.parameters.items()
            if value is not None
        ]
        return " AND ".join([*conditions, f"task_key = {task_key(self.task)}" if self.task else "{selected}"])


def tasks(
    selection: Selection, search: TaskSearch, limit: int, offset: int = 0, prices: Prices | None = None
) -> Rows:
    """With `prices`, each has its `cost_usd`, and whether that leaves out `unpriced` calls."""
    costs, names, source = Costs(prices or {}), list(TASK_COLUMNS), "tasks"
    if prices is not None:
        names += ("cost_usd", "unpriced")
        source = f"""tasks LEFT JOIN (
            SELECT task_key AS billed_key, {costs.of_usage()} AS cost_usd,
                CAST(max(NOT ({costs.is_priced()})) AS BOOLEAN) AS unpriced
            FROM model_totals WHERE usage_gap = '' AND {{selected}} GROUP BY task_key
        ) AS bills ON billed_key = task_key"""
    exact_first = "task_id = $text DESC," if search.text else ""
    return selection.rows(
        f"""SELECT {", ".join(names)} FROM {source} WHERE {search.condition} AND {{selected}}
        ORDER BY {exact_first} {_order(names, search.sort, search.ascending)},
            {_order(names, "input_tokens", search.ascending)}, task_key {_page(limit, offset)}""",
        text=search.text,
        outcome=search.outcome,
        **costs.parameters,
    )


def costliest_tasks(selection: Selection, limit: int, prices: Prices) -> Rows:
    """By cost, and by input tokens where there is no price."""
    return tasks(selection, TaskSearch(sort="cost_usd"), limit, prices=prices)


def task_extent(selection: Selection, search: TaskSearch) -> tuple[int, int]:
    """How many tasks match, and the most input tokens that one of them has."""
    row = selection.row(
        f"""SELECT count(*) AS found, max(input_tokens) AS most FROM tasks
        WHERE {search.condition} AND {{selected}}""",
        text=search.text,
        outcome=search.outcome,
    )
    return row["found"], row["most"] or 0


def starts(selection: Selection, named: Iterable[TaskKey]) -> dict[TaskKey, TaskStart]:
    """When these tasks began and how long they are, for those that only a random id names."""
    keys = {task_key(key) for key in named if _RANDOM_ID.search(key[1])}
    rows = selection.rows(
        f"""SELECT variant, task_id, started_at, model_calls FROM tasks
        WHERE started_at IS NOT NULL AND {keys_in(keys)}"""
    )
    return {
        (row["variant"], row["task_id"]): TaskStart(row["started_at"], row["model_calls"]) for row in rows
    }


def tasks_by_part(selection: Selection, parts: Sequence[str], prices: Prices, limit: int) -> Rows:
    """The tasks in which these parts of the input cost most."""
    costs, named = Costs(prices), {f"part_{index}": part for index, part in enumerate(parts)}
    return selection.rows(
        f"""SELECT * FROM (
            SELECT variant, task_id, sum(billed_tokens) AS part_tokens, {costs.of_charges()} AS cost_usd
            FROM breakdown WHERE part IN ({", ".join(f"${name}" for name in named)}) AND {{selected}}
            GROUP BY variant, task_id
        ) AS sums WHERE part_tokens > 0
        ORDER BY cost_usd DESC NULLS LAST, part_tokens DESC, task_id, variant {_page(limit, 0)}""",
        **named,
        **costs.parameters,
    )


def task_labels(selection: Selection, key: TaskKey) -> Rows:
    return selection.rows(f"SELECT key, value FROM labels WHERE task_key = {task_key(key)} ORDER BY key")


def common_labels(selection: Selection) -> Rows:
    """The labels to filter by: each key's most frequent values, so that a key with many hides no other."""
    return selection.rows(
        f"""SELECT key, value FROM (
            SELECT key, value, row_number() OVER (PARTITION BY key ORDER BY count(*) DESC, value) AS place
            FROM labels WHERE {{selected}} GROUP BY key, value ORDER BY place, key LIMIT {_LABELS_OFFERED}
        ) ORDER BY key, place"""
    )


def calls(selection: Selection, search: CallSearch, prices: Prices, limit: int, offset: int = 0) -> Rows:
    """Sorted by `turn`, a task's calls are in order, one context after another."""
    costs = Costs(prices)
    order = _order((*CALL_COLUMNS, "cost_usd"), search.sort, search.ascending)
    if search.sort in ("carried_tokens", "cost_usd"):
        order += ", carried_tokens DESC NULLS LAST, tokens DESC NULLS LAST"
    elif search.sort in ("turn", "context") and search.task:
        first_call = "min(started_at) OVER (PARTITION BY context)"
        order = f"{first_call} {'ASC' if search.ascending else 'DESC'}, context, {order}"
    return selection.rows(
        f"""SELECT {", ".join(CALL_COLUMNS)},
            CASE WHEN billed_tokens > 0 THEN {costs.of_one_charge()} END AS cost_usd
        FROM tool_calls WHERE {search.condition}
        ORDER BY {order}, task_key, turn, started_at, call_id, tool, repeat_count {_page(limit, offset)}""",
        **search.parameters,
        **costs.parameters,
    )


def call_extent(selection: Selection, search: CallSearch) -> tuple[int, int]:
    """How many calls match, and the most tokens that one of them carried."""
    row = selection.row(
        f"SELECT count(*) AS found, max(carried_tokens) AS most FROM tool_calls WHERE {search.condition}",
        **search.parameters,
    )
    return row["found"], row["most"] or 0


def related_variants(selection: Selection, variants: Sequence[str]) -> dict[tuple[str, str], int]:
    """For each pair of these variants: 2 if they ran some of the same tasks, 1 if they only share a service."""
    names = {f"variant_{index}": variant for index, variant in enumerate(variants)}
    among = f"variant IN ({', '.join(f'${name}' for name in names)}) AND {{selected}}"
    related: dict[tuple[str, str], int] = {}
    for closeness, column in enumerate(("service", "pair_key"), 1):
        side = f"SELECT DISTINCT variant, {column} AS shared FROM tasks WHERE {among}"
        rows = selection.rows(
            f"""SELECT DISTINCT a.variant AS first, b.variant AS second
            FROM ({side}) AS a JOIN ({side}) AS b ON a.shared = b.shared""",
            **names,
        )
        related |= {(row["first"], row["second"]): closeness for row in rows}
    return related


def _page(limit: int, offset: int) -> str:
    return f"LIMIT {int(limit)} OFFSET {int(offset)}"


def _order(columns: Sequence[str], sort: str, ascending: bool) -> str:
    return f"{columns[columns.index(sort)]} {'ASC' if ascending else 'DESC'} NULLS LAST"
