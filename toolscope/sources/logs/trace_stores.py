"""What the readers of trace stores share: they make spans, and the span dialects read those."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from toolscope.lookup import lookup
from toolscope.measure import snapshot
from toolscope.records import ModelCall, Record
from toolscope.sources.files import UnreadableFile
from toolscope.sources.log_values import stated_usd
from toolscope.sources.messages import MessageText, ToolRequest, parts_of
from toolscope.sources.own_spans import SCOPE
from toolscope.sources.source import Source
from toolscope.sources.spans import Span, SpanReader
from toolscope.sources.spans.langchain import unwrapped
from toolscope.sources.spans.reading import ToolSpan, members
from toolscope.times import nanoseconds

KIND = "openinference.span.kind"
STATED_USD = "llm.cost.total"

_SDK_ATTRIBUTE_LIMIT = 128
_LANGCHAIN_ROLES = {
    "ai": "assistant",
    "human": "user",
    "tool": "tool",
    "system": "system",
    "function": "tool",
}
_OPENINFERENCE = "openinference.instrumentation."
# The first that fits wins.
_BY_ATTRIBUTE = {
    "toolscope.record": SCOPE,
    "gcp.vertex.agent.": "gcp.vertex.agent",
    "anthropic.": "com.anthropic.sdk",
    "augments.": "augments-adk",
    "traceloop.association.properties.langgraph_": "opentelemetry.instrumentation.langchain",
    "fastmcp.": "fastmcp",
    "logfire.json_schema": "pydantic-ai",
}
_PREFIXES = tuple(_BY_ATTRIBUTE)
_BY_NAME = {
    re.compile(pattern): scope
    for pattern, scope in {
        r"MCP send ": "mcp client",
        r"tools/call\b": "mcp",
        r"(Async)?GenerateContent(Stream)?$": _OPENINFERENCE + "google_genai",
        r"generate_content (models/)?gemini": "opentelemetry.instrumentation.google_genai",
        r"bedrock\.": _OPENINFERENCE + "bedrock",
        r"Agent workflow$": _OPENINFERENCE + "openai_agents",
        r"\w*Model\.(generate\w*|__call__)$": _OPENINFERENCE + "smolagents",
        r"\w+\.(_prepare\w+|a?(stream_)?(chat|complete)|a?call|__call__)$": _OPENINFERENCE + "llama_index",
    }.items()
}
_LANGCHAIN_METADATA = ("langgraph_", "ls_integration", "ls_provider")


def records_of(spans: Iterable[Span], source: Source, *, sifted: bool = False) -> Iterator[Record]:
    """Spans come in the order that they ended. `sifted` says that all are an agent's, and then any order will do."""
    reader = SpanReader(source.measurer, source.variant)
    seen = used = 0
    for span in spans:
        seen += 1
        with source.part(f"span {span.id}"):
            for record in reader.read(span, is_parent=sifted):
                used += 1
                cost = isinstance(record, ModelCall) and stated_usd(span.get(STATED_USD))
                yield replace(record, stated_usd=cost) if cost else record
    if source.skipped and not seen:
        raise UnreadableFile(source.skipped.pop())
    if seen and not used:
        source.skipped.append(f"none of its {seen:,} spans is from a model, a tool or an agent")


def start_time(stated: Any) -> int:
    if (started_at := nanoseconds(stated)) is None:
        raise ValueError("its place in the order is unknown")
    return started_at


def by_end(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.ended_at, -span.started_at))


def likely_dropped(attributes: Mapping[str, Any]) -> int:
    """1 if the SDK seems to have dropped attributes, for a store that does not keep their count.

    OpenInference sets the input first, so that is the first to go.
    """
    return int(len(attributes) >= _SDK_ATTRIBUTE_LIMIT and "input.value" not in attributes)


def rows_in(value: Any, *envelopes: str) -> list[Any]:
    """The rows of an array, of an API's page, or of a data frame that was saved by column. Or the one row."""
    rows = lookup(value, *envelopes) if isinstance(value, dict) else value
    if isinstance(rows, list):
        return rows
    if (
        isinstance(value, dict)
        and len(value) > 3
        and all(isinstance(column, dict) for column in value.values())
    ):
        indexes = next(iter(value.values()))
        return [{name: column.get(index) for name, column in value.items()} for index in indexes]
    return [value]


