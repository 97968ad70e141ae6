"""Which tasks a query covers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from toolscope.analysis.tables.tabulate import task_key
from toolscope.records import Labels
from toolscope.store.interface import StoreReader

Rows = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Filter:
    """Filters keep or leave out whole tasks, so that every figure per task stays true."""

    since: datetime | None = None  # times are UTC, and go by when a task last did something
    until: datetime | None = None
    started_since: datetime | None = None
    variant: str | None = None
    service: str | None = None
    stack: str | None = None
    model: str | None = None  # tasks that called it
    task_id: str | None = None
    labels: Labels = ()  # tasks that have all of them
    folders: tuple[int, ...] = ()  # a harness's tasks that began in any of these, by their hashes
    decided: bool = False  # only resolved and failed tasks


@dataclass(frozen=True, slots=True)
class Selection:
    """A reader and a filter. In a query, `{selected}` stands for the filter's condition on any table.

    `{selected_tasks}` is the same for the table `tasks`, which it spares a join with itself.
    """

    reader: StoreReader
    filter: Filter = Filter()

    def narrowed(self, **changes: Any) -> Selection:
        return Selection(self.reader, replace(self.filter, **changes))

    def rows(self, sql: str, **parameters: Any) -> Rows:
        values = {f"filter_{name}": getattr(self.filter, name) for name in Filter.__slots__}
        for index, (key, value) in enumerate(values.pop("filter_labels")):
            values.update({f"filter_key_{index}": key, f"filter_value_{index}": value})
        sql = sql.replace("{selected}", self._condition(on_tasks=False))
        sql = sql.replace("{selected_tasks}", self._condition(on_tasks=True))
        return self.reader.query(sql, {**values, **parameters})

    def row(self, sql: str, **parameters: Any) -> dict[str, Any]:
        (row,) = self.rows(sql, **parameters)
        return row

    def _condition(self, *, on_tasks: bool) -> str:
        def given(**conditions: str) -> list[str]:
            return [
                sql for name, sql in conditions.items() if getattr(self.filter, name) not in (None, False)
            ]

        conditions = given(
            variant="variant = $filter_variant",
            task_id="task_id = $filter_task_id",
            model="task_key IN (SELECT task_key FROM model_totals WHERE model = $filter_model)",
        )
        if self.filter.variant is not None and self.filter.task_id is not None:
            # A number is much quicker to find than the two names.
            conditions.insert(0, f"task_key = {task_key((self.filter.variant, self.filter.task_id))}")
        if hashes := ", ".join(f"'{int(folder)}'" for folder in self.filter.folders):
            conditions.append(
                f"task_key IN (SELECT task_key FROM harness_settings WHERE value IN ({hashes}))"
            )
        conditions += (
            "task_key IN (SELECT task_key FROM labels "
            f"WHERE key = $filter_key_{index} AND value = $filter_value_{index})"
            for index in range(len(self.filter.labels))
        )
        if of_tasks := given(
            since="ended_at >= $filter_since",
            until="ended_at < $filter_until",
            started_since="started_at >= $filter_started_since",
            service="service = $filter_service",
            stack="stack = $filter_stack",
            decided="outcome <> 'unknown'",
        ):
            own = " AND ".join(of_tasks)
            conditions.append(own if on_tasks else f"task_key IN (SELECT task_key FROM tasks WHERE {own})")
        return " AND ".join(conditions) or "TRUE"


class Grouping(NamedTuple):
    members: str  # a query for each selected task's `task_key`, and the `value` of its group
    parameters: Mapping[str, str] = {}
    usage: str = "TRUE"  # which of a member's rows in `model_totals` count for the group
    of_tasks: str = ""  # the `value` itself, where it is made of the task's own columns


def count_where(condition: str) -> str:
    return f"sum(CASE WHEN {condition} THEN 1 ELSE 0 END)"


def keys_in(keys: Collection[int]) -> str:
    return f"task_key IN ({', '.join(str(int(key)) for key in keys)})" if keys else "FALSE"


def worst_task(weight: str, key: str = "task_key") -> str:
    """The key of the task with the greatest weight. The key itself breaks ties, the same on every engine."""
    return f"argmax({key}, coalesce({weight}, 0) + {key} / 1e19)"


def by_tool(numbers: Mapping[str, int], otherwise: int) -> tuple[str, dict[str, str]]:
    """SQL for a number that depends on the row's tool, and its parameters."""
    names = {f"tool_{index}_name": tool for index, tool in enumerate(numbers)}
    cases = " ".join(f"WHEN tool = ${name} THEN {int(numbers[tool])}" for name, tool in names.items())
    return f"CASE {cases} ELSE {int(otherwise)} END" if names else str(int(otherwise)), names
