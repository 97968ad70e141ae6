"""The headline, the whole bill, what to do about it, and what that has saved."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import streamlit as st

from toolscope.errors import ToolscopeError
from toolscope.render import charts, columns, sections, wording
from toolscope.render.finding_list import applied_list, finding_list
from toolscope.render.finding_wording import savings_line
from toolscope.render.markup import join, link, name, tag, with_code
from toolscope.render.names import Names
from toolscope.report.groups import PERIODS, build_groups, group_keys
from toolscope.report.headline import Figures
from toolscope.report.overview import build_overview
from toolscope.store.queries import Filter, lists
from toolscope.store.queries.groups import GROUPINGS

from .. import address, controls, draw, source
from . import bill, common

_ROWS_SHOWN = 8
_BESIDE_THE_TREND = 6
_VARIANT_FIGURES = ("input_tokens", "cost_usd", "model_calls_without_usage", "dropped")
_GROUP_FIGURES = ("resolved", "failed", "unknown", "model_calls_without_usage")
_GROUP_HINTS = {
    **dict.fromkeys(PERIODS, "The change is in input tokens per task, from the period before."),
    "model": "A row has that model's calls alone. A click opens the tasks that called it, whole.",
}


def show(chosen: Filter, names: Names) -> None:
    report = source.report(chosen)
    if not report["tasks"]["total"]:
        common.nothing_matches(chosen)
    overview = source.load(build_overview, chosen, source.settings(), 1)
    common.name_tasks(names, [task for task, _ in overview.costliest], report)
    draw.html(sections.headline(report, overview.change))
    left, right = st.container(key="wide_halves").columns([1.3, 1], gap="medium")
    with left:
        bill.show(report, chosen, names)
        draw.html(sections.warnings(report))
        if cache := wording.cache_line(report["cache"]):
            draw.remark(cache)
    with right:
        _what_to_do(report, names)
        if report["applied"]:
            draw.heading("Applied changes", "what each was promised to save, and has saved since")
            draw.html(applied_list(report["applied"]))
        common.observations(report["findings"], report, names)
    left, right = st.container(key="wide_halves_below").columns([1.3, 1], gap="medium")
    if overview.trend.drawable:
        with left:
            draw.heading("Trend", overview.trend.measure)
            draw.chart(charts.over_time(overview.trend, "Tasks", applied=report["applied"]))
    with right if overview.trend.drawable else st.container():
        if len(variants := sections.costliest_variants(report)) > 1:
            _variants(variants)
        else:
            _costliest(chosen, names)
    _groups(chosen)
    for task, picture in overview.costliest:
        opened = names.task(task["variant"], task["task_id"])
        draw.heading("The costliest task", join((opened, " · ", sections.task_facts(task))))
        common.picture(picture, names, 360)
    draw.html(sections.footnotes(report))


def _what_to_do(report: Figures, names: Names) -> None:
    fixes, more = common.top_findings(report["findings"], fixes=True)
    draw.heading("What to do", join((f"{savings_line(report)}. ", more)))
    undo = (tag("p.warning", with_code(change["sentence"])) for change in report["applied"] if change["undo"])
    if shown := join((*undo, finding_list(fixes, report, names, in_full=0) if fixes else None)):
        draw.html(shown)


def _variants(rows: Sequence[Figures]) -> None:
    draw.heading("Variants", join(("The costliest first. ", link("Compare two", address.to_view("compare")))))
    drawn = sections.variant_columns(rows, lambda variant: address.to_view("", variant=variant))
    paging = draw.Paging(len(rows), _BESIDE_THE_TREND, "variant_page")
    draw.table(
        "variants", drawn, paging.of(rows), paging=paging, all_rows=lambda: rows, also=_VARIANT_FIGURES
    )


def _groups(chosen: Filter) -> None:
    keys = source.load(group_keys, Filter())
    with st.container(horizontal=True, vertical_alignment="bottom", key="groups_bar"):
        key = address.get("by") or "day"
        draw.heading(join(("By ", name(key))), _GROUP_HINTS.get(key))
        controls.select("Group by", "by", ["day", *keys])
    try:
        rows = columns.group_rows(source.load(build_groups, chosen, key, source.settings()))
    except ToolscopeError as error:
        return draw.html(tag("p.warning", str(error)))
    if key in PERIODS:
        rows.reverse()
    shown = sections.redrawn(
        columns.group_columns(key),
        value=lambda row: link(name(columns.group_name(key, row["value"])), _only(key, row["value"], chosen)),
    )
    paging = draw.Paging(len(rows), _ROWS_SHOWN, "group_page")
    draw.table("groups", shown, paging.of(rows), paging=paging, all_rows=lambda: rows, also=_GROUP_FIGURES)


def _only(key: str, value: str | None, chosen: Filter) -> str | None:
    """The overview of one group."""
    if value is None:
        return None
    if key in PERIODS:
        start = datetime.fromisoformat(value)
        end = start + PERIODS[key]
        # A limit that the reader has set inside the period stays.
        since = address.get("since") if chosen.since and chosen.since > start else value
        until = address.get("until") if chosen.until and chosen.until < end else f"{end:%Y-%m-%d}"
        return address.to_view("", since=since, until=until)
    if key in GROUPINGS:
        return address.to_view("", **{key: value})
    return address.to_view("", label=[*address.get_all("label"), f"{key.removeprefix('label:')}={value}"])


def _costliest(chosen: Filter, names: Names) -> None:
    rows = source.load(lists.costliest_tasks, chosen, _BESIDE_THE_TREND, source.settings().prices)
    common.name_tasks(names, rows)
    draw.heading("Costliest tasks", link("All tasks", address.to_view("tasks")))
    size = common.COST if rows[0]["cost_usd"] else common.input_column(rows[0]["input_tokens"] or 0)
    draw.table("tasks", [common.task_column(names), common.OUTCOME, size], rows)
