"""A list of single tool calls, which the page of a tool and the page of a task share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from toolscope.figures import UNKNOWN, number
from toolscope.render import sections
from toolscope.render.columns import dollar_column
from toolscope.render.markup import Column, badge, copyable, join, link, name, tag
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
    sorting = draw.Sorting.chosen(columns, search.sort, ascending=search.ascending)
    search, prices = replace(search, sort=sorting.key, ascending=sorting.ascending), source.settings().prices
    paging = draw.Paging(total, size)
    rows = source.load(lists.calls, chosen, search, prices, paging.size, paging.offset)
    common.name_tasks(names, rows)
    draw.table(
        "calls",
        [*columns, _evidence(rows)],
        rows,
        sorting=sorting,
        paging=paging,
        all_rows=lambda: source.read(lists.calls, chosen, search, prices, draw.CSV_ROWS),
        below=_previews,
    )


def operation(call: Figures) -> Markup | None:
    return tag("code", name(call["operation"])) if call["operation"] else None


def _figures(greatest: int, names: Names) -> list[Column]:
    def carried(call: Figures) -> Markup:
        colour = names.colours(call["tool"])
        return sections.measured(call["carried_tokens"], greatest, colour, estimated=_is_estimated(call))

    return [
        Column("Chars", "chars"),
        Column("Tokens", "tokens", _tokens, also=("tokens_basis",)),
        Column("Sent", "sends", lambda row: UNKNOWN if row["sends"] is None else f"{row['sends']:,}×"),
        Column("Carried tokens", "carried_tokens", carried, also=("carried_basis",)),
        dollar_column("Cost", "cost_usd"),
        Column(
            "Flags", "truncation", _flags, "wrapped", ("in_loop", "repeat_count", "reread", "error", "guard")
        ),
    ]


def _evidence(rows: Sequence[Figures]) -> Column:
    settings = source.settings()

    def place(call: Figures) -> Markup | None:
        if url := trace_link(settings, call["trace_id"], call["span_id"]):
            return link("Open the trace", url)
        where = call["source"] or call["trace_id"]
        return copyable(where) if where else None

    label = "File and line" if any(row["source"] for row in rows) else "Trace"
    return Column(
        label, "source", place, "text", ("trace_id", "span_id", "arguments_preview", "result_preview")
    )


def _previews(call: Figures) -> Markup:
    kept = (("Arguments", call["arguments_preview"]), ("Result", call["result_preview"]))
    return join(tag("div", f"{label}: ", tag("bdi", text), title=text) for label, text in kept if text)


def _is_estimated(call: Figures) -> bool:
    return call["tokens_basis"] in ("estimated", "usage")


def _tokens(call: Figures) -> str:
    return ("~" if _is_estimated(call) else "") + number(call["tokens"])


def _flags(call: Figures) -> Markup:
    cut = call["truncation"]
    flags = (
        (cut != "none", f"cut: {cut}", "bad" if cut == "silent" else "warn"),
        (call["in_loop"], "loop", "bad"),
        (call["repeat_count"] > 1, f"repeat {call['repeat_count']:,}", "plain"),
        (call["reread"], "re-read", "plain"),
        (call["error"], "error", "warn"),
        (call["guard"], f"guard: {call['guard']}", "good"),
    )
    return join(badge(text, tone) for raised, text, tone in flags if raised)
