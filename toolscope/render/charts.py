"""The charts of the dashboard and the HTML file. Users' text is only ever data in them, never a field name."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

import altair as alt

from toolscope.figures import shortened
from toolscope.render.colours import ALARM, ALL_TOOLS, GOOD, MUTED
from toolscope.report.headline import Figures
from toolscope.report.trend import Trend

Chart = alt.LayerChart
Points = list[dict[str, Any]]

SHORT = "replace(format(datum.value, '.3~s'), 'G', 'B')"
_DOLLARS = "format(datum.value, datum.value % 1 && datum.value * 100 % 1 < 1e-6 ? '$,.2f' : '$,.4~r')"
_UNDECIDED = "#80889666"
_BINS_PER_DECADE = 8
_HALF_A_LABEL = 40  # in pixels: a label nearer than this to the chart's edge is turned inwards
OWN_COLOUR = alt.Color("colour:N", scale=None)


def over_time(trend: Trend, counted: str, colour: str = ALL_TOOLS, applied: Sequence[Figures] = ()) -> Chart:
    """A bar for each period, so that a gap stays a gap, and a line for each applied change.

    `counted` names what each bar rests on.
    """
    gap = trend.width / 12
    kinds = (
        (trend.points, trend.measure, colour),
        (trend.unresolved, "No task was resolved: all that the failed ones used", ALARM),
        (trend.undecided, "No outcome is known: input tokens per task", _UNDECIDED),
    )
    points = [
        {"x": _milliseconds(start + gap), "x2": _milliseconds(start + trend.width - gap), "y": value, "y2": 0}
        | {"From": f"{start:%Y-%m-%d %H:%M} UTC", "Figure": figure, counted: amount}
        for periods, figure, _ in kinds
        for start, value, amount in periods
    ]
    starts = [start for periods, *_ in kinds for start, *_ in periods]
    spanned = max(starts) - min(starts)
    days = spanned.days
    dates = "%H:%M" if days < 1 else "%d %b %H:%M" if days < 5 else "%d %b" if days < 300 else "%b %Y"
    # Ticks closer together than the periods would repeat their labels.
    ticks = min(5, spanned // trend.width + 1)
    axis = alt.Axis(format=dates, tickCount=ticks, grid=False, labelOverlap=True, labelFlush=_HALF_A_LABEL)
    x = alt.X("x:T", title=f"Time (UTC), by {trend.period}", scale=alt.Scale(type="utc"), axis=axis)
    y = alt.Y("y:Q", title="Tokens", axis=short_axis(4))
    tips = ["From:N", "Figure:N", alt.Tooltip("y:Q", title="Tokens", format=",")]
    tips.append(alt.Tooltip(f"{counted}:Q", format=","))
    fill = keyed("Figure:N", {figure: shade for periods, figure, shade in kinds if periods}, "vertical")
    bars = chart_of(points).mark_rect(cornerRadiusTopLeft=3, cornerRadiusTopRight=3)
    marks = _applied_marks(applied, min(starts), max(starts) + trend.width)
    layers = [mark.encode(x=x) for mark in marks]
    return layered([bars.encode(x=x, x2="x2:T", y=y, y2="y2:Q", color=fill, tooltip=tips), *layers], 280)


def _applied_marks(applied: Sequence[Figures], first: datetime, last: datetime) -> Iterator[alt.Chart]:
    """A change that came after the last task is marked at the end."""
    for line, change in enumerate(applied):
        moment = datetime.fromisoformat(change["applied_at"].removesuffix("Z"))
        if moment < first:
            continue
        label = f"{shortened(' with '.join(change['ids']), 40)} applied {moment.day} {moment:%b}"
        label += f" {moment.year} →" if moment > last else ""
        mark = chart_of([{"x": _milliseconds(min(moment, last)), "label": label}]).encode(tooltip="label:N")
        side: dict[str, Any] = {"align": "right", "dx": -6}
        if moment - first < last - moment:
            side = {"align": "left", "dx": 6}
        yield mark.mark_rule(color=GOOD, strokeDash=[4, 3], strokeWidth=2)
        text = mark.mark_text(color=GOOD, fontSize=12, fontWeight=600, **side)
        yield text.encode(text="label:N", y=alt.value(6 + 15 * line))


def size_histogram(sizes: Sequence[Figures], budget: int, colour: str) -> Chart:
    """`sizes` are rows of `queries.tools.sizes`. The budget is an edge, so no bar straddles it."""

    def edge(step: int) -> float:
        return float(budget * 10 ** (step / _BINS_PER_DECADE))

    bins: Counter[int] = Counter()
    for row in sizes:
        bins[math.ceil(math.log10(max(1, row["tokens"]) / budget) * _BINS_PER_DECADE)] += row["calls"]
    points = [
        {"x": edge(step - 1) * 1.015, "x2": edge(step) / 1.015, "y": calls, "y2": 0}
        | {"Tokens": f"{math.floor(edge(step - 1)) + 1:,} to {math.floor(edge(step)):,}"}
        for step, calls in sorted(bins.items())
    ]
    low, high = edge(min(0, *bins) - 4), edge(max(0, *bins) + 4)
    ticks = [tick for n in range(13) for tick in (10**n, 3 * 10**n) if low <= tick <= high]
    x = alt.X(
        "x:Q",
        title="Tokens in a result (log scale)",
        scale=alt.Scale(type="log", domain=[low, high], nice=False),
        axis=alt.Axis(values=ticks, labelExpr=SHORT, grid=False),
    )
    y = alt.Y("y:Q", title="Calls", axis=short_axis(min(4, max(bins.values()))))
    tips = ["Tokens:N", alt.Tooltip("y:Q", title="Calls", format=",")]
    limit = chart_of([{"x": budget, "label": f"budget {budget:,}"}]).encode(x=x)
    layers = [
        chart_of(points).mark_rect(color=colour).encode(x=x, x2="x2:Q", y=y, y2="y2:Q", tooltip=tips),
        limit.mark_rule(color=ALARM, strokeDash=[4, 3], strokeWidth=1.5),
        limit.mark_text(color=ALARM, dy=-8, fontSize=12, fontWeight=600).encode(
            text="label:N", y=alt.value(0)
        ),
    ]
    return layered(layers, 240)


def change_interval(change: Figures, title: str, colour: str) -> Chart:
    """A change from `report.diff` against zero. An open end of the interval runs off the chart."""
    reach = 1.15 * max(0.05, *(abs(change[key] or 0) for key in ("value", "low", "high")))
    low, high = (
        end if change[key] is None else change[key] for key, end in (("low", -reach), ("high", reach))
    )
    axis = alt.Axis(
        labelExpr="datum.value ? format(datum.value * 100, '+,.0f') : '0'", tickCount=5, grid=False
    )
    x = alt.X("x:Q", title=title, scale=alt.Scale(domain=[-reach, reach], nice=False), axis=axis)
    layers = [
        chart_of([{"x": 0}]).mark_rule(color=MUTED, strokeDash=[4, 3]).encode(x=x),
        chart_of([{"x": low, "x2": high}])
        .mark_rule(color=colour, strokeWidth=10, opacity=0.35)
        .encode(x=x, x2="x2:Q"),
        chart_of([{"x": change["value"]}]).mark_circle(color=colour, size=200, opacity=1).encode(x=x),
    ]
    return layered(layers, 100)


def standalone(chart: Chart, width: int) -> dict[str, Any]:
    """The chart's specification, styled for use outside Streamlit."""
    spacing = {"domain": False, "ticks": False, "labelPadding": 8, "titlePadding": 10}
    text = {"labelColor": MUTED, "titleColor": MUTED, "labelFontSize": 12, "titleFontSize": 13}
    axis = {**spacing, **text, "titleFontWeight": 400, "gridColor": f"{MUTED}33"}
    return {
        **chart.to_dict(),
        "width": width,
        "autosize": "fit-x",
        "background": "transparent",
        "config": {"view": {"stroke": None}, "axis": axis},
    }


