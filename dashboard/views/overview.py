"""The headline, where the input goes, and what to fix first."""

from __future__ import annotations

import streamlit as st

from toolscope.analysis.findings import count
from toolscope.report import charts, sections
from toolscope.report.figures import number, variant_name
from toolscope.report.headline import Figures
from toolscope.report.markup import join, link
from toolscope.report.overview import build_overview
from toolscope.report.sections import Names
from toolscope.report.trend import Trend
from toolscope.store.queries import Filter

from .. import address, draw, source
from . import common

_FINDINGS_SHOWN = 3
_VARIANTS_SHOWN = 8


def show(chosen: Filter, names: Names) -> None:
    report = source.report(chosen)
    if not report["tasks"]["total"]:
        return common.nothing_matches()
    overview = source.load(build_overview, chosen, source.settings(), 1)
    draw.html(sections.headline(report, overview.change), sections.warnings(report))
    left, right = st.columns(2, gap="large")
    with left:
        _input(report, names)
    with right:
        _trend(report, overview.trend)
    _findings(report, names)
    for task, picture in overview.costliest:
        facts = f" · {variant_name(task['variant'])} · {number(task['input_tokens'])} input tokens"
        draw.heading("The costliest task", join((names.task(task["variant"], task["task_id"]), facts)))
        common.picture(picture, names, 320)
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


def _trend(report: Figures, trend: Trend) -> None:
    rows = sections.variant_rows(report)
    if trend.drawable:
        draw.heading("Trend")
        draw.chart(charts.over_time(trend, "Tasks"))
    elif len(rows) < 2:
        draw.heading("Trend")
        draw.remark("These tasks all ran at about one time. The trend appears when there are later ones.")
    if len(rows) > 1:
        shown = rows[-(_VARIANTS_SHOWN // 2 if trend.drawable else _VARIANTS_SHOWN) :]
        newest = f"The newest {len(shown)} of {len(rows):,}. " if shown != rows else None
        draw.heading("Variants", join((newest, link("Compare two", address.to_view("compare")))))
        columns = sections.variant_columns(shown, lambda variant: address.to_view("", variant=variant))
        draw.table("variants", columns, shown, all_rows=lambda: rows)


def _findings(report: Figures, names: Names) -> None:
    found, everything = report["findings"], address.get("findings") == "all"
    more = None
    if len(found) > _FINDINGS_SHOWN:
        label = "Show the top ones" if everything else f"Show all {count(len(found), 'finding')}"
        more = link(label, address.changed(findings=None if everything else "all"))
    draw.heading("What to fix first", more)
    draw.html(sections.findings(found if everything else found[:_FINDINGS_SHOWN], names))
