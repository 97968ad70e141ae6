"""Advice in the terms of its reader: the tool's owner, or the user of a harness, an MCP server or a framework."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolscope.alerts.fixes import LOOP_FIXES as LOOP_FIXES
from toolscope.replay.harnesses import HARNESSES

CHARS_PER_TOKEN = 4

# For operations that match, a line that makes their results smaller.
_HABITS = (
    (
        r"sed|cat|nl|head|tail|awk|.* (?:whole|range)",
        "Search first, then read at most 80 lines around the match.",
    ),
    (r"rg|grep|egrep|ag|git grep", "List matching files with -l first, and end searches with | head -40."),
    (r"find|ls|tree|fd|git ls-files", "List one folder at a time, and end listings with | head -40."),
    (r"git (?:diff|show)", "Run git diff and git show with --stat first, then for one file."),
    (r"git log", "Run git log with --oneline -20."),
    (r".* write", "Change a file with small edits, and do not write all of it again."),
    (r"pytest", "Run pytest with -q -x --tb=short."),
)

# A harness's tools that return the report of a sub-agent.
_SUB_AGENT_TOOL = re.compile(r"task(?:_?output)?|agent|wait_agent|subagent", re.IGNORECASE)


def instruction(stack: str, line: str) -> str:
    """Advice to add a line to the harness's instructions file."""
    return f"Add to {HARNESSES[stack].instructions}: `{line}`"


def tool_advice(stack: str, over_mcp: bool, *, owner: str, line: str, proxy: str = "") -> str:
    """`owner` is a change to the tool's code, `line` an instruction to the agent, `proxy` the MCP proxy's flags."""
    if over_mcp and proxy:
        return f"Start its server as `toolscope mcp {proxy} -- COMMAND`. If the server is yours: {owner}"
    if stack in HARNESSES:
        return instruction(stack, line) + (f" If the server is yours: {owner}" if over_mcp else "")
    return owner


def habits(operations: Sequence[str]) -> list[str]:
    """Lines for an instructions file that make the results of these operations smaller."""
    lines = (line for name in operations for pattern, line in _HABITS if re.fullmatch(pattern, name))
    return list(dict.fromkeys(lines))


def size_instruction(tool: str, tokens: int) -> str:
    """A line for an instructions file, for a tool whose operations suggest no better one."""
    if _SUB_AGENT_TOOL.fullmatch(tool):
        return f"Ask sub-agents for reports of under {round(tokens * 0.7, -1):,.0f} words."
    return f"Keep the results of {tool} under about {tokens:,} tokens, by asking for less at a time."


def cap_setting(stack: str, tool: str, tokens: int) -> str:
    """The harness's own way to limit this tool's results. Empty when it has none."""
    chars = tokens * CHARS_PER_TOKEN
    for cap in HARNESSES[stack].caps if stack in HARNESSES else ():
        if re.fullmatch(cap.tools, tool) and tokens >= cap.least_tokens:
            return cap.advice.format(tokens=tokens, chars=chars, half_chars=chars // 2)
    return ""
