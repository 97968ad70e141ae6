"""What the tasks on one side of an applied change cost."""

from __future__ import annotations

from typing import NamedTuple

from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import Selection

# A few failed requests have no usage, and cost nothing.
_MOST_UNKNOWN_SHARE = 0.05


class Spending(NamedTuple):
    tasks: int
    usd: float | None  # of the calls that have usage and a price
    is_whole: bool  # few calls lack them


def spending(selection: Selection, costs: Costs) -> Spending:
    row = selection.row(
        f"""SELECT count(DISTINCT task_key) AS tasks, {costs.of_usage()} AS usd, sum(calls) AS all_calls,
            sum(CASE WHEN usage_gap = '' AND ({costs.is_priced()}) THEN 0 ELSE calls END) AS unknown_calls
        FROM model_totals WHERE {{selected}}""",
        **costs.parameters,
    )
    is_whole = bool(row["tasks"]) and row["unknown_calls"] < _MOST_UNKNOWN_SHARE * row["all_calls"]
    return Spending(row["tasks"], row["usd"], is_whole)
