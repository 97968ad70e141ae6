"""The picture of the whole bill, and one part of it opened."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.render import sections
from toolscope.render.bill_picture import BY_TOOL, bill_picture, parts_shown
from toolscope.render.breakdown_wording import BillTree, Share, bill_of
from toolscope.render.columns import dollar_column, share_column
from toolscope.render.markup import Column, link, name
from toolscope.render.names import Names
from toolscope.report.headline import Figures
from toolscope.report.picture_columns import STACKED
from toolscope.store.queries import Filter, lists

from .. import address, draw, source
from . import common

_TASKS_SHOWN = 5
_NAMES_SHOWN = 10


def show(report: Figures, chosen: Filter, names: Names) -> None:
    bill, only = bill_of(report), address.get("part")
    title, covers = sections.bill_heading(report)
    if not bill.parts:
        draw.heading(title)
        tools = link("Tools", address.to_view("tools"))
        return draw.remark("No usage was recorded. ", tools, " has the sizes.")
    parts = parts_shown(bill, only)
    if only is None:
        draw.heading(title, f"{covers}. Click a piece to open it.")
    else:
        whole = link("Back to the whole bill", address.changed(part=None, part_page=None))
        draw.heading(parts[0].label if len(parts) == 1 else "The smaller parts", whole)

    def part_url(part: str) -> str | None:
        if part == only:
            return None
        if part in ("output", "searches"):  # these are no part of the input, and only tasks have them
            return address.to_view("tasks")
        return address.changed(part=part, part_page=None)

    draw.html(bill_picture(bill, names, part_url, only))
    if only is not None:
        _names(parts, bill, names)
        _tasks([part.part for part in parts if part.part in STACKED], chosen, names)


def _names(parts: Sequence[Share], bill: BillTree, names: Names) -> None:
    """All that the picture has, with what it merges."""
    shares = parts if len(parts) > 1 else parts[0].within
    if len(shares) < 2:
        return

    def named(row: Figures) -> object:
        if len(parts) > 1:
            return link(row["name"], address.changed(part=row["part"], part_page=None))
        return names.tool(row["name"]) if row["part"] in BY_TOOL else name(row["name"])

    rows = [
        {"part": one.part, "name": one.label, "amount": one.amount, "shown": bill.shown(one)}
        | {"share": one.amount / bill.total}
        for one in shares
    ]
    columns = (
        Column("Name", "name", named, "name"),
        Column("Cost" if bill.priced else "Input tokens", "amount", lambda row: row["shown"]),
        share_column("Of the whole", "share"),
    )
    draw.table("part", columns, rows, draw.Paging(_NAMES_SHOWN, "part_page"))


def _tasks(parts: list[str], chosen: Filter, names: Names) -> None:
    rows = (
        source.load(lists.tasks_by_part, chosen, parts, source.settings().prices, _TASKS_SHOWN)
        if parts
        else []
    )
    if not rows:
        return
    common.name_tasks(names, rows)
    draw.heading("The tasks with the most of it")
    columns = (
        common.task_column(names),
        Column("Input tokens", "part_tokens"),
        dollar_column("Cost", "cost_usd"),
    )
    draw.table("part_tasks", columns, rows)
