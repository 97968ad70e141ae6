"""Colours that hold up on a light and on a dark page."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

# Red is kept for loops and faults, and grey for whatever is not a tool.
_TOOLS = (
    *("#4c78e6", "#f08c2e", "#1fa793", "#a466dd", "#cc9f0e", "#e065a6", "#38aee0", "#6fae3f"),
    *("#9c6238", "#276b7d", "#9c3f7c", "#66701f"),
)
TOOL_COLOURS = len(_TOOLS)
ACCENT = "#4c78e6"
ALL_TOOLS = "#687a9c"
ALARM = "#e5484d"
CAUTION = "#d98a0b"
MISS = "#8a4fe0"
GOOD = "#17a05e"
MUTED = "#808896"
OTHER_TOOLS = "#8f9bc4"
# The parts of the input that are not results, with their names.
PARTS = {
    "opening": ("Opening prompt", "#7c8696a6"),
    "definitions": ("Tool definitions", "#6b7588f2"),
    "turns": ("Turns", "#8c96a866"),
    "unexplained": ("Unexplained", "#b8a07052"),
}


class ToolColours:
    """Given the whole store's tools, so that no filter or page changes a tool's colour."""

    def __init__(self, ranked: Sequence[str]) -> None:
        self._colours = dict(zip(ranked, cycle(_TOOLS)))

    def __call__(self, tool: str | None) -> str:
        return OTHER_TOOLS if tool is None else self._colours.get(tool, OTHER_TOOLS)

    def among(self, tools: Sequence[str]) -> ToolColours:
        """For one picture, in which no two tools may look alike. Each keeps its own colour where it can."""
        owners: dict[str, str] = {}
        for tool in (shown := tools[:TOOL_COLOURS]):
            owners.setdefault(self(tool), tool)
        owners.pop(OTHER_TOOLS, None)
        free = (colour for colour in _TOOLS if colour not in owners)
        distinct = ToolColours(())
        distinct._colours = {tool: self(tool) if tool in owners.values() else next(free) for tool in shown}
        return distinct
