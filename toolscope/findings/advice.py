"""Advice in the terms of its reader: the tool's owner, or the user of a harness, an MCP server or a framework."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolscope.findings.harnesses import HARNESSES

LOOP_FIXES = {
    "silent_truncation": "The result is cut without saying so, and the agent asks again for the rest. Let the tool "
    "filter or page; at the least, say that it was cut and how to narrow the request, as guard.trim does. "
    "Cutting more would make it worse.",
    "truncation": "The result says that it was cut, but the agent cannot get at the rest. Give the tool a filter, "
    "an offset or a count. guard.page and guard.spill both let the agent ask for the rest.",
    "empty_result": "The result is empty, and the agent asks again. Say in words that nothing matched and what to "
    "try instead; guard.break_loops tells the agent when it repeats itself.",
    "error": "The same call keeps failing. Make the error say whether a retry can help and what to change; "
    "guard.break_loops ends the retries.",
    "polling": "The agent has polled past its allowance. Let the tool wait for the change, with a deadline; "
    "guard.break_loops ends the polling.",
    "unchanged_result": "The agent asks again for what it already has. Check that the result holds what its task "
    "needs, or says that it does not; guard.break_loops tells the agent when it repeats itself.",
}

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

_MASKING = {
    "langchain": "Add `ContextEditingMiddleware(edits=[ClearToolUsesEdit(keep={keep})])` to the agent, or do the "
    "same in middleware of your own.",
    "pydantic-ai": "Add a `ProcessHistory` capability that replaces all but the newest {keep} tool results with a "
    "placeholder.",
    "openai-agents": "Give `RunConfig` a `call_model_input_filter` that replaces all but the newest {keep} tool "
    "results with a placeholder.",
    "anthropic": "Send `context_management` with a `clear_tool_uses_20250919` edit that keeps {keep} tool uses, "
    "and set its `clear_at_least`.",
    "vercel-ai": "In `prepareStep`, replace all but the newest {keep} tool results with a placeholder.",
    "mini-swe-agent": "mini-swe-agent has no setting for this. Override `DefaultAgent.query` to replace all but the "
    "newest {keep} observations in `self.messages` with a placeholder.",
    "": "Before a model call, replace all but the newest {keep} tool results with a placeholder.",
}
_COMPACTING = {
    "langchain": 'Add `SummarizationMiddleware(model, trigger=("tokens", {at}))` to the agent.',
    "pydantic-ai": "Add the `CompactionThreshold` capability, set to {at:,} tokens.",
    "openai-agents": 'Set `ModelSettings(context_management=[{{"type": "compaction", "compact_threshold": {at}}}])`.',
    "google-adk": "Give the app an `EventsCompactionConfig` with `token_threshold={at}`.",
    "strands": "Use `SummarizingConversationManager`, and reduce the context when it passes {at:,} tokens.",
    "anthropic": "Send `context_management` with a `compact_20260112` edit whose trigger is {at:,} input tokens.",
    "": "When the input passes {at:,} tokens, replace the history with a summary of it.",
}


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


def policy_advice(
    stack: str, *, keep: int | None = None, every: int = 1, compact_at: int | None = None
) -> str:
    """How a user of this stack masks old results, compacts the context, or both."""
    said = []
    if keep is not None:
        said.append(_MASKING.get(stack, _MASKING[""]).format(keep=keep))
        if every > 1:
            said.append(
                f"Do it only once in {every} results, and keep the edit, since each edit breaks the cache."
            )
    if compact_at is not None:
        how = HARNESSES[stack].compact if stack in HARNESSES else _COMPACTING.get(stack, _COMPACTING[""])
        said.append(how.format(at=compact_at))
    return " ".join(said)
