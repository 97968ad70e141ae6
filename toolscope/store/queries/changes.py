"""What a comparison is made from: sums over the tasks that share an id, or a group of ids."""

from __future__ import annotations

from typing import TypedDict, cast

from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import Selection, count_where


class PairSums(TypedDict):
    pair: int
    measured: int  # the tasks that have usage
    input_tokens: int
    calling: int  # the tasks that have model calls
    model_calls: int
    decided: int
    resolved: int
    decided_input_tokens: int


class PairCosts(TypedDict):
    pair: int
    usd: float
    tasks: int  # those that cost anything. The rest are sums of their logarithms.
    calls: float
    cost: float
    calls_squared: float
    calls_times_cost: float


def pair_sums(selection: Selection, groups: int) -> list[PairSums]:
    """At most this many rows. A task id falls in the same group in every selection."""
    rows = selection.rows(
        f"""SELECT pair_key % {int(groups)} AS pair, count(input_tokens) AS measured,
            coalesce(sum(input_tokens), 0) AS input_tokens,
            {count_where("model_calls > 0")} AS calling, sum(model_calls) AS model_calls,
            {count_where("outcome <> 'unknown'")} AS decided, {count_where("outcome = 'resolved'")} AS resolved,
            coalesce(sum(CASE WHEN outcome <> 'unknown' THEN input_tokens END), 0) AS decided_input_tokens
        FROM tasks WHERE {{selected_tasks}} GROUP BY pair"""
    )
    return cast("list[PairSums]", rows)


def pair_costs(selection: Selection, costs: Costs, groups: int) -> list[PairCosts]:
    """The dollars of the same groups, and what a regression of log cost on log calls needs."""
    rows = selection.rows(
        f"""SELECT pair, sum(floor(task_usd * 1e9 + 0.5)) / 1e9 AS usd,
            count(*) AS tasks, sum(ln(task_calls)) AS calls,
            sum(ln(task_usd)) AS cost, sum(ln(task_calls) * ln(task_calls)) AS calls_squared,
            sum(ln(task_calls) * ln(task_usd)) AS calls_times_cost
        FROM (SELECT task_key, {costs.of_usage()} AS task_usd FROM model_totals
            WHERE {{selected}} GROUP BY task_key) AS priced
        JOIN (SELECT task_key, pair_key % {int(groups)} AS pair, model_calls AS task_calls FROM tasks
            WHERE {{selected_tasks}}) AS chosen USING (task_key)
        WHERE task_usd > 0 AND task_calls > 0 GROUP BY pair""",
        **costs.parameters,
    )
    return cast("list[PairCosts]", rows)


def shared_ids(selection: Selection, other_variant: str) -> int:
    """How many tasks have a namesake in the other variant. A filter for decided tasks holds for both."""
    decided = "AND outcome <> 'unknown'" if selection.filter.decided else ""
    row = selection.row(
        f"""SELECT count(*) AS paired FROM tasks WHERE {{selected_tasks}}
        AND task_id IN (SELECT task_id FROM tasks WHERE variant = $other {decided})""",
        other=other_variant,
    )
    return int(row["paired"])
