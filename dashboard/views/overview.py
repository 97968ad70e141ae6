"""The headline, the whole bill, what to do about it, and what that has saved."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import streamlit as st

from toolscope.errors import ToolscopeError
from toolscope.render import charts, columns, sections, wording
from toolscope.render.finding_list import applied_list, finding_list
from toolscope.render.finding_wording import fixes_and_observations, savings_line
from toolscope.render.markup import join, link, name, warning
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
_GROUP_HINTS = {
    **dict.fromkeys(PERIODS, "The change is in input tokens per task, from the period before."),
    "model": "A row has that model's calls alone. A click opens the tasks that called it, whole.",
}


def show(chosen: Filter, names: Names) -> None:
    report = common.report_of(chosen, names)
    overview = source.load(build_overview, chosen, source.settings(), 1)
    common.name_tasks(names, [task for task, _ in overview.costliest])
    draw.html(sections.headline(report, overview.change))
    left, right = st.container(key="wide_halves").columns([1.3, 1], gap="medium")
    with left:
        bill.show(report, chosen, names)
        draw.html(sections.warnings(report["notes"]))
        if cache := wording.cache_line(report["cache"]):
            draw.remark(cache)
    with right:
        _what_to_do(report, names)
        if report["applied"]:
            draw.html(applied_list(report["applied"]))
        common.observations(report["findings"], report, names)
    left, right = st.container(key="wide_halves_below").columns([1.3, 1], gap="medium")
    if overview.trend.drawable:
        with left:
            draw.heading("Trend", overview.trend.measure)
            draw.chart(charts.over_time(overview.trend, "Tasks", applied=report["applied"]))
    with right if overview.trend.drawable else st.container():
        if len(variants := columns.costliest_variants(report)) > 1:
            _variants(variants)
        else:
            _costliest(chosen, names)
    _groups(chosen)
    for task, picture in overview.costliest:
        opened = names.task(task["variant"], task["task_id"])
        draw.heading("The costliest task", join((opened, " · ", sections.task_facts(task))))
        common.picture(picture, names, 360)
    draw.html(sections.report_footnotes(report))


def _what_to_do(report: Figures, names: Names) -> None:
    few, _ = fixes_and_observations(report["findings"], common.FINDINGS_SHOWN)
    fixes, more = common.few_or_all(few, fixes_and_observations(report["findings"])[0])
    draw.heading("What to do", join((f"{savings_line(report)}. ", more)))
    undo = (warning(change["sentence"]) for change in report["applied"] if change["undo"])
    if shown := join((*undo, finding_list(fixes, report, names, in_full=0) if fixes else None)):
        draw.html(shown)


def _variants(rows: Sequence[Figures]) -> None:
    draw.heading("Variants", join(("The costliest first. ", link("Compare two", address.to_view("compare")))))
    drawn = sections.variant_columns(rows, lambda variant: address.to_view("", variant=variant))
    draw.table("variants", drawn, rows, draw.Paging(_BESIDE_THE_TREND, "variant_page"))


def _groups(chosen: Filter) -> None:
    keys = source.load(group_keys, Filter())
    with draw.bar("groups"):
        key = address.get("by") or "day"
        draw.heading(join(("By ", name(key))), _GROUP_HINTS.get(key))
        controls.select("Group by", "by", ["day", *keys])
    try:
        rows = columns.group_rows(source.load(build_groups, chosen, key, source.settings()))
    except ToolscopeError as error:
        return draw.warn(str(error))
    if key in PERIODS:
        rows.reverse()
    shown = sections.redrawn(
        columns.group_columns(key),
        value=lambda row: link(name(columns.group_name(key, row["value"])), _only(key, row["value"], chosen)),
    )
    draw.table("groups", shown, rows, draw.Paging(_ROWS_SHOWN, "group_page"))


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
    outcome, tokens, cost = common.task_columns(rows[0]["input_tokens"] or 0)
    draw.table("tasks", [common.task_column(names), outcome, cost if rows[0]["cost_usd"] else tokens], rows)
