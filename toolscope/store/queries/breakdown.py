"""What the input was made of, and what the harness listed."""

from __future__ import annotations

from typing import TypedDict, cast

from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import Selection


class PartSums(TypedDict):
    part: str
    name: str
    operation: str  # of results and arguments, when asked for
    tokens: int | None  # its largest size in one request; unknown for results and arguments
    billed_tokens: int
    missed_tokens: int
    cost_usd: float | None
    opening_tokens: int  # the billed tokens that lie in the opening prompt
    estimated_tokens: int  # and those whose text was not counted


class ListedSums(TypedDict):
    listing: str
    entry: str
    tasks: int
    tokens: int  # in one request
    uses: int


def parts(selection: Selection, costs: Costs, *, by_operation: bool = False) -> list[PartSums]:
    """The largest first. Their `billed_tokens` sum to the input."""
    rows = selection.rows(
        f"""SELECT part, name, {"operation" if by_operation else "''"} AS operation,
            max(tokens) AS tokens, {costs.charge_sums()},
            sum(CASE WHEN opening THEN billed_tokens ELSE 0 END) AS opening_tokens,
            sum(CASE WHEN estimated THEN billed_tokens ELSE 0 END) AS estimated_tokens
        FROM breakdown WHERE {{selected}} GROUP BY part, name{", operation" if by_operation else ""}""",
        **costs.parameters,
    )
    rows.sort(key=lambda row: (-row["billed_tokens"], row["part"], row["name"], row["operation"]))
    return cast("list[PartSums]", [row for row in rows if row["billed_tokens"]])


def listed(selection: Selection) -> list[ListedSums]:
    rows = selection.rows(
        """SELECT listing, entry, count(*) AS tasks, max(tokens) AS tokens, sum(uses) AS uses
        FROM listed WHERE {selected} GROUP BY listing, entry ORDER BY listing, entry"""
    )
    return cast("list[ListedSums]", rows)