def model_attributes(
    request: Any, response: Any, *, model: Any, provider: Any, tools: Any, usage: Any
) -> dict[str, Any]:
    """A model call in OpenInference's attributes, from a client's or from LangChain's request and response."""
    generations = lookup(response, "generations") or [None]
    generation = (generations[0] or [None])[0] if isinstance(generations[0], list) else generations[0]
    reply = _message(lookup(generation, "message") or response)
    counted = reply if lookup(reply, "usage", "usage_metadata", "usageMetadata") else None
    usage = usage or lookup(response, "llm_output.token_usage", "llm_output.usage")
    attributes = {
        KIND: "LLM",
        "llm.model_name": lookup(reply, "response_metadata.model_name", "model") or model,
        "llm.provider": provider,
        "llm.invocation_parameters": {
            "tools": tools or lookup(request, "tools"),
            **{name: lookup(request, name) for name in ("model", "previous_response_id", "stream")},
        },
        "input.value": {"messages": _messages(request)},
        "output.value": counted or {"usage": usage or {}},
    }
    choices = members(lookup(reply, "choices", "candidates"))[:1]
    items = (
        [lookup(choice, "message", "content") for choice in choices]
        or members(lookup(reply, "output"))
        or [reply]
    )
    parts = (part for item in items for part in parts_of(item))
    # LangChain lists a call of Claude's both among the blocks and apart from them.
    unique = {getattr(part, "call_id", "") or position: part for position, part in enumerate(parts)}
    for number, part in enumerate(unique.values()):
        message = f"llm.output_messages.{number}.message."
        attributes[message + "role"] = "assistant"
        if isinstance(part, MessageText):
            attributes[message + "content"] = part.text
        elif isinstance(part, ToolRequest):
            stated = {"id": part.call_id, "function.name": part.tool, "function.arguments": part.arguments}
            attributes |= {f"{message}tool_calls.0.tool_call.{name}": value for name, value in stated.items()}
    return attributes


def tool_attributes(tool: str, call_id: Any, arguments: Any, result: Any) -> dict[str, Any]:
    """A tool call in OpenInference's attributes. A result of None is unknown."""
    call = ToolSpan(tool, str(call_id or ""), arguments, result)
    call = unwrapped(call, result) or call
    content = None if call.result is None else snapshot(call.result)
    return {
        KIND: "TOOL",
        "tool.name": tool,
        "tool.id": call.call_id,
        "input.value": arguments,
        "output.value": content and content._replace(error=content.error or call.failed),
    }


def _messages(request: Any) -> list[Any]:
    listed = lookup(request, "messages", "input", "contents") if isinstance(request, dict) else request
    if not isinstance(listed, list):
        return []
    return [
        _message(message) for message in (listed[0] if listed and isinstance(listed[0], list) else listed)
    ]


def _message(message: Any) -> Any:
    """A LangChain message, in any of the forms that it is saved in, with a role. Anything else as it is."""
    if not isinstance(message, dict) or "role" in message:
        return message
    fields = lookup(message, "kwargs", "data") if "content" not in message else None
    fields = fields if isinstance(fields, dict) else message
    kind = message["id"][-1] if "lc" in message else message.get("type")
    role = _LANGCHAIN_ROLES.get(str(kind).lower().removesuffix("chunk").removesuffix("message"))
    return {**fields, "role": role} if role else message


def likely_scope(name: str, attributes: Mapping[str, Any], otherwise: str) -> str:
    """Which instrumentation made a span, for a store that does not keep that. Dialects and merging need it."""
    telling = [key for key in attributes if key.startswith(_PREFIXES)]
    for prefix, scope in _BY_ATTRIBUTE.items():
        if any(key.startswith(prefix) for key in telling):
            return scope
    metadata = str(attributes.get("metadata"))
    is_tool = attributes.get(KIND) == "TOOL"
    if any(word in metadata for word in _LANGCHAIN_METADATA) or (
        is_tool and '"tool_call_id"' in str(attributes.get("output.value"))
    ):
        return _OPENINFERENCE + "langchain"
    if is_tool and '"sanitize_inputs_outputs"' in str(attributes.get("input.value")):
        return _OPENINFERENCE + "smolagents"
    return next((scope for pattern, scope in _BY_NAME.items() if pattern.match(name)), otherwise)
