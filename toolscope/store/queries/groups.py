"""Tasks in groups: by a label, or by something that every task has."""

from __future__ import annotations

from typing import TypedDict, cast

from toolscope.store.queries.costs import Costs, UsageSums, usage
from toolscope.store.queries.selection import Grouping, Selection, count_where


def _of_tasks(value: str) -> Grouping:
    return Grouping(f"SELECT task_key, {value} AS value FROM tasks WHERE {{selected_tasks}}", of_tasks=value)


GROUPINGS = {
    "service": _of_tasks("service"),
    "variant": _of_tasks("variant"),
    # A task is in the group of each model that it called.
    "model": Grouping(
        "SELECT DISTINCT task_key, model AS value FROM model_totals WHERE {selected}", usage="value = model"
    ),
    "day": _of_tasks("CAST(CAST(ended_at AS DATE) AS VARCHAR)"),
    "week": _of_tasks("CAST(CAST(date_trunc('week', ended_at) AS DATE) AS VARCHAR)"),
}


def by_label(key: str) -> Grouping:
    return Grouping(
        """SELECT task_key, value FROM labels WHERE key = $group_key AND {selected}
        UNION ALL SELECT task_key, NULL AS value FROM tasks WHERE {selected_tasks}
        AND task_key NOT IN (SELECT task_key FROM labels WHERE key = $group_key)""",
        {"group_key": key},
    )


class GroupCounts(TypedDict):
    value: str | None
    total: int
    measured: int  # the tasks that have usage
    resolved: int
    failed: int


def counts(selection: Selection, grouping: Grouping) -> list[GroupCounts]:
    value, source = "value", f"tasks JOIN ({grouping.members}) AS members USING (task_key)"
    if grouping.of_tasks:
        value, source = grouping.of_tasks, "tasks WHERE {selected_tasks}"
    rows = selection.rows(
        f"""SELECT {value} AS value, count(*) AS total, count(input_tokens) AS measured,
            {count_where("outcome = 'resolved'")} AS resolved, {count_where("outcome = 'failed'")} AS failed
        FROM {source} GROUP BY value ORDER BY value NULLS LAST""",
        **grouping.parameters,
    )
    return cast("list[GroupCounts]", rows)


def usage_of(selection: Selection, costs: Costs, grouping: Grouping) -> dict[str | None, list[UsageSums]]:
    groups: dict[str | None, list[UsageSums]] = {}
    for row in usage(selection, costs, grouping):
        groups.setdefault(row["value"], []).append(row)
    return groups


def label_keys(selection: Selection) -> list[str]:
    return [
        row["key"] for row in selection.rows("SELECT DISTINCT key FROM labels WHERE {selected} ORDER BY key")
    ]
