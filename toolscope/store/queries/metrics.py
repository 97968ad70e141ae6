"""The store's totals, as the series of counters that `serve` offers."""

from __future__ import annotations

from collections import Counter

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.store.interface import StoreReader
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import count_where

Series = tuple[str, ...]  # a counter's name, then its labels

_WITH_TASK = "JOIN (SELECT task_key, service, outcome FROM tasks) AS task USING (task_key)"
# For each task, the model that read most of its input.
_MAIN_MODELS = """SELECT task_key, argmax(model, tokens) AS model FROM (
    SELECT task_key, model, sum(input_tokens) AS tokens FROM model_totals GROUP BY task_key, model
) AS by_model GROUP BY task_key"""


def totals(reader: StoreReader, costs: Costs) -> Counter[Series]:
    """The tools with the most calls come first. A total that is unknown has no series."""
    found: Counter[Series] = Counter()

    def add(labels: str, sums: dict[str, str], source: str) -> None:
        selected = [*filter(None, [labels]), *(f"{sql} AS sum_of_{name}" for name, sql in sums.items())]
        grouped = f"GROUP BY {labels} ORDER BY sum_of_{next(iter(sums))} DESC NULLS LAST" if labels else ""
        for row in reader.query(f"SELECT {', '.join(selected)} FROM {source} {grouped}", costs.parameters):
            values = [row[label] or "" for label in labels.split(", ") if label]
            for name in sums:
                if row[f"sum_of_{name}"] is not None:
                    found[(name, *values)] += row[f"sum_of_{name}"]

    add(
        "tool",
        {
            "tool_calls": "sum(calls)",
            "result_tokens": "sum(CASE WHEN calls > unsized THEN tokens END)",
            "carried_tokens": "sum(carried_tokens)",
        },
        "tool_totals",
    )
    add("tool, truncation", {"truncations": "count(*)"}, "tool_calls WHERE truncation <> 'none'")
    add("tool, cause", {"loops": "count(*)"}, "loops")
    add("tool, cause", {"stalls": "count(*)"}, "stalls")
    add(
        "",
        {"dropped_records": "coalesce(sum(dropped), 0)", "input_tokens": "coalesce(sum(input_tokens), 0)"},
        "tasks",
    )
    add("service, variant", {"tasks": "count(*)"}, "tasks")
    add(
        "service, variant, model",
        {
            "resolved_tasks": count_where("outcome = 'resolved'"),
            "failed_tasks": count_where("outcome = 'failed'"),
        },
        f"""(SELECT task_key, service, variant, outcome FROM tasks WHERE outcome <> 'unknown') AS task
        JOIN ({_MAIN_MODELS} UNION ALL SELECT task_key, '' AS model FROM tasks WHERE model_calls = 0) AS main
        USING (task_key)""",
    )
    add(
        "service, variant, model",
        {
            "model_input_tokens": "sum(input_tokens)",
            "decided_input_tokens": "sum(CASE WHEN outcome <> 'unknown' THEN input_tokens ELSE 0 END)",
            "cache_read_tokens": "sum(CASE WHEN cache_stated_tokens > 0 THEN cache_read_tokens END)",
            "cost_usd": costs.of_usage(),
            "unpriced_input_tokens": f"sum(CASE WHEN {costs.is_priced()} THEN 0 ELSE input_tokens END)",
        },
        f"model_totals {_WITH_TASK} WHERE usage_gap = ''",
    )
    add(
        "service, variant, model, cause",
        {
            "cache_misses": "sum(calls)",
            "cache_missed_tokens": "sum(tokens)",
            "cache_missed_usd": costs.of_charges(),
        },
        f"cache_totals {_WITH_TASK} WHERE cause <> '{NOT_CACHING}'",
    )
    return found
