"""Claude Code's beta traces: usage, and a rough size for each result."""

from __future__ import annotations

from toolscope.measure.usage import read_usage
from toolscope.sources.spans.reading import Excerpt, ModelSpan, Reading, Step, ToolSpan
from toolscope.sources.spans.span import Span

MARKS = ("span.type", "tool_name", "input_tokens")

_MAIN_SOURCES = ("repl_main_thread", "sdk")


def read(span: Span) -> Reading | None:
    if not span.name.startswith("claude_code."):
        return None
    agent = span.text("agent_id")
    if span.name == "claude_code.tool":
        tokens = span.count("result_tokens")
        result = None if tokens is None else Excerpt(tokens=tokens)
        return ToolSpan(span.text("tool_name"), span.text("tool_use_id"), result=result, agent=agent)
    if span.name != "claude_code.llm_request":
        return Step()
    # Titles, summaries and the like are requests of their own, outside the conversation's context.
    source = span.text("query_source")
    anthropic_usage = {
        "model": span.text("model", "gen_ai.request.model"),
        "id": span.text("request_id", "gen_ai.response.id"),
        "input_tokens": span.get("input_tokens"),
        "output_tokens": span.get("output_tokens"),
        "cache_read_input_tokens": span.get("cache_read_tokens"),
        "cache_creation_input_tokens": span.get("cache_creation_tokens"),
    }
    return ModelSpan(
        read_usage(anthropic_usage),
        provider="anthropic",
        agent=agent or ("" if source.startswith(_MAIN_SOURCES) else source),
    )
