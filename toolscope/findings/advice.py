"""Advice in the terms of its reader: the tool's owner, or the user of a harness or an MCP server."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolscope.findings.evidence import AgentEvidence, ToolEvidence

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


def instruction(evidence: AgentEvidence, line: str) -> str:
    return f"Add to {evidence.sample.harness.instructions}: `{line}`"


def tool_advice(
    tool: ToolEvidence, evidence: AgentEvidence, *, owner: str, line: str, proxy: str = ""
) -> str:
    """`owner` is a change to the tool's code, `line` an instruction to the agent, `proxy` the MCP proxy's flags."""
    if not tool.over_mcp:
        return owner if evidence.owns_tools else instruction(evidence, line)
    if proxy:
        return f"Start its server as `toolscope mcp {proxy} -- COMMAND`. If the server is yours: {owner}"
    return owner if evidence.owns_tools else f"{instruction(evidence, line)} If the server is yours: {owner}"


def already_guarded(tool: ToolEvidence, *guards: str) -> str:
    """Says which of these guards its newest runs have. Empty when they have none."""
    installed = next((guard for guard in guards if guard in tool.guards), None)
    return f"guard.{installed} is on it already." if installed else ""


def habits(operations: Sequence[str]) -> list[str]:
    """Lines for an instructions file that make the results of these operations smaller."""
    lines = (line for name in operations for pattern, line in _HABITS if re.fullmatch(pattern, name))
    return list(dict.fromkeys(lines))


def size_instruction(tool: str, tokens: int) -> str:
    """A line for an instructions file, for a tool whose operations suggest no better one."""
    if _SUB_AGENT_TOOL.fullmatch(tool):
        return f"Ask sub-agents for reports of under {round(tokens * 0.7, -1):,.0f} words."
    return f"Keep the results of {tool} under about {tokens:,} tokens, by asking for less at a time."