def _milliseconds(time: datetime) -> float:
    return time.replace(tzinfo=timezone.utc).timestamp() * 1000


def short_axis(ticks: int = 5, **style: Any) -> alt.Axis:
    return alt.Axis(labelExpr=SHORT, tickCount=ticks, **style)


def dollar_axis(ticks: int = 5, **style: Any) -> alt.Axis:
    return alt.Axis(labelExpr=_DOLLARS, tickCount=ticks, **style)


def keyed(field: str, colours: Mapping[str, str], direction: Any = "horizontal") -> alt.Color:
    """Colours by a field's value, with a legend above the chart if there are several."""
    style: dict[str, Any] = {"labelColor": MUTED, "labelFontSize": 12, "labelLimit": 340, "offset": 8}
    legend = alt.Legend(
        title=None, orient="top", direction=direction, symbolType="square", symbolOpacity=1, **style
    )
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    return alt.Color(field, scale=scale, legend=legend if len(colours) > 1 else None)


def chart_of(points: Points) -> alt.Chart:
    return alt.Chart({"values": points})


def layered(layers: Sequence[alt.Chart], height: int) -> Chart:
    padding = {"left": 0, "right": 0, "top": 4, "bottom": 3}
    return alt.LayerChart(layer=list(layers), height=height, padding=padding)
