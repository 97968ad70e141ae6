"""What a policy leaves out of the opening prompt."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from toolscope.records import ModelCall
from toolscope.replay.policy import Policy

# In `without`, a skill is named as it is typed.
SKILL_PREFIX = "/"


class LeftOut(NamedTuple):
    """Tokens of one request. Tools' definitions open it; listings and instructions follow the system prompt."""

    definitions: float = 0
    later: float = 0

    def place(self, place: float, system_end: float) -> float:
        """Where a place in the request lies once they are gone."""
        return place - min(place, self.definitions) - min(max(0, place - system_end), self.later)


def left_out(call: ModelCall, skills: Mapping[str, int], scale: float, policy: Policy) -> LeftOut:
    """`skills` has the size of each one's line in the context's listing."""
    names = policy.without
    definitions = sum(
        tokens for tool, tokens in call.definitions if tool in names or server_of(tool) in names
    )
    later = 0
    for piece in call.pieces:
        if piece.part == "instructions" and policy.instructions is not None:
            later += max(0, piece.tokens - policy.instructions)
        elif piece.part == "listings" and piece.name == "skills":
            unlisted = (name.removeprefix(SKILL_PREFIX) for name in names if name.startswith(SKILL_PREFIX))
            later += min(piece.tokens, sum(skills.get(name, 0) for name in unlisted))
        elif piece.part == "listings" and piece.name in names:
            later += piece.tokens
    return LeftOut(definitions * scale, later * scale)


def server_of(tool: str) -> str:
    """`mcp__SERVER` for one of that server's tools, and otherwise empty."""
    parts = tool.split("__")
    return "__".join(parts[:2]) if len(parts) > 2 and parts[0] == "mcp" else ""
