"""One tool: what is wrong with it, its sizes and fields, what a change would save, and its worst calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st
from markupsafe import Markup

from toolscope.errors import ToolscopeError
from toolscope.figures import UNKNOWN, flags, number, percent
from toolscope.measure.operations import OTHER
from toolscope.plural import count
from toolscope.render import charts, sections, wording
from toolscope.render.columns import by_cost, dollar_column, is_estimated, share_column
from toolscope.render.markup import Column, badge, card, heading, join, link, name, swatch, tag
from toolscope.render.names import Names
from toolscope.report.headline import Figures
from toolscope.report.trend import size_trend
from toolscope.store.queries import Filter, lists, tools

from .. import address, controls, draw, source
from . import calls, common, what_if

_FIELDS_SHOWN = 6
_OPERATIONS_SHOWN = 8
_CALLS_SHOWN = 10


def show(tool: str, report: Figures, chosen: Filter, names: Names) -> None:
    figures = next((row for row in report["tools"] if row["tool"] == tool), None)
    if figures is None:
        raise ToolscopeError(f"No task that matches the filters called a tool {tool!r}.")
    colour = names.colours(tool)
    common.title(join((swatch(colour), name(tool))), tag("span", badges(figures)))
    draw.html(_cards(figures, report))
    found = [finding for finding in report["findings"] if tool in finding["tools"]]
    common.findings(heading("What to do"), found, report, names)
    if figures["tokens"] is None:
        draw.remark("The sizes of its results are unknown: no content was recorded.")
    else:
        _sizes(figures, chosen, colour)
        fields = source.load(tools.fields, chosen, tool)
        left, right = st.columns(2, gap="large")
        with left:
            _fields(fields, colour)
        with right:
            what_if.show(figures, [row["field"] for row in fields], report, chosen)
    if len(figures["operations"]) > 1:
        with st.container(key="operations", gap="xsmall"):
            _operations(figures, colour)
    _worst_calls(figures, chosen, names)
    draw.html(sections.warnings(report["notes"]), sections.report_footnotes(report))


def badges(tool: Figures) -> Markup:
    return join(badge(flag, "bad" if flag == "looping" else "warn") for flag in flags(tool))


def multiplier(tool: Figures) -> str:
    return UNKNOWN if tool["resend_multiplier"] is None else f"{tool['resend_multiplier']:,.1f}×"


def _cards(tool: Figures, report: Figures) -> Markup:
    carried = sections.big_number(tool["carried_tokens"], "~" * is_estimated(tool))
    carried = sections.at_least(carried, tool["unsized_calls"] or report["dropped"])
    share = "no usage is known"
    if tool["share_of_input"] is not None:
        share = f"{percent(tool['share_of_input'])} of the {'measured ' if wording.is_partial(report) else ''}input"
    faults = f"{tool['truncated_calls']:,} cut · {count(tool['error_calls'], 'error')}"
    spread = f"p50 {number(tool['p50_tokens'])} · max {number(tool['max_tokens'])}"
    return tag(
        "div.cards",
        card("Carried tokens", carried, share, lead=True),
        card("Calls", number(tool["calls"]), faults),
        card("Tokens at p95", number(tool["p95_tokens"]), spread),
        card("Re-sent", multiplier(tool), f"{number(tool['tokens'])} tokens returned"),
        sections.cost_card(report, tool["cost_usd"], "as input"),
    )


def _sizes(tool: Figures, chosen: Filter, colour: str) -> None:
    sizes = source.load(tools.sizes, chosen, tool["tool"])
    trend = source.load(size_trend, chosen, tool["tool"])
    left, right = st.columns(2, gap="large")
    with left:
        over = f"{tool['over_budget_calls']:,} of {count(tool['calls'], 'call')} over the budget"
        draw.heading("Result sizes", over)
        draw.chart(charts.size_histogram(sizes, tool["budget"], colour))
    with right:
        draw.heading("Size over time", trend.measure)
        if trend.drawable:
            draw.chart(charts.over_time(trend, "Results", colour))
        else:
            draw.remark("Its calls came too close together for a trend.")


def _fields(fields: Sequence[Figures], colour: str) -> None:
    draw.heading("Heaviest fields")
    if not fields:
        return draw.remark("Fields are known for results that are rows of JSON. These are not.")

    def field(row: Figures) -> Markup:
        is_dead = row["empty"] or (row["constant"] and row["rows"] > 1)
        state = badge("always empty" if row["empty"] else "constant", "warn")
        return join((name(row["field"]), " ", state if is_dead else None))

    columns = (
        Column("Field", "field", field, "name"),
        Column("Tokens", "tokens"),
        sections.with_bars(common.CARRIED, fields, colour),
    )
    draw.table("fields", columns, fields, draw.Paging(_FIELDS_SHOWN, "field_page"))


def _operations(tool: Figures, colour: str) -> None:
    rows = [{**row, "estimated_calls": is_estimated(tool)} for row in by_cost(tool["operations"])]

    def operation(row: Figures) -> Markup:
        shown = row["operation"] == address.get("operation")
        url = address.changed(operation=None if shown else row["operation"], page=None)
        return join((link(calls.operation(row), url), " ", badge("its calls are below") if shown else None))

    columns = (
        Column("Operation", "operation", operation, "name"),
        sections.with_bars(dollar_column("Cost", "cost_usd"), rows, colour),
        sections.with_bars(common.CARRIED, rows, colour),
        share_column("Of the tool", "share_of_tool"),
        Column("Calls", "calls"),
        Column("Tokens a call", "tokens", lambda row: number(row["tokens"] / max(1, row["calls"]))),
    )
    draw.heading("Operations", "Which use of the tool is costly. Click one to list its calls.")
    draw.table("operations", columns, rows, draw.Paging(_OPERATIONS_SHOWN, "operation_page"))


def _worst_calls(tool: Figures, chosen: Filter, names: Names) -> None:
    operations, operation = [row["operation"] for row in tool["operations"]], None
    with draw.bar("calls"):
        draw.heading("Worst calls")
        if operations[1:] or address.get("operation"):
            operation = controls.narrow("Operation", operations)
    sort = "cost_usd" if tool["cost_usd"] else "carried_tokens"
    search = lists.CallSearch(tool["tool"], operation, sort=sort)
    if operation == OTHER and (named := tuple(one for one in operations if one != OTHER)):
        search = replace(search, operation=None, other_than=named)
    leading = [common.task_column(names)]
    if operations:
        leading.append(Column("Operation", "operation", calls.operation, "name"))
    calls.table(search, chosen, leading, names, _CALLS_SHOWN)
