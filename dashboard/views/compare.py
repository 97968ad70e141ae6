"""Two variants, or the arms of an experiment, side by side. The conclusion comes first."""

from __future__ import annotations

from dataclasses import replace

import streamlit as st

from toolscope.figures import UNKNOWN, interval, percent
from toolscope.render import charts, diff_wording, sections
from toolscope.render.colours import ALARM, GOOD, MUTED
from toolscope.render.markup import badge, card, join, tag
from toolscope.render.names import Names
from toolscope.report.conclusion import CLEAR
from toolscope.report.diff import Diff, build_diff, experiment_diff, experiments
from toolscope.store.queries import Filter, lists, tasks
from toolscope.store.queries.filters import describe_filter

from .. import address, controls, draw, source
from . import common

_RECENT_VARIANTS = 12
_TOOLS_SHOWN = 10
_COLOURS = {"good": GOOD, "bad": ALARM, "plain": MUTED}


def show(chosen: Filter, names: Names) -> None:
    any_variant = replace(chosen, variant=None)
    newest = [row["variant"] for row in reversed(source.load(tasks.by_variant, any_variant))]
    if not newest:
        common.nothing_matches(chosen)
    tried, experiment = source.load(experiments, Filter()), address.get("experiment")
    if tried and len(newest) < 2 and experiment is None and address.get("a") is None:
        address.correct(experiment=tried[0])
    with draw.bar("compare"):
        common.title("Compare")
        if tried or experiment:
            controls.select("Experiment", "experiment", tried, everything="None: compare two variants")
        if not experiment:
            a, b = _choose_variants(newest, chosen)
    if experiment:
        compared = source.load(experiment_diff, chosen, source.settings(), experiment)
    else:
        if chosen.variant not in (None, a, b):
            draw.remark("The variant filter does not apply here: A and B name the variants.")
        compared = source.load(build_diff, any_variant, a, b, source.settings())
    _comparison(compared, names)


def _choose_variants(newest: list[str], chosen: Filter) -> tuple[str, str]:
    a, b = address.get("a"), address.get("b")
    if a is None or b is None:
        if len(newest) < 2:
            draw.instead(tag("p", _only_one(chosen)))
        # The pair goes into the URL, so that a variant that arrives later does not change the comparison.
        b = chosen.variant if b is None and a != chosen.variant else b
        a, b = _likely_pair(newest, a, b, replace(chosen, variant=None))
        address.correct(a=a, b=b)
    controls.select("Variant A", "a", newest, index=None)
    controls.select("Variant B", "b", newest, index=None)
    return a, b


def _only_one(chosen: Filter) -> str:
    if narrowed := describe_filter(replace(chosen, variant=None)):
        return f"Only one variant has tasks that match the filter ({narrowed})."
    return (
        "There is only one variant here. Name another with toolscope.init(variant=...), TOOLSCOPE_VARIANT or "
        "toolscope import --variant, or split the tasks with toolscope.experiment(NAME)."
    )


def _likely_pair(newest: list[str], a: str | None, b: str | None, chosen: Filter) -> tuple[str, str]:
    """Fills in the missing sides with the newest variants that ran the same tasks, or else the same service."""
    recent = {*newest[:_RECENT_VARIANTS], *(name for name in (a, b) if name is not None)}
    related = source.load(lists.related_variants, chosen, sorted(recent))
    pairs = [
        (first, second)
        for second in (newest[:_RECENT_VARIANTS] if b is None else [b])
        for first in ([a] if a is not None else _older_first(newest, second))
        if first != second
    ]
    return max(pairs, key=lambda pair: related.get(pair, 0))


def _older_first(newest: list[str], variant: str) -> list[str]:
    start = newest.index(variant) if variant in newest else 0
    return newest[start:] + newest[:start]


def _comparison(compared: Diff, names: Names) -> None:
    draw.html(tag(f"p.conclusion.{compared['conclusion']}", diff_wording.conclusion_line(compared)))
    if causes := diff_wording.causes_line(compared):
        draw.html(tag("p", causes))
    draw.remark(diff_wording.scope_line(compared))
    measures = diff_wording.measures(compared)
    half = len(measures) // 2
    for row in (measures[:half], measures[half:]):
        for column, measure in zip(st.columns(len(row)), row, strict=True):
            with column:
                _change(measure)
    left, right = st.container(key="wide_halves").columns([1, 2], gap="large")
    with left:
        draw.heading("Totals")
        draw.table("totals", *diff_wording.totals_table(compared))
    with right:
        _tools(compared, names)
    notes = diff_wording.side_notes(compared)
    draw.html(sections.warnings(notes), sections.footnotes(notes))


def _change(measure: diff_wording.Measure) -> None:
    label, change, sides, unit, better = measure
    verdict = change["verdict"]
    tone = "good" if verdict == better else "bad" if verdict in CLEAR else "plain"
    detail = join(
        (badge(diff_wording.VERDICTS[verdict], tone), f" {interval(change, unit)}".removesuffix(UNKNOWN))
    )
    draw.html(tag("div.cards", card(label, sides or percent(change["value"], signed=True), detail)))
    if change["value"] is not None and (change["low"], change["high"]) != (None, None):
        title = f"Change ({unit.strip()}), with its 95% interval"
        draw.chart(charts.change_interval(change, title, _COLOURS[tone]))


def _tools(compared: Diff, names: Names) -> None:
    (tool, a, b, *others), rows = diff_wording.tools_table(compared)
    greatest = max((row[side] or 0 for row in rows for side in "ab"), default=0)
    named = replace(tool, draw=lambda row: sections.tool_or_operation(row, names))
    sides = (sections.with_bars(side, greatest, names) for side in (a, b))
    draw.heading("Carried tokens per task", "the greatest change first")
    draw.table("changes", [named, *sides, *others], rows, draw.Paging(_TOOLS_SHOWN))
