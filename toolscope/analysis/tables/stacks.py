"""Which harness or framework ran a task, so that advice can name a setting that its reader really has."""

from __future__ import annotations

import re
from collections.abc import Iterable

from toolscope.records import Record, ToolCall

# Finished agents, by the name of their records' service.
HARNESS_SERVICES = {
    "claude-code": "claude[-_ ]?code",
    "codex": "codex(?:[-_].*)?",
    "mini-swe-agent": "mini[-_]swe[-_]agent",
    "gemini-cli": "gemini[-_]cli",
    "opencode": "opencode",
    "openhands": "openhands",
    "pi": "pi",
    "openclaw": "openclaw",
    "cline": "cline",
    "roo": "roo(?:[-_]code)?",
}
# Libraries, by the hook or instrumentation that reported the calls. A framework comes before its model's client.
_FRAMEWORKS = {
    "claude-code": "claude_code",
    "langchain": "langchain|langgraph",
    "pydantic-ai": "pydantic[-_]ai",
    "openai-agents": "openai[-_.]agents",
    "strands": "strands",
    "google-adk": r"gcp\.vertex\.agent|google[-_.]adk",
    "vercel-ai": "^ai$",
    "anthropic": "anthropic",
}


def stack_of(records: Iterable[Record]) -> str:
    """Empty for an agent that is written by hand, or on a library that is not listed."""
    sources = {(record.service, record.origin) for record in records}
    for name, pattern in HARNESS_SERVICES.items():
        if any(re.fullmatch(pattern, service, re.IGNORECASE) for service, _ in sources):
            return name
    named = (
        name
        for name, pattern in _FRAMEWORKS.items()
        if any(re.search(pattern, origin) for _, origin in sources)
    )
    return next(named, "")


def is_traced(record: Record) -> bool:
    """A log's record has no trace, and may give its own id in place of one."""
    return record.trace_id not in ("", record.id)


def is_over_mcp(call: ToolCall) -> bool:
    return bool(call.connection) or call.tool.startswith("mcp__")
