"""The tools, ranked by what their results cost."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.figures import flags
from toolscope.render import sections, wording
from toolscope.render.columns import dollar_column, share_column
from toolscope.render.markup import Column, tag
from toolscope.render.names import Names
from toolscope.report.headline import Figures
from toolscope.store.queries import Filter

from .. import address, draw
from . import common, tool


def show(chosen: Filter, names: Names) -> None:
    report = common.report_of(chosen, names)
    if (opened := address.get("tool")) is not None:
        return tool.show(opened, report, chosen, names)

    hint = "A result is paid for again by every model call that holds it. Carried tokens count them all."
    common.title("Tools", tag("span.muted", hint))
    partial = bool(report["cost"]["unpriced_models"] or wording.is_partial(report))
    rows = [
        {**row, "flags": " ".join(flags(row)), "cost_is_partial": partial}
        for row in wording.tools_by_cost(report)
    ]
    if not rows:
        return draw.remark("These tasks called no tools.")
    columns = _columns(rows, names)
    default = "cost_usd" if report["input_usd"] else "carried_tokens"
    sorting = draw.Sorting.chosen(columns, default)
    ranked = rows  # in the command's order, where a tool without a price stands by its tokens
    if (sorting.key, sorting.ascending) != (default, False):
        known = [row for row in rows if row[sorting.key] is not None]
        ranked = sorted(known, key=lambda row: row[sorting.key], reverse=not sorting.ascending)
        ranked += (row for row in rows if row[sorting.key] is None)
    draw.table("tools", columns, ranked, draw.Paging(), sorting=sorting)
    draw.html(*(tag("p", line) for line in wording.tool_lines(report["definitions"], report["guards"])))
    draw.html(sections.warnings(report["notes"]), sections.footnotes(report["notes"]))


def _columns(rows: Sequence[Figures], names: Names) -> list[Column]:
    return [
        Column("Tool", "tool", lambda row: names.tool(row["tool"]), "name"),
        sections.with_bars(dollar_column("Cost", "cost_usd"), rows, names),
        sections.with_bars(common.CARRIED, rows, names),
        share_column("Of input", "share_of_input"),
        Column("Calls", "calls"),
        Column("p50 tokens", "p50_tokens"),
        Column("p95", "p95_tokens"),
        Column("Max", "max_tokens"),
        Column("Re-sent", "resend_multiplier", tool.multiplier),
        Column("Flags", "flags", tool.badges, "text"),
    ]
