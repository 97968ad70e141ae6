"""What the opening prompt offers the model, what that costs, and how the harness was set last."""

from __future__ import annotations

from typing import TypedDict, cast

from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import Selection, worst_task
from toolscope.store.queries.sums import Priced


class PartCost(Priced):
    part: str
    name: str
    tokens: int | None  # its largest size in one request
    newest_tokens: int | None  # the same in the newest task
    example: int


class Offered(TypedDict):
    """A tool or a skill."""

    listing: str  # "definitions" for a tool that is sent whole
    name: str
    tasks: int
    tokens: int
    uses: int
    in_newest_task: bool


def newest_task(selection: Selection) -> int:
    """The key of the task with usage that began last, and so has the newest settings. 0 when there is none."""
    rows = selection.rows(
        """SELECT task_key FROM tasks WHERE input_tokens > 0 AND {selected_tasks}
        ORDER BY started_at DESC NULLS LAST, task_key LIMIT 1"""
    )
    return rows[0]["task_key"] if rows else 0


def part_costs(selection: Selection, costs: Costs, newest: int) -> list[PartCost]:
    """The named parts of the opening prompt, and carried thinking. The largest first."""
    rows = selection.rows(
        f"""SELECT part, name, max(tokens) AS tokens, {costs.charge_sums()},
            max(CASE WHEN task_key = {int(newest)} THEN tokens END) AS newest_tokens,
            {worst_task("billed_tokens")} AS example
        FROM breakdown WHERE (part = 'thinking' OR (opening AND name <> '')) AND {{selected}}
        GROUP BY part, name ORDER BY sum(billed_tokens) DESC, part, name""",
        **costs.parameters,
    )
    return cast("list[PartCost]", rows)


def offered(selection: Selection, newest: int) -> list[Offered]:
    """The largest first."""
    rows = selection.rows(
        f"""SELECT listing, name, count(*) AS tasks, max(tokens) AS tokens, sum(uses) AS uses,
            max(task_key = {int(newest)}) AS in_newest_task
        FROM (
            SELECT task_key, 'definitions' AS listing, tool AS name, tokens, calls AS uses
            FROM definitions WHERE {{selected}}
            UNION ALL SELECT task_key, listing, entry AS name, tokens, uses FROM listed WHERE {{selected}}
        ) GROUP BY listing, name ORDER BY max(tokens) DESC, listing, name"""
    )
    return cast("list[Offered]", [{**row, "in_newest_task": bool(row["in_newest_task"])} for row in rows])


def harness_settings(selection: Selection, newest: int) -> dict[str, str]:
    """What the newest task's log shows of them."""
    rows = selection.rows(
        f"SELECT key, value FROM harness_settings WHERE task_key = {int(newest)} AND {{selected}}"
    )
    return {row["key"]: row["value"] for row in rows}
