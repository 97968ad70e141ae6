"""Draws the picture of a task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt

from toolscope.report.charts import OWN_COLOUR, Chart, Points, chart_of, layered, short_axis
from toolscope.report.colours import ALARM, MUTED, PARTS, ToolColours
from toolscope.report.figures import number
from toolscope.report.picture import Band, Block, Picture

_LABEL_CHARS = 32


def task_picture(picture: Picture, colours: ToolColours, height: int = 360) -> Chart:
    calls, peak = picture.model_calls, max((block.top for block in picture.blocks), default=1)
    ticks = alt.Axis(grid=False, format=",d", tickMinStep=1, tickCount=min(calls, 12))
    across = alt.Scale(domain=[0.5, calls + 0.5], nice=False, zero=False)
    title = "Model call" if len(picture.contexts) == 1 else "Model call, one context after another"
    x = alt.X("x:Q", title=title, scale=across, axis=ticks)
    # Above the tallest column there is room for marks, which grid lines would run through.
    levels = short_axis(gridOpacity=alt.ExprRef(f"datum.value > {peak} ? 0 : 1"))
    y = alt.Y("y:Q", title="Input tokens", scale=alt.Scale(domain=[0, peak * 1.16], nice=False), axis=levels)
    placed: dict[str, Any] = {"x": x, "y": y}

    bands = chart_of(list(_blocks(picture, colours))).mark_rect(aria=False)
    tips = [alt.Tooltip(f"{name}:N") for name in ("Band", "Tokens", "Held by", "Carried")]
    shade = alt.Opacity("shade:Q", scale=None)
    layers = [bands.encode(**placed, x2="x2:Q", y2="y2:Q", color=OWN_COLOUR, opacity=shade, tooltip=tips)]

    def add(points: Points, mark: str, *channels: str, **style: Any) -> None:
        if points:
            fields = {"x2": "x2:Q", "y2": "y2:Q", "text": "label:N", "tooltip": "label:N"}
            drawn = getattr(chart_of(points), f"mark_{mark}")(**style)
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
    return layered(layers, height)


def _blocks(picture: Picture, colours: ToolColours) -> Iterator[dict[str, Any]]:
    paler: dict[Band, bool] = {}
    below = Band("opening")
    for block in picture.blocks:
        band = block.band
        point: dict[str, Any] = {"x": block.first - 0.5, "x2": block.last + 0.5}
        point |= {"y": block.bottom, "y2": block.top, "Tokens": number(block.top - block.bottom)}
        if band.part in PARTS:
            name, colour = PARTS[band.part]
            yield {**point, "Band": name, "colour": colour, "shade": 1, "Held by": "–", "Carried": "–"}
            continue
        if band not in paler:
            # Neighbours from one tool are told apart by their shade.
            paler[band], below = band.tool == below.tool and not paler.get(below, True), band
        name = band.tool or "Other tools"
        yield {
            **point,
            "Band": name if band.sends else f"{name} ({band.results:,} merged)",
            "colour": colours(band.tool),
            "shade": 0.78 if paler[band] else 1,
            "Held by": f"{band.sends:,} model calls" if band.sends else "–",
            "Carried": f"{number(band.carried_tokens)} tokens",
        }


def _band_labels(picture: Picture, peak: int) -> Iterator[dict[str, Any]]:
    """One for each tool's costliest band with room for it."""
    labelled = set()
    for block in sorted(picture.blocks, key=lambda block: -block.band.carried_tokens):
        tokens, band = block.top - block.bottom, block.band
        if band.tool and band.tool not in labelled and band.sends and tokens > peak * 0.06:
            text = f"{_cut_to(band.tool, _LABEL_CHARS)}: {tokens:,} tokens, sent {band.sends:,}×"
            if (block.last - block.first + 1) / picture.model_calls > (len(text) + 4) / 130:
                labelled.add(band.tool)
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


def _start(block: Block) -> dict[str, Any]:
    return {"x": block.first - 0.5, "y": (block.bottom + block.top) / 2}


def _spaced(places: Sequence[int], calls: int) -> Iterator[int]:
    """Those with room for a label."""
    for at, following in zip(places, [*places[1:], calls + 1], strict=False):
        if following - at >= calls / 12:
            yield at


def _cut_to(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars - 1]}…"
