"""The charts of trends, sizes and changes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone

from toolscope.figures import number, shortened
from toolscope.render.chart import SHORT, Chart, across, between, up
from toolscope.render.colours import ALARM, ALL_TOOLS, GOOD, MUTED
from toolscope.report.headline import Figures
from toolscope.report.trend import Trend

_UNDECIDED = "#80889666"
_BINS_PER_DECADE = 8
_HALF_A_LABEL = 40  # in pixels: a label nearer than this to the chart's edge is turned inwards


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
    bars = [
        {"x": _milliseconds(start + gap), "x2": _milliseconds(start + trend.width - gap), "y": value, "y2": 0}
        | {"series": figure, "From": f"{start:%Y-%m-%d %H:%M} UTC", "Figure": figure}
        | {"Tokens": number(value), counted: number(amount)}
        for periods, figure, _ in kinds
        for start, value, amount in periods
    ]
    starts = [start for periods, *_ in kinds for start, *_ in periods]
    first, last = min(starts), max(starts)
    days = (last - first).days
    x = across(
        f"Time (UTC), by {trend.period}",
        {"type": "utc"},
        format="%H:%M" if days < 1 else "%d %b %H:%M" if days < 5 else "%d %b" if days < 300 else "%b %Y",
        # Ticks closer together than the periods would repeat their labels.
        tickCount=min(5, (last - first) // trend.width + 1),
        labelOverlap=True,
        labelSeparation=10,
        labelFlush=_HALF_A_LABEL,
    )
    chart = Chart(x, up("Tokens"), 280)
    chart.name_series({figure: shade for periods, figure, shade in kinds if periods}, "vertical")
    chart.add("rect", bars, cornerRadiusTopLeft=3, cornerRadiusTopRight=3)
    _mark_applied(chart, applied, first, last + trend.width)
    return chart


def _mark_applied(chart: Chart, applied: Sequence[Figures], first: datetime, last: datetime) -> None:
    """A change that came after the last task is marked at the end."""
    for line, change in enumerate(applied):
        moment = datetime.fromisoformat(change["applied_at"].removesuffix("Z"))
        if moment < first:
            continue
        label = f"{shortened(' with '.join(change['ids']), 40)} applied {moment.day} {moment:%b}"
        label += f" {moment.year} →" if moment > last else ""
        point = {"x": _milliseconds(min(moment, last)), "Change": label}
        align, dx = ("left", 6) if moment - first < last - moment else ("right", -6)
        chart.add("rule", [point], color=GOOD, strokeDash=[4, 3], strokeWidth=2)
        chart.add("text", [{**point, "text": label}], color=GOOD, align=align, dx=dx, y=6 + 15 * line)


def size_histogram(sizes: Sequence[Figures], budget: int, colour: str) -> Chart:
    """`sizes` are rows of `queries.tools.sizes`. The budget is an edge, so no bar straddles it."""

    def edge(step: int) -> float:
        return float(budget * 10 ** (step / _BINS_PER_DECADE))

    bins: Counter[int] = Counter()
    for row in sizes:
        bins[math.ceil(math.log10(max(1, row["tokens"]) / budget) * _BINS_PER_DECADE)] += row["calls"]
    bars = [
        {"x": edge(step - 1) * 1.015, "x2": edge(step) / 1.015, "y": calls, "y2": 0}
        | {
            "Tokens": f"{math.floor(edge(step - 1)) + 1:,} to {math.floor(edge(step)):,}",
            "Calls": number(calls),
        }
        for step, calls in sorted(bins.items())
    ]
    low, high = edge(min(0, *bins) - 4), edge(max(0, *bins) + 4)
    ticks = [tick for power in range(13) for tick in (10**power, 3 * 10**power) if low <= tick <= high]
    x = across("Tokens in a result (log scale)", between(low, high, "log"), values=ticks, labelExpr=SHORT)
    chart = Chart(x, up("Calls", tickCount=min(4, max(bins.values()))), 240)
    chart.add("rect", bars, color=colour)
    chart.add("rule", [{"x": budget}], color=ALARM, strokeDash=[4, 3], strokeWidth=1.5)
    chart.add("text", [{"x": budget, "text": f"budget {budget:,}"}], color=ALARM, y=-8)
    return chart


def change_interval(change: Figures, title: str, colour: str) -> Chart:
    """A change from `report.diff` against zero. An open end of the interval runs off the chart."""
    reach = 1.15 * max(0.05, *(abs(change[key] or 0) for key in ("value", "low", "high")))
    low = -reach if change["low"] is None else change["low"]
    high = reach if change["high"] is None else change["high"]
    labels = "datum.value ? format(datum.value * 100, '+,.0f') : '0'"
    chart = Chart(across(title, between(-reach, reach), labelExpr=labels, tickCount=5), {}, 100)
    chart.add("rule", [{"x": 0}], color=MUTED, strokeDash=[4, 3])
    chart.add("rule", [{"x": low, "x2": high}], color=colour, strokeWidth=10, opacity=0.35)
    chart.add("circle", [{"x": change["value"]}], color=colour, size=200)
    return chart


def _milliseconds(time: datetime) -> float:
    return time.replace(tzinfo=timezone.utc).timestamp() * 1000
