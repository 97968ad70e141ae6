"""A list of single tool calls, which the page of a tool and the page of a task share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from toolscope.figures import UNKNOWN
from toolscope.render import sections
from toolscope.render.columns import dollar_column, size_of
from toolscope.render.markup import Column, badges, copyable, join, link, name, tag
from toolscope.render.names import Names
from toolscope.report.findings import trace_link
from toolscope.report.headline import Figures
from toolscope.store.queries import Filter, lists

from .. import draw, source
from . import common


def table(
    search: lists.CallSearch, chosen: Filter, leading: Sequence[Column], names: Names, size: int
) -> None:
    """`leading` are the columns that say which call a row is. `search` has the order that the list starts in."""
    total, greatest = source.load(lists.call_extent, chosen, replace(search, sort=""))
    if not total:
        return draw.remark("No call matches.")
    columns = [*leading, *_figures(greatest, names)]
    sorting, settings = (
        draw.Sorting.chosen(columns, search.sort, ascending=search.ascending),
        source.settings(),
    )
    search = replace(search, sort=sorting.key, ascending=sorting.ascending)
    rows = common.stored_rows(total, lists.calls, chosen, names, search=search, prices=settings.prices)

    def place(call: Figures) -> Markup | None:
        if url := trace_link(settings, call["trace_id"], call["span_id"]):
            return link("Open the trace", url)
        where = call["source"] or call["trace_id"]
        return copyable(where) if where else None

    columns.append(Column("File and line, or trace", "source", place, "text"))
    draw.table("calls", columns, rows, draw.Paging(size), sorting=sorting, below=_previews)


def operation(call: Figures) -> Markup | None:
    return tag("code", name(call["operation"])) if call["operation"] else None


def _figures(greatest: int, names: Names) -> list[Column]:
    return [
        Column("Chars", "chars"),
        Column("Tokens", "tokens", lambda row: size_of(row, "tokens")),
        Column("Sent", "sends", lambda row: UNKNOWN if row["sends"] is None else f"{row['sends']:,}×"),
        sections.with_bars(common.CARRIED, greatest, names),
        dollar_column("Cost", "cost_usd"),
        Column("Flags", "truncation", _flags, "wrapped"),
    ]


def _previews(call: Figures) -> Markup:
    kept = (("Arguments", call["arguments_preview"]), ("Result", call["result_preview"]))
    return join(tag("div", f"{label}: ", tag("bdi", text), title=text) for label, text in kept if text)


def _flags(call: Figures) -> Markup:
    cut = call["truncation"]
    return badges(
        (cut != "none", f"cut: {cut}", "bad" if cut == "silent" else "warn"),
        (call["in_loop"], "loop", "bad"),
        (call["repeat_count"] > 1, f"repeat {call['repeat_count']:,}", "plain"),
        (call["reread"], "re-read", "plain"),
        (call["error"], "error", "warn"),
        (call["guard"], f"guard: {call['guard']}", "good"),
    )
