"""The charts of the dashboard and the HTML file. Users' text is only ever data in them, never a field name."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timezone
from typing import Any

import altair as alt

from toolscope.report.colours import ACCENT, ALARM, MUTED, PARTS, ToolColours
from toolscope.report.figures import number
from toolscope.report.headline import Figures
from toolscope.report.picture import Block, Picture
from toolscope.report.trend import Trend

Chart = alt.LayerChart
Points = list[dict[str, Any]]

_SHORT = "replace(format(datum.value, '.3~s'), 'G', 'B')"
_BINS_PER_DECADE = 8
_LABEL_CHARS = 32
_COLOUR = alt.Color("colour:N", scale=None)


def task_picture(picture: Picture, colours: ToolColours, height: int = 360) -> Chart:
    calls, peak = picture.model_calls, max((block.top for block in picture.blocks), default=1)
    ticks = alt.Axis(grid=False, format=",d", tickMinStep=1, tickCount=min(calls, 12))
    across = alt.Scale(domain=[0.5, calls + 0.5], nice=False, zero=False)
    title = "Model call" if len(picture.contexts) == 1 else "Model call, one context after another"
    x = alt.X("x:Q", title=title, scale=across, axis=ticks)
    y = alt.Y(
        "y:Q", title="Input tokens", scale=alt.Scale(domain=[0, peak * 1.16], nice=False), axis=_short()
    )
    placed: dict[str, Any] = {"x": x, "y": y}

    bands = _chart(list(_blocks(picture, colours))).mark_rect(aria=False)
    tips = [alt.Tooltip(f"{name}:N") for name in ("Band", "Tokens", "Held by", "Carried")]
    shade = alt.Opacity("shade:Q", scale=None)
    layers = [bands.encode(**placed, x2="x2:Q", y2="y2:Q", color=_COLOUR, opacity=shade, tooltip=tips)]

    def add(points: Points, mark: str, *channels: str, **style: Any) -> None:
        if points:
            fields = {"x2": "x2:Q", "y2": "y2:Q", "text": "label:N", "tooltip": "label:N"}
            drawn = getattr(_chart(points), f"mark_{mark}")(**style)
            layers.append(drawn.encode(**placed, **{name: fields[name] for name in channels}))

    def upright(places: Sequence[int], share: float) -> Points:
        return [{"x": at - 0.5, "y": 0, "y2": peak * share} for at in places]

    def label(first: int, share: float, text: str) -> dict[str, Any]:
        return {"x": first - 0.5, "y": peak * share, "label": text}

    beside: dict[str, Any] = {"align": "left", "dx": 5, "fontSize": 12}
    add(
        list(_band_labels(picture, peak)),
        "text",
        "text",
        color="white",
        fontWeight=600,
        **beside | {"dx": 16},
    )
    add(list(_cuts(picture)), "point", "tooltip", **_cut_style(calls))
    add(upright(picture.compactions, 1.04), "rule", "y2", color=MUTED, strokeDash=[4, 3], strokeWidth=1.5)
    named = [label(at, 1.01, "compaction") for at in _spaced(picture.compactions, calls)]
    add(named, "text", "text", color=MUTED, **beside)
    if len(picture.contexts) > 1:
        add(upright([it.first for it in picture.contexts[1:]], 1.16), "rule", "y2", color=MUTED, opacity=0.4)
        wide = [it for it in picture.contexts if it.last - it.first + 1 >= calls / 10]
        add(
            [label(it.first, 1.15, _cut_to(it.label, 16)) for it in wide],
            "text",
            "text",
            color=MUTED,
            **beside,
        )
    loops = [{**label(it.first, 1.06, it.label), "x2": it.last + 0.4} for it in picture.loops]
    add(loops, "rule", "x2", "tooltip", color=ALARM, strokeWidth=4)
    for loop in loops[:1]:
        late = loop["x"] > calls * 0.7
        point = {**loop, "x": loop["x2"]} if late else loop
        style = {"align": "right" if late else "left", "dy": -11, "fontSize": 13, "fontWeight": 600}
        add([point], "text", "text", color=ALARM, **style)
    return _layered(layers, height)


def input_strip(shares: Sequence[Figures]) -> Chart:
    """The whole input as one bar. Each share has a `name`, `tokens` and a `colour`."""
    points, reached = [], 0
    whole = sum(share["tokens"] for share in shares)
    for share in shares:
        ends = {"x": reached / whole, "x2": (reached := reached + share["tokens"]) / whole}
        points.append({**ends, "colour": share["colour"], "Part": share["name"], "Tokens": share["tokens"]})
    bar = _chart(points).mark_rect(aria=False)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, 1]))
    tips = ["Part:N", alt.Tooltip("Tokens:Q", format=",")]
    return _layered([bar.encode(x=x, x2="x2:Q", color=_COLOUR, tooltip=tips)], 30)


def over_time(trend: Trend, counted: str, colour: str = ACCENT) -> Chart:
    """`counted` names what each point rests on."""
    points = [
        {
            "at": start.replace(tzinfo=timezone.utc).timestamp() * 1000,
            "y": value,
            "From": f"{start:%Y-%m-%d %H:%M} UTC",
            counted: amount,
        }
        for start, value, amount in trend.points
    ]
    days = (trend.points[-1][0] - trend.points[0][0]).days
    dates = "%H:%M" if days < 1 else "%d %b %H:%M" if days < 5 else "%d %b" if days < 300 else "%b %Y"
    axis = alt.Axis(format=dates, tickCount=5, grid=False, labelOverlap=True)
    base = _chart(points).encode(
        x=alt.X("at:T", title=f"Time (UTC), by {trend.period}", scale=alt.Scale(type="utc"), axis=axis),
        y=alt.Y("y:Q", title=trend.measure, axis=_short()),
    )
    tips = [
        "From:N",
        alt.Tooltip("y:Q", title=trend.measure, format=","),
        alt.Tooltip(f"{counted}:Q", format=","),
    ]
    layers = [
        base.mark_area(color=colour, opacity=0.12),
        base.mark_line(color=colour, strokeWidth=2),
        base.mark_circle(color=colour, size=45, opacity=1).encode(tooltip=tips),
    ]
    return _layered(layers, 240)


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
        axis=alt.Axis(values=ticks, labelExpr=_SHORT, grid=False),
    )
    y = alt.Y("y:Q", title="Calls", axis=_short(min(4, max(bins.values()))))
    tips = ["Tokens:N", alt.Tooltip("y:Q", title="Calls", format=",")]
    limit = _chart([{"x": budget, "label": f"budget {budget:,}"}]).encode(x=x)
    layers = [
        _chart(points).mark_rect(color=colour).encode(x=x, x2="x2:Q", y=y, y2="y2:Q", tooltip=tips),
        limit.mark_rule(color=ALARM, strokeDash=[4, 3], strokeWidth=1.5),
        limit.mark_text(color=ALARM, dy=-8, fontSize=12, fontWeight=600).encode(
            text="label:N", y=alt.value(0)
        ),
    ]
    return _layered(layers, 240)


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
        _chart([{"x": 0}]).mark_rule(color=MUTED, strokeDash=[4, 3]).encode(x=x),
        _chart([{"x": low, "x2": high}])
        .mark_rule(color=colour, strokeWidth=10, opacity=0.35)
        .encode(x=x, x2="x2:Q"),
        _chart([{"x": change["value"]}]).mark_circle(color=colour, size=200, opacity=1).encode(x=x),
    ]
    return _layered(layers, 100)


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


def _blocks(picture: Picture, colours: ToolColours) -> Iterator[dict[str, Any]]:
    order: dict[object, int] = {}
    for block in picture.blocks:
        band = block.band
        point = {"x": block.first - 0.5, "x2": block.last + 0.5, "y": block.bottom, "y2": block.top}
        point |= {"Tokens": number(block.top - block.bottom)}
        if band.part in PARTS:
            name, colour = PARTS[band.part]
            yield {**point, "Band": name, "colour": colour, "shade": 1, "Held by": "–", "Carried": "–"}
            continue
        name = band.tool or "Other tools"
        yield {
            **point,
            "Band": name if band.sends else f"{name} ({band.results:,} merged)",
            "colour": colours(band.tool),
            # Neighbours from one tool are told apart by their shade.
            "shade": 0.78 if order.setdefault(band, len(order)) % 2 else 1,
            "Held by": f"{band.sends:,} model calls" if band.sends else "–",
            "Carried": f"{number(band.carried_tokens)} tokens",
        }


def _band_labels(picture: Picture, peak: int) -> Iterator[dict[str, Any]]:
    for block in picture.blocks:
        tokens, band = block.top - block.bottom, block.band
        if band.tool and band.sends and tokens > peak * 0.06:
            text = f"{_cut_to(band.tool, _LABEL_CHARS)}: {tokens:,} tokens × {band.sends:,}"
            if (block.last - block.first + 1) / picture.model_calls > (len(text) + 4) / 130:
                yield {**_start(block), "label": text}


def _cuts(picture: Picture) -> Iterator[dict[str, Any]]:
    firsts = {block.band: block for block in reversed(picture.blocks) if block.band.truncation != "none"}
    for band, block in firsts.items():
        yield {**_start(block), "label": f"{band.tool}: cut ({band.truncation})"}


def _cut_style(calls: int) -> dict[str, Any]:
    size = 70 if calls < 80 else 40
    return {
        "shape": "diamond",
        "size": size,
        "fill": ALARM,
        "stroke": "white",
        "strokeWidth": 1,
        "opacity": 1,
    }


def _start(block: Block) -> dict[str, float]:
    return {"x": block.first - 0.5, "y": (block.bottom + block.top) / 2}


def _spaced(places: Sequence[int], calls: int) -> Iterator[int]:
    """Those with room for a label."""
    for at, following in zip(places, [*places[1:], calls + 1], strict=False):
        if following - at >= calls / 12:
            yield at


def _cut_to(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars - 1]}…"


def _short(ticks: int = 5) -> alt.Axis:
    return alt.Axis(labelExpr=_SHORT, tickCount=ticks)


def _chart(points: Points) -> alt.Chart:
    return alt.Chart({"values": points})


def _layered(layers: Sequence[alt.Chart], height: int) -> Chart:
    return alt.LayerChart(layer=list(layers), height=height)
