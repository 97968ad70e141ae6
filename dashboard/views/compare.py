"""Two variants, or the arms of an experiment, side by side. The conclusion comes first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st

from toolscope.figures import UNKNOWN, dollars, interval, number, percent, rounded, shortened, signed_dollars
from toolscope.render import charts, sections
from toolscope.render.colours import ALARM, GOOD, MUTED
from toolscope.render.diff_wording import (
    VERDICTS,
    Measure,
    causes_line,
    conclusion_line,
    measures,
    scope_line,
)
from toolscope.render.markup import Column, badge, card, join, tag
from toolscope.render.names import Names
from toolscope.report.diff import Diff, build_diff, experiment_diff, experiments
from toolscope.report.headline import Figures
from toolscope.store.queries import Filter, lists, tasks
from toolscope.store.queries.filters import describe_filter

from .. import address, controls, draw, source
from . import calls, common

_RECENT_VARIANTS = 12
_COLOURS = {"good": GOOD, "bad": ALARM, "plain": MUTED}
# For each thing that is compared: its figure on a side if it has one, how to show it, and which way is better.
_MEASURES: dict[str, tuple[str, Callable[[Any], str], str]] = {
    "Input tokens per resolved task": ("input_tokens_per_resolved_task", rounded, "lower"),
    "Resolve rate": ("resolve_rate", percent, "higher"),
    "Input tokens per task": ("input_tokens_per_task", rounded, "lower"),
    "Cost per task": ("cost_per_task_usd", dollars, "lower"),
    "Cost at equal length": ("", str, "lower"),
    "Model calls per task": ("", str, "lower"),
}
_FIGURES: tuple[tuple[str, Callable[[Figures], Any], Callable[[Any], str]], ...] = (
    ("Tasks", lambda side: side["tasks"]["total"], number),
    (
        "Resolved",
        lambda side: side["tasks"]["resolved"] if side["resolve_rate"] is not None else None,
        number,
    ),
    ("Input tokens", lambda side: side["input_tokens"], number),
    ("Cost", lambda side: side["cost"]["usd"], dollars),
    ("Read from the cache", lambda side: side["cache"]["read_share"], percent),
    ("Cache misses", lambda side: side["cache"]["misses"], number),
    ("Model calls", lambda side: side["model_calls"], number),
    ("Tool calls", lambda side: side["tool_calls"], number),
    ("Loops", lambda side: side["loop_count"], number),
    ("Stalls", lambda side: side["stall_count"], number),
)
_OPERATIONS_SHOWN = 3


def show(chosen: Filter, names: Names) -> None:
    newest = [
        row["variant"] for row in reversed(source.load(tasks.by_variant, replace(chosen, variant=None)))
    ]
    if not newest:
        common.nothing_matches(chosen)
    tried, experiment = source.load(experiments, Filter()), address.get("experiment")
    if tried and len(newest) < 2 and experiment is None and address.get("a") is None:
        address.correct(experiment=tried[0])
    with st.container(horizontal=True, vertical_alignment="bottom", key="compare_bar"):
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
        compared = source.load(build_diff, replace(chosen, variant=None), a, b, source.settings())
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


def _comparison(compared: Diff, names: Names) -> None:
    draw.html(tag(f"p.conclusion.{compared['conclusion']}", conclusion_line(compared)))
    if causes := causes_line(compared):
        draw.html(tag("p", causes))
    draw.remark(scope_line(compared))
    compares = measures(compared)
    half = len(compares) // 2
    for row in (compares[:half], compares[half:]):
        for column, measure in zip(st.columns(len(row)), row, strict=True):
            with column:
                _change(compared, measure)
    left, right = st.container(key="wide_halves").columns([1, 2], gap="large")
    with left:
        _figures(compared)
    with right:
        _tools(compared, names)
    notes = [
        {**note, "text": f"{side['name']}: {note['text']}"}
        for side in (compared["a"], compared["b"])
        for note in side["notes"]
    ]
    told = {"notes": notes, "findings": []}
    draw.html(sections.warnings(told), sections.footnotes(told))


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


def _change(compared: Figures, measure: Measure) -> None:
    (key, show, better), (label, change, unit) = _MEASURES[measure.title], measure
    verdict = change["verdict"]
    tone = "good" if verdict == better else "bad" if verdict in ("lower", "higher") else "plain"
    values = (
        " → ".join(show(compared[side][key]) for side in "ab")
        if key
        else percent(change["value"], signed=True)
    )
    detail = join((badge(VERDICTS[verdict], tone), f" {interval(change, unit)}".removesuffix(UNKNOWN)))
    draw.html(tag("div.cards", card(label, values, detail)))
    if change["value"] is not None and (change["low"], change["high"]) != (None, None):
        title = f"Change ({unit.strip()}), with its 95% interval"
        draw.chart(charts.change_interval(change, title, _COLOURS[tone]))


def _side(compared: Figures, side: str) -> str:
    return shortened(compared[side]["name"], 20)


def _figures(compared: Figures) -> None:
    rows = [
        {"figure": label, "a": read(compared["a"]), "b": read(compared["b"]), "show": show}
        for label, read, show in _FIGURES
    ]
    columns = (
        Column("Figure", "figure", lambda row: row["figure"], "text"),
        Column(_side(compared, "a"), "a", lambda row: row["show"](row["a"])),
        Column(_side(compared, "b"), "b", lambda row: row["show"](row["b"])),
    )
    draw.heading("Totals")
    draw.table("totals", columns, rows)


def _tools(compared: Figures, names: Names) -> None:
    def flat(tool: str, row: Figures) -> Figures:
        changes = {"change": row["carried_tokens_per_task_change"], "usd": row["cost_per_task_change_usd"]}
        sides = {side: row[side]["carried_tokens_per_task"] for side in "ab"}
        return {"tool": tool, "operation": row.get("operation"), **changes, **sides}

    def named(row: Figures) -> object:
        return tag("span.operation", calls.operation(row)) if row["operation"] else names.tool(row["tool"])

    rows = []
    for tool in compared["tools"]:
        operations = tool["operations"][:_OPERATIONS_SHOWN] if tool["operations"][1:] else []
        moved = [row for row in operations if row["carried_tokens_per_task_change"]]
        rows += [flat(tool["tool"], row) for row in (tool, *moved)]
    greatest = max((row[side] or 0 for row in rows for side in "ab"), default=0)

    def side(key: str) -> Column:
        return Column(
            _side(compared, key),
            key,
            lambda row: sections.measured(row[key], greatest, names.colours(row["tool"])),
        )

    change = Column(
        "Change", "change", lambda row: UNKNOWN if row["change"] is None else f"{row['change']:+,}"
    )
    paging = draw.Paging(len(rows), 10)
    draw.heading("Carried tokens per task", "the greatest change first")
    columns = (
        Column("Tool", "tool", named, "name", ("operation",)),
        side("a"),
        side("b"),
        change,
        Column("Cost", "usd", lambda row: signed_dollars(row["usd"])),
    )
    draw.table("changes", columns, paging.of(rows), paging=paging, all_rows=lambda: rows)
