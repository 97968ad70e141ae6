"""Colours that hold up on a light and on a dark page."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

# Red is kept for loops and faults, and pale tones for whatever is not a tool.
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
# Paler than any tool's colour. The opening is grey and blue, and the conversation has the warmer tones.
PART_COLOURS = {
    "unlogged": "#9aa2b1",
    "system": "#7b8598",
    "definitions": "#a5b4d1",
    "instructions": "#86a9b0",
    "listings": "#bccbd3",
    "summaries": "#a9a27c",
    "results": "#3f55a8",
    "arguments": "#a9c3a0",
    "thinking": "#bba9d9",
    "replies": "#9cc5d9",
    "injected": "#dfa9ad",
    "user": "#e3c583",
    "unexplained": "#cdc1ab",
    "output": "#c99a7a",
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
