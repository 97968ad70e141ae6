"""A chart, as layers of Vega-Lite marks over one pair of axes. Users' text is only ever data, never a field name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from toolscope.render.colours import MUTED

Spec = dict[str, Any]

SHORT = "replace(format(datum.value, '.3~s'), 'G', 'B')"
DOLLARS = "format(datum.value, datum.value % 1 && datum.value * 100 % 1 < 1e-6 ? '$,.2f' : '$,.4~r')"
_LEGEND = {"title": None, "orient": "top", "offset": 8, "symbolType": "square", "symbolOpacity": 1}
_LEGEND_LABELS = {"labelColor": MUTED, "labelFontSize": 12, "labelLimit": 340}
_DEFAULTS: dict[str, Spec] = {
    "text": {"fontSize": 12, "fontWeight": 600},
    "point": {"opacity": 1},
    "circle": {"opacity": 1},
}


def across(title: str, scale: Spec, **axis: Any) -> Spec:
    kind = "temporal" if scale.get("type") == "utc" else "quantitative"
    return {"field": "x", "type": kind, "title": title, "scale": scale, "axis": {"grid": False, **axis}}


def up(title: str, labels: str = SHORT, scale: Spec | None = None, **axis: Any) -> Spec:
    axis = {"labelExpr": labels, "tickCount": 4, **axis}
    return {
        "field": "y",
        "type": "quantitative",
        "title": title,
        "scale": scale or {},
        "axis": axis,
        "stack": None,
    }


def between(low: float, high: float, kind: str = "linear") -> Spec:
    """A scale with just these ends."""
    return {"type": kind, "domain": [low, high], "nice": False, "zero": False}


class Chart:
    def __init__(self, x: Spec, y: Spec, height: int) -> None:
        self.y, self.height = y, height
        self._x = x
        self._series: Spec = {}
        self._layers: list[tuple[Spec, Sequence[Spec]]] = []

    def add(self, mark: str, points: Sequence[Spec], **style: Any) -> None:
        """A point's keys may be `x`, `x2`, `y`, `y2`, `text`, `color` or `series`, and `opacity`.

        Its tooltip shows the keys that begin with a capital.
        """
        if points:
            self._layers.append(({"type": mark, **_DEFAULTS.get(mark, {}), **style}, points))

    def name_series(self, colours: Mapping[str, str], direction: str = "horizontal") -> None:
        """The colour of each `series`, with a legend above the chart if there are several."""
        legend = {**_LEGEND, **_LEGEND_LABELS, "direction": direction} if len(colours) > 1 else None
        scale = {"domain": list(colours), "range": list(colours.values())}
        self._series = {"field": "series", "scale": scale, "legend": legend}

    def spec(self) -> Spec:
        layers = [
            {"mark": mark, "data": {"values": list(points)}, "encoding": self._encoding(points[0])}
            for mark, points in self._layers
        ]
        return {
            "layer": layers,
            "height": self.height,
            "padding": {"left": 0, "right": 0, "top": 4, "bottom": 3},
        }

    def _encoding(self, point: Spec) -> Spec:
        channels = {
            "x": self._x,
            "y": self.y,
            **{name: {"field": name} for name in ("x2", "y2", "text")},
            "color": {"field": "color", "scale": None},
            "opacity": {"field": "opacity", "type": "quantitative", "scale": None},
        }
        encoding: Spec = {name: channel for name, channel in channels.items() if name in point}
        if "series" in point:
            encoding["color"] = self._series
        if tips := [{"field": name} for name in point if name[0].isupper()]:
            encoding["tooltip"] = tips
        return encoding
