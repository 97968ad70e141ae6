"""What a policy leaves out of the opening prompt."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from toolscope.analysis.tokens.split import Stretch
from toolscope.replay.policy import Policy
from toolscope.replay.timeline import Setup

# In `without`, a skill is named as it is typed.
SKILL_PREFIX = "/"


class LeftOut(NamedTuple):
    """Tokens of one request. Tools' definitions open it; listings and instructions follow the system prompt."""

    definitions: float = 0
    later: float = 0

    def place(self, place: float, system_end: float) -> float:
        """Where a place in the request lies once they are gone."""
        return place - min(place, self.definitions) - min(max(0, place - system_end), self.later)


class ShorterOpening:
    def __init__(self, setup: Setup, policy: Policy) -> None:
        sizes = ((stretch, _left_out_of(stretch, setup, policy)) for stretch in setup.opening_stretches)
        self._shortened = [(stretch, tokens) for stretch, tokens in sizes if tokens]
        self.shared_with_main = _shared_with_main(setup, policy)

    def left_out(self, turn: int) -> LeftOut:
        definitions = later = 0.0
        for stretch, tokens in self._shortened:
            if stretch.start <= turn < stretch.end:
                definitions += tokens if stretch.part == "definitions" else 0
                later += 0 if stretch.part == "definitions" else tokens
        return LeftOut(definitions, later)


def group_of(tool: str) -> str:
    """`mcp__SERVER` for one of that server's tools, the namespace of a tool that has one, and otherwise empty."""
    parts = tool.split("__")
    return "__".join(parts[: 2 if parts[0] == "mcp" else 1]) if len(parts) > 1 else ""


def _shared_with_main(setup: Setup, policy: Policy) -> float:
    """A sub-agent that is left with the very tools of the main conversation finds their definitions in its cache."""

    def left(tools: Iterable[str]) -> list[str]:
        return [tool for tool in tools if tool not in policy.without and group_of(tool) not in policy.without]

    own = tuple(tool for tool, _ in setup.context.model_calls[0].definitions)
    if setup.is_main or own == setup.main_tools or left(own) != left(setup.main_tools):
        return 0
    return sum(one.tokens for one in setup.opening_stretches if one.part == "definitions" and one.start == 0)


def _left_out_of(stretch: Stretch, setup: Setup, policy: Policy) -> float:
    names = policy.without
    if stretch.part == "instructions":
        return 0 if policy.instructions is None else max(0, stretch.tokens - policy.instructions)
    if stretch.name in names or (stretch.part == "definitions" and group_of(stretch.name) in names):
        return stretch.tokens
    if (stretch.part, stretch.name) == ("listings", "skills") and setup.skills:
        unlisted = sum(tokens for skill, tokens in setup.skills.items() if SKILL_PREFIX + skill in names)
        return (
            min(stretch.tokens * unlisted / sum(setup.skills.values()), unlisted * setup.scale)
            if unlisted
            else 0
        )
    return 0
