"""The rows in which the server looks for incidents. The conditions only spare it rows that cannot matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from toolscope.store.interface import StoreReader
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import count_where

# An incident on a result closes a day after it, even if its task still runs. That bounds the search.
_CALL_REACH = timedelta(days=1)
_SUSPECT_CALL = (
    "started_at > $calls_since AND (truncation = 'silent' OR tokens > $lowest_budget OR tokens > budget)"
)
_CHANGING = "model_calls, tool_calls, carried_tokens, wasted_tokens, stalled_tokens, loops, stalls"


class AlertCandidates(NamedTuple):
    since: datetime
    ceiling: int  # of a task's input tokens
    lowest_budget: int
    # For `watch`, which also takes tasks from logs: the pair keys of those that grew, whatever their times say.
    grown: Collection[int] | None = None

    def tasks(self, reader: StoreReader, columns: Iterable[str]) -> dict[int, dict[str, Any]]:
        """By key, with the columns that show whether a task has changed."""
        recent = "ended_at > $since AND traced" if self.grown is None else recent_or_grown(self.grown)
        sql = f"""SELECT task_key, {_CHANGING}, {", ".join(columns)} FROM tasks
            WHERE {recent} AND (loops > 0 OR stalls > 0 OR input_tokens > $ceiling
                OR task_key IN (SELECT task_key FROM tool_calls WHERE {_SUSPECT_CALL}))"""
        return {row["task_key"]: row for row in reader.query(sql, self._parameters())}

    def rows(
        self, reader: StoreReader, table: str, columns: Iterable[str], keys: Collection[int]
    ) -> dict[int, list[dict[str, Any]]]:
        """These tasks' rows of another table, by task."""
        sql = f"""SELECT task_key, {", ".join(columns)} FROM {table}
            WHERE {_SUSPECT_CALL if table == "tool_calls" else "TRUE"} AND task_key IN ({", ".join(map(str, keys))})"""
        grouped = defaultdict(list)
        for row in reader.query(sql, self._parameters()):
            grouped[row["task_key"]].append(row)
        return grouped

    def _parameters(self) -> dict[str, Any]:
        calls_since = datetime(1970, 1, 1) if self.grown else self.since - _CALL_REACH
        return {**self._asdict(), "calls_since": calls_since}


def recent_or_grown(grown: Collection[int]) -> str:
    return f"(ended_at > $since OR pair_key IN ({', '.join(map(str, grown)) or 'NULL'}))"


def task_costs(reader: StoreReader, keys: Collection[int], costs: Costs) -> dict[int, tuple[float, bool]]:
    """The dollars that each task has cost where any are known, and whether that is all of its cost."""
    unknown = count_where(f"usage_gap <> '' OR NOT ({costs.is_priced()})")
    rows = reader.query(
        f"""SELECT task_key, {costs.of_usage()} AS usd, {unknown} AS unknown
        FROM model_totals WHERE task_key IN ({", ".join(map(str, keys))}) GROUP BY task_key""",
        costs.parameters,
    )
    return {
        row["task_key"]: (float(row["usd"]), not row["unknown"]) for row in rows if row["usd"] is not None
    }
