"""The tools, ranked by what their results cost."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.figures import flags, percent
from toolscope.render import sections, wording
from toolscope.render.markup import Column, tag
from toolscope.render.names import Names
from toolscope.report.headline import Figures
from toolscope.store.queries import Filter

from .. import address, draw, source
from . import common, tool

_CAVEATS = ("estimated_calls", "sized_from_usage_calls", "unsized_calls", "inferred_calls", "cost_is_partial")


def show(chosen: Filter, names: Names) -> None:
    report = source.report(chosen)
    if not report["tasks"]["total"]:
        common.nothing_matches(chosen)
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
    sorting, paging = draw.Sorting.chosen(columns, default), draw.Paging(len(rows))
    ranked = rows  # in the command's order, where a tool without a price stands by its tokens
    if (sorting.key, sorting.ascending) != (default, False):
        known = [row for row in rows if row[sorting.key] is not None]
        ranked = sorted(known, key=lambda row: row[sorting.key], reverse=not sorting.ascending)
        ranked += (row for row in rows if row[sorting.key] is None)
    draw.table(
        "tools",
        columns,
        paging.of(ranked),
        sorting=sorting,
        paging=paging,
        all_rows=lambda: ranked,
        also=_CAVEATS,
    )
    if report["definitions"]:
        draw.html(tag("p", wording.definitions_line(report["definitions"])))
    draw.html(*(tag("p", wording.guard_line(guard)) for guard in report["guards"]))
    draw.html(sections.warnings(report), sections.footnotes({**report, "findings": []}))


def _columns(rows: Sequence[Figures], names: Names) -> list[Column]:
    greatest = max(row["carried_tokens"] or 0 for row in rows)
    return [
        common.tool_column(names),
        sections.cost_column(rows, lambda row: names.colours(row["tool"])),
        Column(
            "Carried tokens",
            "carried_tokens",
            lambda row: sections.measured(
                row["carried_tokens"],
                greatest,
                names.colours(row["tool"]),
                estimated=common.is_estimated(row),
            ),
        ),
        Column("Of input", "share_of_input", lambda row: percent(row["share_of_input"])),
        Column("Calls", "calls"),
        Column("p50 tokens", "p50_tokens"),
        Column("p95", "p95_tokens"),
        Column("Max", "max_tokens"),
        Column("Re-sent", "resend_multiplier", tool.multiplier),
        Column("Flags", "flags", tool.badges, "text"),
    ]
