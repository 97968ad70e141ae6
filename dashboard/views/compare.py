"""Two variants side by side, with the interval."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st

from toolscope.figures import UNKNOWN, dollars, interval, number, percent, signed_dollars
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
from toolscope.render.sections import Names
from toolscope.report.diff import build_diff
from toolscope.report.headline import Figures
from toolscope.store.queries import Filter, lists, tasks

from .. import address, controls, draw, source
from . import calls, common

_RECENT_VARIANTS = 12
_COLOURS = {"good": GOOD, "bad": ALARM, "plain": MUTED}
# For each thing that is compared: its figure on a side if it has one, how to show it, and which way is better.
_MEASURES: dict[str, tuple[str, Callable[[Any], str], str]] = {
    "Input tokens per resolved task": ("input_tokens_per_resolved_task", number, "lower"),
    "Resolve rate": ("resolve_rate", percent, "higher"),
    "Input tokens per task": ("input_tokens_per_task", number, "lower"),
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
    anywhere = replace(chosen, variant=None)
    newest = [row["variant"] for row in reversed(source.load(tasks.by_variant, anywhere))]
    if not newest:
        common.nothing_matches(chosen)
    a, b = address.get("a"), address.get("b")
    if a is None or b is None:
        if len(newest) < 2:
            common.title("Compare")
            how = "Name another with toolscope.init(variant=...), TOOLSCOPE_VARIANT or toolscope import --variant."
            return draw.html(tag("p", f"There is only one variant here. {how}"))
        # The pair goes into the URL, so that a variant that arrives later does not change the comparison.
        a, b = _likely_pair(newest, a, chosen.variant if b is None and a != chosen.variant else b, anywhere)
        address.correct(a=a, b=b)
    title, first, second = st.columns([1, 1.5, 1.5], vertical_alignment="bottom")
    with title:
        common.title("Compare")
    with first:
        controls.select("Variant A", "a", newest, index=None)
    with second:
        controls.select("Variant B", "b", newest, index=None)
    if chosen.variant not in (None, a, b):
        draw.remark("The variant filter does not apply here: A and B name the variants.")
    compared = source.load(build_diff, anywhere, a, b, source.settings())
    draw.html(tag("p", tag("strong", conclusion_line(compared))))
    draw.remark(scope_line(compared))
    compares = measures(compared)
    for pair in zip(compares[::2], compares[1::2], strict=True):
        for column, measure in zip(st.columns(2, gap="large"), pair, strict=True):
            with column:
                _change(compared, measure)
    if causes := causes_line(compared):
        draw.html(tag("p", causes))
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
    at = newest.index(variant) if variant in newest else 0
    return newest[at:] + newest[:at]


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
        title = f"Change from A to B ({unit.strip()}), with its 95% interval"
        draw.chart(charts.change_interval(change, title, _COLOURS[tone]))


def _figures(compared: Figures) -> None:
    rows = [
        {"figure": label, "a": read(compared["a"]), "b": read(compared["b"]), "show": show}
        for label, read, show in _FIGURES
    ]
    columns = (
        Column("Figure", "figure", lambda row: row["figure"], "text"),
        Column("A", "a", lambda row: row["show"](row["a"])),
        Column("B", "b", lambda row: row["show"](row["b"])),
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
        rows += [
            flat(tool["tool"], it)
            for it in (tool, *operations)
            if it is tool or it["carried_tokens_per_task_change"]
        ]
    greatest = max((row[side] or 0 for row in rows for side in "ab"), default=0)

    def side(key: str) -> Column:
        return Column(
            key.upper(), key, lambda row: sections.measured(row[key], greatest, names.colours(row["tool"]))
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
