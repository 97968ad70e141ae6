"""The headline, where the input goes, and what to fix first."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import streamlit as st

from toolscope.errors import ToolscopeError
from toolscope.render import charts, columns, sections, wording
from toolscope.render.finding_wording import savings_line
from toolscope.render.markup import join, link, name, tag
from toolscope.render.sections import Names
from toolscope.report.groups import PERIODS, build_groups, group_keys
from toolscope.report.headline import Figures
from toolscope.report.overview import build_overview
from toolscope.store.queries import Filter, lists
from toolscope.store.queries.groups import GROUPINGS

from .. import address, controls, draw, source
from . import common

_ROWS_SHOWN = 8
_VARIANT_FIGURES = ("input_tokens", "model_calls_without_usage", "dropped")
_GROUP_FIGURES = ("resolved", "failed", "unknown", "model_calls_without_usage")


def show(chosen: Filter, names: Names) -> None:
    report = source.report(chosen)
    if not report["tasks"]["total"]:
        common.nothing_matches(chosen)
    overview = source.load(build_overview, chosen, source.settings(), 1)
    draw.html(sections.headline(report, overview.change), sections.warnings(report))
    if cache := wording.cache_line(report["cache"]):
        draw.remark(cache)
    hint = savings_line(report) if report["findings"] else ""
    common.findings("What to fix first", report["findings"], names, hint=hint)
    trend, variants = overview.trend, sections.variant_rows(report)
    left, right = st.columns(2, gap="large")
    with left:
        _input(report, names)
    with right:
        if trend.drawable:
            draw.heading("Trend", trend.measure)
            draw.chart(charts.over_time(trend, "Tasks", height=240 if len(variants) > 1 else 380))
        if len(variants) > 1:
            _variants(variants, _ROWS_SHOWN // 2 if trend.drawable else _ROWS_SHOWN)
        elif not trend.drawable:
            _costliest(chosen, names)
    _groups(chosen)
    for task, picture in overview.costliest:
        opened = names.task(task["variant"], task["task_id"])
        draw.heading("The costliest task", join((opened, " · ", sections.task_facts(task))))
        common.picture(picture, names, 360)
    draw.html(sections.footnotes(report))


def _input(report: Figures, names: Names) -> None:
    draw.heading("Where the input goes")
    if not report["input_tokens"]:
        return draw.remark(
            "No usage was recorded. ", link("Tools", address.to_view("tools")), " has the sizes."
        )
    shares = sections.input_shares(report, names.colours)
    draw.chart(charts.input_strip(shares))
    draw.table("input", sections.share_columns(names), shares)


def _variants(rows: Sequence[Figures], limit: int) -> None:
    shown = rows[-limit:]
    newest = f"The newest {limit} of {len(rows):,}. " if shown != rows else None
    draw.heading("Variants", join((newest, link("Compare two", address.to_view("compare")))))
    drawn = sections.variant_columns(shown, lambda variant: address.to_view("", variant=variant))
    draw.table("variants", drawn, shown, all_rows=lambda: rows, also=_VARIANT_FIGURES)


def _groups(chosen: Filter) -> None:
    keys = source.load(group_keys, Filter())
    with st.container(horizontal=True, vertical_alignment="bottom", key="groups_bar"):
        key = address.get("by") or "day"
        hint = "The change is in input tokens per task, from the period before." if key in PERIODS else None
        draw.heading(join(("By ", name(key))), hint)
        controls.select("Group by", "by", ["day", *keys])
    try:
        rows = columns.group_rows(source.load(build_groups, chosen, key, source.settings()))
    except ToolscopeError as error:
        return draw.html(tag("p.warning", str(error)))
    if key in PERIODS:
        rows.reverse()
    shown = sections.redrawn(
        columns.group_columns(key),
        value=lambda row: link(name(row["value"] or "(none)"), _only(key, row["value"], chosen)),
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
    rows = source.load(lists.tasks, chosen, lists.TaskSearch(), _ROWS_SHOWN)
    draw.heading("Largest tasks", "They ran too close together for a trend.")
    tokens = common.input_column(rows[0]["input_tokens"] or 0)
    draw.table("tasks", [common.task_column(names), common.OUTCOME, tokens], rows)
