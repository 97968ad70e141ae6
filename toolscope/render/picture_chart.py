"""Draws the picture of a task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from toolscope.analysis.cost.charges import NANO
from toolscope.figures import UNKNOWN, dollars, number, shortened
from toolscope.render.breakdown_wording import part_name
from toolscope.render.chart import DOLLARS, SHORT, Chart, Spec, across, between, up
from toolscope.render.colours import ALARM, CAUTION, MISS, MUTED, PART_COLOURS, ToolColours
from toolscope.report.picture import CallRange, Picture
from toolscope.report.picture_bands import Band, Block

_LABEL_CHARS = 40
_ON_PALE = "#2b303b"
# The share of the chart's width that a part's name may take.
_PART_LABEL_ROOM = 1 / 8
_LINE_PIXELS = 19
_AXIS_PIXELS = 55
# A point's `room` is the share of the chart's width that its text may take.
_FITTED = {"expr": "max(1, width * datum.room - 20)"}
_IF_WIDE = {"expr": "width < 700 ? 0 : 1"}


def task_picture(picture: Picture, colours: ToolColours, height: int) -> Chart:
    drawing = _Drawing(picture, colours.among(picture.tools), height)
    drawing.bands()
    drawing.cuts()
    drawing.compactions()
    drawing.misses()
    drawing.stretches(picture.loops, ALARM)
    drawing.stretches(picture.stalls, CAUTION)
    drawing.costliest()
    drawing.contexts()
    return drawing.finished()


class _Drawing:
    """The columns, and above them a line of its own for each kind of label, so that no two overlap."""

    def __init__(self, picture: Picture, colours: ToolColours, height: int) -> None:
        self._picture, self._colours, self._calls = picture, colours, picture.model_calls
        self._unit = NANO if picture.in_dollars else 1
        self._peak = max((block.top for block in picture.blocks), default=1) / self._unit
        self._line = self._peak * _LINE_PIXELS / (height - _AXIS_PIXELS)
        self._lines = 0.0
        title = "Model call" if len(picture.contexts) == 1 else "Model call, one context after another"
        ticks = {"format": ",d", "tickMinStep": 1, "tickCount": min(self._calls, 12), "labelOverlap": True}
        self._chart = Chart(across(title, between(0.5, self._calls + 0.5), **ticks), {}, height)

    def finished(self) -> Chart:
        """Only now is it known how much room the labels take."""
        title, labels = ("Input cost", DOLLARS) if self._picture.in_dollars else ("Input tokens", SHORT)
        scale = between(0, self._peak + (self._lines + 0.3) * self._line)
        hidden = {"expr": f"datum.value > {self._peak} ? 0 : 1"}  # grid lines would run through the labels
        self._chart.y = up(title, labels, scale, tickCount=5, gridOpacity=hidden, labelOpacity=hidden)
        self._chart.height += round(self._lines * _LINE_PIXELS)
        return self._chart

    def bands(self) -> None:
        # Neighbours overlap a little, or the page would show between them as thin lines.
        self._chart.add("rect", list(self._blocks()), aria=False, x2Offset=0.6)
        self._chart.add("text", list(self._band_labels()), color="white", align="left", dx=16, limit=_FITTED)
        parts = list(self._part_labels())
        self._chart.add("text", parts, color=_ON_PALE, align="right", dx=-4, limit=_FITTED, opacity=_IF_WIDE)

    def cuts(self) -> None:
        blocks = reversed(self._picture.blocks)
        firsts = {block.band: block for block in blocks if block.band.truncation != "none"}
        points = [
            {**self._start(block), "Tool": band.tool, "Cut": band.truncation}
            for band, block in firsts.items()
        ]
        size = 70 if self._calls < 80 else 40
        self._chart.add(
            "point", points, shape="diamond", size=size, fill=ALARM, stroke="white", strokeWidth=1
        )

    def compactions(self) -> None:
        if not (places := self._picture.compactions):
            return
        y = self._next_line()
        rules = [{"x": call - 0.5, "y": 0, "y2": y + self._line / 3} for call in places]
        self._chart.add("rule", rules, color=MUTED, strokeDash=[4, 3], strokeWidth=1.5)
        spans = zip(places, [*(call - 1 for call in places[1:]), self._calls], strict=True)
        self._name_spans([CallRange(first, last, "compaction") for first, last in spans], y)

    def misses(self) -> None:
        if not (misses := self._picture.misses):
            return
        y = self._next_line(0.7)
        rules = [{"x": miss.call, "y": self._top_of(miss.call), "y2": y} for miss in misses]
        self._chart.add("rule", rules, color=MISS, opacity=0.6)
        points = [{"x": miss.call, "y": y, "Here": miss.label} for miss in misses]
        self._chart.add("point", points, shape="triangle-down", size=110, fill=MISS, stroke=MISS)
        self._headline(misses[0].call - 0.5, misses[0].call + 0.5, misses[0].label, MISS)

    def stretches(self, stretches: Sequence[CallRange], colour: str) -> None:
        if not stretches:
            return
        y = self._next_line(0.4)
        bars = [
            {"x": span.first - 0.5, "x2": span.last + 0.4, "y": y, "Here": span.label} for span in stretches
        ]
        self._chart.add("rule", bars, color=colour, strokeWidth=4)
        self._headline(stretches[0].first - 0.5, stretches[0].last + 0.4, stretches[0].label, colour)

    def costliest(self) -> None:
        """Its band may be too thin to hold a label, so a line leads to it from above."""
        if (costliest := self._picture.costliest) is None:
            return
        band = costliest.band
        said = f"Costliest: {_name(band)}, {_tokens(band, costliest.tokens)} sent {costliest.sends:,}×"
        said += f" for {self._area(costliest.area)}" if self._picture.in_dollars else ""
        own = (block for block in self._picture.blocks if block.band is band)
        widest = max(own, key=lambda block: block.last - block.first, default=None)
        x = 1.0 if widest is None else widest.last - (widest.last - widest.first) / 8
        y = self._headline(x, x, said, self._colours(band.tool))
        if widest:  # thinning may have left out every call that held it
            spot = {**self._start(widest), "x": x}
            self._chart.add("rule", [{**spot, "y2": y - self._line / 2}], color=MUTED, strokeWidth=1)
            self._chart.add("point", [spot], fill="white", stroke="#222", strokeWidth=1.5, size=45)

    def contexts(self) -> None:
        if len(contexts := self._picture.contexts) > 1:
            y = self._next_line()
            rules = [{"x": span.first - 0.5, "y": 0, "y2": y + self._line / 2} for span in contexts[1:]]
            self._chart.add("rule", rules, color=MUTED, opacity=0.3)
            self._name_spans(contexts, y)

    def _next_line(self, height: float = 1) -> float:
        self._lines += height
        return self._peak + (self._lines - height / 2 + 0.2) * self._line

    def _headline(self, start: float, end: float, text: str, colour: str) -> float:
        """On a line of its own, beside what it names, and moved over as far as a narrow chart needs."""
        late, y = start + end > self._calls + 1, self._next_line()
        room = (end - 0.5 if late else self._calls + 0.5 - start) / self._calls
        shift = f"{'' if late else '-'}clamp({len(text) * 6.6} - width * {room}, 0, width * {1 - room})"
        point = {"x": end if late else start, "y": y, "text": text, "Here": text}
        fitted = {"align": "right" if late else "left", "dx": {"expr": shift}, "limit": {"expr": "width"}}
        self._chart.add("text", [point], color=colour, fontSize=13, **fitted)
        return y

    def _name_spans(self, spans: Sequence[CallRange], y: float) -> None:
        points = [
            {"x": span.first - 0.5, "y": y, "text": shortened(span.label, 24), "room": self._room(span)}
            for span in spans
            if self._room(span) >= 1 / 12
        ]
        self._chart.add("text", points, color=MUTED, align="left", dx=5, fontWeight=400, limit=_FITTED)

    def _blocks(self) -> Iterator[Spec]:
        paler: dict[Band, bool] = {}
        below = Band("unlogged")
        for block in self._picture.blocks:
            band, size = block.band, block.top - block.bottom
            name, colour = part_name(band.part), PART_COLOURS[band.part]
            if band.part == "results":
                name, colour = (
                    f"{band.tool or 'Other tools'} {band.operation}".strip(),
                    self._colours(band.tool),
                )
                name += "" if band.sends else f" ({band.results:,} merged)"
                if band not in paler:
                    # Neighbours from one tool are told apart by their shade.
                    paler[band], below = band.tool == below.tool and not paler.get(below, True), band
            yield {
                "x": block.first - 0.5,
                "x2": block.last + 0.5,
                "y": block.bottom / self._unit,
                "y2": block.top / self._unit,
                "color": colour,
                "opacity": 0.78 if paler.get(band) else 1,
                "Band": name,
                "Here": self._area(size),
                "Held by": f"{band.sends:,} model calls" if band.sends else UNKNOWN,
                "In all": self._area(band.area) if band.part == "results" else UNKNOWN,
            }

    def _band_labels(self) -> Iterator[Spec]:
        """A band is labelled only if it is its tool's costliest, so that a label never points at a lesser one."""
        costliest: dict[str | None, Band] = {}
        for block in sorted(self._picture.blocks, key=lambda block: -block.band.area):
            band = block.band
            if not band.sends or costliest.setdefault(band.tool, band) is not band:
                continue
            if self._holds_text(height := block.top - block.bottom) and self._room(block) > 0.3:
                size = self._area(band.area) if self._picture.in_dollars else _tokens(band, height)
                label = f"{_name(band)}: {size}, sent {band.sends:,}×"
                yield {**self._start(block), "text": label, "room": self._room(block)}

    def _part_labels(self) -> Iterator[Spec]:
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
            if self._holds_text(height):
                room = _PART_LABEL_ROOM * 1.2
                yield {"x": last + 0.5, "y": middle / self._unit, "text": part_name(part), "room": room}

    def _holds_text(self, height: int) -> bool:
        return height / self._unit > self._line * 0.85

    def _area(self, area: float) -> str:
        return dollars(area / NANO) if self._picture.in_dollars else f"{number(area)} tokens"

    def _room(self, span: Block | CallRange) -> float:
        return (span.last - span.first + 1) / self._calls

    def _start(self, block: Block) -> Spec:
        return {"x": block.first - 0.5, "y": (block.bottom + block.top) / 2 / self._unit}

    def _top_of(self, call: int) -> float:
        tops = (block.top for block in self._picture.blocks if block.first <= call <= block.last)
        return max(tops, default=0) / self._unit


def _name(band: Band) -> str:
    operation = "" if band.operation.startswith("(") else band.operation
    return shortened(f"{band.tool} ({operation})" if operation else band.tool or "", _LABEL_CHARS)


def _tokens(band: Band, billed: int) -> str:
    """The result's own count, which its row shows, and the provider's where that differs."""
    own = billed if band.tokens is None else band.tokens
    return f"{own:,} tokens" + (f" ({billed:,} as billed)" if abs(billed - own) > 1 else "")
