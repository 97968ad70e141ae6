"""Draws charts as SVG in a process of its own, because vl-convert aborts the process in which it fails."""

from __future__ import annotations

import json
import subprocess
import sys
from contextlib import suppress
from typing import Any

from markupsafe import Markup

from toolscope.figures import plain
from toolscope.render.chart import Chart
from toolscope.render.colours import MUTED
from toolscope.render.markup import tag

_DRAW_EACH_LINE = """
import json, sys, vl_convert
for line in sys.stdin:
    print(json.dumps(vl_convert.vegalite_to_svg(line, allowed_base_urls=[])), flush=True)
"""
_NOT_DRAWN = "This chart could not be drawn. A limit on memory or address space (ulimit -v) can cause that."
# What Streamlit's theme does for the dashboard's charts.
_TEXT = {
    "labelColor": MUTED,
    "titleColor": MUTED,
    "labelFontSize": 12,
    "titleFontSize": 13,
    "titleFontWeight": 400,
}
_AXIS = {
    "domain": False,
    "ticks": False,
    "labelPadding": 8,
    "titlePadding": 10,
    "gridColor": f"{MUTED}33",
    **_TEXT,
}
_STYLE = {
    "autosize": "fit-x",
    "background": "transparent",
    "config": {"view": {"stroke": None}, "axis": _AXIS},
}


class ChartDrawer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def figure(self, chart: Chart, width: int) -> Markup:
        try:
            svg = self._draw(_printable({**chart.spec(), **_STYLE, "width": width}))
        except (OSError, ValueError):
            self.close()
            return tag("p.muted", _NOT_DRAWN)
        return tag("figure", Markup(svg))  # Vega escapes the text that it draws.

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _draw(self, specification: object) -> str:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}{_DRAW_EACH_LINE}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(specification).encode() + b"\n")
        self._process.stdin.flush()
        return str(json.loads(self._process.stdout.readline()))


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _printable(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_printable(member) for member in value]
    return "\n".join(map(plain, value.split("\n"))) if isinstance(value, str) else value
