"""Draws the picture of a task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt

from toolscope.figures import dollars, number, shortened
from toolscope.render.breakdown_wording import part_name
from toolscope.render.charts import OWN_COLOUR, Chart, Points, chart_of, dollar_axis, layered, short_axis
from toolscope.render.colours import ALARM, CAUTION, MISS, MUTED, PART_COLOURS, ToolColours
from toolscope.report.picture import NANO_PER_DOLLAR, Band, Block, CallRange, Picture

_LABEL_CHARS = 40
_ON_PALE = "#2b303b"
# The share of the chart's width that a part's name may take.
_PART_LABEL_ROOM = 1 / 8
_LINE_PIXELS = 19
_AXIS_PIXELS = 55
_FIELDS = {"x2": "x2:Q", "y2": "y2:Q", "text": "label:N", "tooltip": "label:N"}
# A point's `room` is the share of the chart's width that its text may take.
_FITTED = alt.ExprRef("max(1, width * datum.room - 20)")
_IF_WIDE = alt.ExprRef("width < 700 ? 0 : 1")


def task_picture(picture: Picture, colours: ToolColours, height: int = 360) -> Chart:
    drawing = _Drawing(picture, height)
    drawing.bands(colours.among(picture.tools))
    drawing.cuts()
    drawing.compactions()
    drawing.misses()
    drawing.stretches(picture.loops, ALARM)
    drawing.stretches(picture.stalls, CAUTION)
    drawing.costliest(colours.among(picture.tools))
    drawing.contexts()
    return drawing.chart()


class _Drawing:
    """The columns, and above them a line of its own for each kind of label, so that no two overlap."""

    def __init__(self, picture: Picture, height: int) -> None:
        self._picture, self._height, self._calls = picture, height, picture.model_calls
        self._unit = NANO_PER_DOLLAR if picture.in_dollars else 1
        self._peak = max((block.top for block in picture.blocks), default=1) / self._unit
        self._line = self._peak * _LINE_PIXELS / (height - _AXIS_PIXELS)
        self._lines = 0.0
        self._marks: list[tuple[alt.Chart, dict[str, Any]]] = []

    def chart(self) -> Chart:
        calls, picture = self._calls, self._picture
        ticks = alt.Axis(grid=False, format=",d", tickMinStep=1, tickCount=min(calls, 12), labelOverlap=True)
        across = alt.Scale(domain=[0.5, calls + 0.5], nice=False, zero=False)
        title = "Model call" if len(picture.contexts) == 1 else "Model call, one context after another"
        # Grid lines would run through the labels.
        hidden = alt.ExprRef(f"datum.value > {self._peak} ? 0 : 1")
        levels = (dollar_axis if picture.in_dollars else short_axis)(gridOpacity=hidden, labelOpacity=hidden)
        up = alt.Scale(domain=[0, self._peak + (self._lines + 0.3) * self._line], nice=False)
        x = alt.X("x:Q", title=title, scale=across, axis=ticks)
        y = alt.Y("y:Q", title="Input cost" if picture.in_dollars else "Input tokens", scale=up, axis=levels)
        layers = [marks.encode(x=x, y=y, **channels) for marks, channels in self._marks]
        return layered(layers, self._height + round(self._lines * _LINE_PIXELS))

    def bands(self, colours: ToolColours) -> None:
        size = "Cost here" if self._picture.in_dollars else "Tokens"
        tips = [alt.Tooltip("size:N", title=size), "Held by:N", alt.Tooltip("area:N", title="In all")]
        channels = {"x2": "x2:Q", "y2": "y2:Q", "color": OWN_COLOUR, "tooltip": ["Band:N", *tips]}
        # Neighbours overlap a little, or the page would show between them as thin lines.
        marks = chart_of(list(self._blocks(colours))).mark_rect(aria=False, x2Offset=0.6)
        self._marks.append((marks, {**channels, "opacity": alt.Opacity("shade:Q", scale=None)}))
        style = {"align": "left", "dx": 16, "fontSize": 12, "fontWeight": 600, "limit": _FITTED}
        self._add(list(self._band_labels()), "text", "text", color="white", **style)
        style |= {"align": "right", "dx": -4, "opacity": _IF_WIDE}
        self._add(list(self._part_labels()), "text", "text", color=_ON_PALE, **style)

    def cuts(self) -> None:
        blocks = reversed(self._picture.blocks)
        firsts = {block.band: block for block in blocks if block.band.truncation != "none"}
        points = [
            {**self._start(block), "label": f"{band.tool}: cut ({band.truncation})"}
            for band, block in firsts.items()
        ]
        style = {"fill": ALARM, "stroke": "white", "strokeWidth": 1, "opacity": 1}
        self._add(points, "point", "tooltip", shape="diamond", size=70 if self._calls < 80 else 40, **style)

    def compactions(self) -> None:
        if not (places := self._picture.compactions):
            return
        y = self._next_line()
        rules = [{"x": call - 0.5, "y": 0, "y2": y + self._line / 3} for call in places]
        self._add(rules, "rule", "y2", color=MUTED, strokeDash=[4, 3], strokeWidth=1.5)
        spans = zip(places, [*(call - 1 for call in places[1:]), self._calls], strict=True)
        self._name_spans([CallRange(first, last, "compaction") for first, last in spans], y)

    def misses(self) -> None:
        if not (misses := self._picture.misses):
            return
        y = self._next_line(0.7)
        rules = [{"x": miss.call, "y": self._top_of(miss.call), "y2": y} for miss in misses]
        self._add(rules, "rule", "y2", color=MISS, opacity=0.6)
        points = [{"x": miss.call, "y": y, "label": miss.label} for miss in misses]
        self._add(
            points, "point", "tooltip", shape="triangle-down", size=110, fill=MISS, stroke=MISS, opacity=1
        )
        self._headline(misses[0].call - 0.5, misses[0].call + 0.5, misses[0].label, MISS)

    def stretches(self, stretches: Sequence[CallRange], colour: str) -> None:
        if not stretches:
            return
        y = self._next_line(0.4)
        bars = [
            {"x": span.first - 0.5, "x2": span.last + 0.4, "y": y, "label": span.label} for span in stretches
        ]
        self._add(bars, "rule", "x2", "tooltip", color=colour, strokeWidth=4)
        self._headline(stretches[0].first - 0.5, stretches[0].last + 0.4, stretches[0].label, colour)

    def costliest(self, colours: ToolColours) -> None:
        """Its band may be too thin to hold a label, so a line leads to it from above."""
        if (costliest := self._picture.costliest) is None:
            return
        band = costliest.band
        said = f"Costliest: {_name(band)}, {_tokens(band, costliest.tokens)} sent {costliest.sends:,}×"
        said += f" for {self._area(costliest.area)}" if self._picture.in_dollars else ""
        own = (block for block in self._picture.blocks if block.band is band)
        widest = max(own, key=lambda block: block.last - block.first, default=None)
        x = 1.0 if widest is None else widest.last - (widest.last - widest.first) / 8
        y = self._headline(x, x, said, colours(band.tool))
        if widest:  # thinning may have left out every call that held it
            spot = {"x": x, "y": self._start(widest)["y"], "y2": y - self._line / 2}
            self._add([spot], "rule", "y2", color=MUTED, strokeWidth=1)
            self._add([spot], "point", fill="white", stroke="#222", strokeWidth=1.5, size=45, opacity=1)

    def contexts(self) -> None:
        if len(contexts := self._picture.contexts) > 1:
            y = self._next_line()
            rules = [{"x": span.first - 0.5, "y": 0, "y2": y + self._line / 2} for span in contexts[1:]]
            self._add(rules, "rule", "y2", color=MUTED, opacity=0.3)
            self._name_spans(contexts, y)

    def _add(self, points: Points, mark: str, *channels: str, **style: Any) -> None:
        if points:
            marks = getattr(chart_of(points), f"mark_{mark}")(**style)
            self._marks.append((marks, {name: _FIELDS[name] for name in channels}))

    def _next_line(self, height: float = 1) -> float:
        self._lines += height
        return self._peak + (self._lines - height / 2 + 0.2) * self._line

    def _headline(self, start: float, end: float, text: str, colour: str) -> float:
        """On a line of its own, beside what it names, and moved over as far as a narrow chart needs."""
        late, y = start + end > self._calls + 1, self._next_line()
        room = (end - 0.5 if late else self._calls + 0.5 - start) / self._calls
        shift = f"{'' if late else '-'}clamp({len(text) * 6.6} - width * {room}, 0, width * {1 - room})"
        style = {
            "align": "right" if late else "left",
            "dx": alt.ExprRef(shift),
            "limit": alt.ExprRef("width"),
        }
        point = {"x": end if late else start, "y": y, "label": text}
        self._add([point], "text", "text", "tooltip", color=colour, fontSize=13, fontWeight=600, **style)
        return y

    def _name_spans(self, spans: Sequence[CallRange], y: float) -> None:
        points = [
            {"x": span.first - 0.5, "y": y, "label": shortened(span.label, 24), "room": self._room(span)}
            for span in spans
            if self._room(span) >= 1 / 12
        ]
        self._add(points, "text", "text", color=MUTED, align="left", dx=5, fontSize=12, limit=_FITTED)

    def _blocks(self, colours: ToolColours) -> Iterator[dict[str, Any]]:
        paler: dict[Band, bool] = {}
        below = Band("unlogged")
        for block in self._picture.blocks:
            band, size = block.band, block.top - block.bottom
            point: dict[str, Any] = {"x": block.first - 0.5, "x2": block.last + 0.5}
            point |= {"y": block.bottom / self._unit, "y2": block.top / self._unit}
            point["size"] = self._area(size) if self._picture.in_dollars else number(size)
            if band.part != "results":
                name, colour = part_name(band.part), PART_COLOURS[band.part]
                yield {**point, "Band": name, "colour": colour, "shade": 1, "Held by": "–", "area": "–"}
                continue
            if band not in paler:
                # Neighbours from one tool are told apart by their shade.
                paler[band], below = band.tool == below.tool and not paler.get(below, True), band
            name = f"{band.tool or 'Other tools'} {band.operation}".strip()
            yield {
                **point,
                "Band": name if band.sends else f"{name} ({band.results:,} merged)",
                "colour": colours(band.tool),
                "shade": 0.78 if paler[band] else 1,
                "Held by": f"{band.sends:,} model calls" if band.sends else "–",
                "area": self._area(band.area),
            }

    def _band_labels(self) -> Iterator[dict[str, Any]]:
        """A band is labelled only if it is its tool's costliest, so that a label never points at a lesser one."""
        costliest: dict[str | None, Band] = {}
        for block in sorted(self._picture.blocks, key=lambda block: -block.band.area):
            band = block.band
            tall = (block.top - block.bottom) / self._unit > self._line * 0.85
            if (
                band.sends
                and costliest.setdefault(band.tool, band) is band
                and tall
                and self._room(block) > 0.3
            ):
                size = (
                    self._area(band.area)
                    if self._picture.in_dollars
                    else _tokens(band, block.top - block.bottom)
                )
                label = f"{_name(band)}: {size}, sent {band.sends:,}×"
                yield {**self._start(block), "label": label, "room": self._room(block)}

    def _part_labels(self) -> Iterator[dict[str, Any]]:
        """A part's name goes where it is thickest, if a level line of text fits within it there."""
        by_part: dict[str, list[Block]] = defaultdict(list)
        for block in self._picture.blocks:
            if block.band.part != "results":
                by_part[block.band.part].append(block)
        width = max(1, round(self._calls * _PART_LABEL_ROOM))
        for part, blocks in by_part.items():
            spots = []
            for end in blocks:
                under = [one for one in blocks if one.last > end.last - width and one.first <= end.last]
                if sum(one.last - one.first + 1 for one in under) >= width:
                    bottom, top = max(one.bottom for one in under), min(one.top for one in under)
                    spots.append((top - bottom, end.last, (top + bottom) / 2))
            height, last, middle = max(spots, default=(0, 0, 0))
            if height / self._unit > self._line * 0.85:
                room = _PART_LABEL_ROOM * 1.2
                yield {"x": last + 0.5, "y": middle / self._unit, "label": part_name(part), "room": room}

    def _area(self, area: float) -> str:
        return dollars(area / NANO_PER_DOLLAR) if self._picture.in_dollars else f"{number(area)} tokens"

    def _room(self, span: Block | CallRange) -> float:
        return (span.last - span.first + 1) / self._calls

    def _start(self, block: Block) -> dict[str, Any]:
        return {"x": block.first - 0.5, "y": (block.bottom + block.top) / 2 / self._unit}

    def _top_of(self, call: int) -> float:
        return (
            max((block.top for block in self._picture.blocks if block.first <= call <= block.last), default=0)
            / self._unit
        )


def _name(band: Band) -> str:
    operation = "" if band.operation.startswith("(") else band.operation
    return shortened(f"{band.tool} ({operation})" if operation else band.tool or "", _LABEL_CHARS)


def _tokens(band: Band, billed: int) -> str:
    """The result's own count, which its row shows, and the provider's where that differs."""
    own = billed if band.tokens is None else band.tokens
    return f"{own:,} tokens" + (f" ({billed:,} as billed)" if abs(billed - own) > 1 else "")
