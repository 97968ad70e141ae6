"""Claude Code's beta traces: usage, and the names of tools. Its events have the same attributes, and sizes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from toolscope.measure.usage import Usage, read_usage
from toolscope.sources.spans.reading import Excerpt, ModelSpan, Reading, Step, ToolSpan
from toolscope.sources.spans.span import Span

MARKS = ("span.type", "tool_name", "input_tokens")

_MAIN_SOURCE = re.compile(r"(repl_main_thread|sdk|main)?($|[:.])")


def read(span: Span) -> Reading | None:
    if not span.name.startswith("claude_code."):
        return None
    if span.name == "claude_code.tool":
        tokens = span.count("result_tokens")  # only some versions have it
        result = None if tokens is None else Excerpt(tokens=tokens)
        context = context_of(span.attributes)
        return ToolSpan(span.text("tool_name"), span.text("tool_use_id"), result=result, context=context)
    if span.name != "claude_code.llm_request":
        return Step()
    return ModelSpan(usage_of(span.attributes), provider="anthropic", context=context_of(span.attributes))


def context_of(attributes: Mapping[str, Any]) -> str:
    """Empty for the conversation itself. Sub-agents, titles and summaries read transcripts of their own."""
    source = str(attributes.get("query_source") or attributes.get("query_source_safe") or "")
    if agent := attributes.get("agent_id"):
        return f"agent-{agent}"
    return "" if _MAIN_SOURCE.match(source) else source.replace(".", ":")


def usage_of(attributes: Mapping[str, Any]) -> Usage:
    """They are Anthropic's counts under shorter names."""
    get = attributes.get
    counts = {
        "input_tokens": get("input_tokens"),
        "output_tokens": get("output_tokens"),
        "cache_read_input_tokens": get("cache_read_tokens"),
        "cache_creation_input_tokens": get("cache_creation_tokens"),
        "cache_creation": {"ephemeral_1h_input_tokens": get("cache_creation_1h_tokens")},
        "speed": get("speed"),
        "service_tier": get("service_tier"),
    }
    model = get("model") or get("gen_ai.request.model")
    return read_usage({"model": model, "id": get("request_id") or get("gen_ai.response.id"), "usage": counts})
