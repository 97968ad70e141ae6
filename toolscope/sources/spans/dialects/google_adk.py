"""Google ADK: the GenAI conventions, and its legacy schema, which has Gemini's request and reply whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.sources.messages import MessageText, Part, ToolRequest, ToolResult
from toolscope.sources.spans.dialects import genai
from toolscope.sources.spans.reading import ModelSpan, Reading, Step, ToolSpan, cut_at, members, name, parsed
from toolscope.sources.spans.span import Span

_PREFIX = "gcp.vertex.agent."
MARKS = tuple(_PREFIX + key for key in ("event_id", "invocation_id", "llm_request", "tool_response"))
# What the legacy schema writes when content is off.
_BLANK = "{}"


def read(span: Span) -> Reading | None:
    reading = genai.read(span)
    if isinstance(reading, ToolSpan):
        if reading.tool.startswith("(merged"):
            return Step()  # it repeats the results of parallel calls
        if reading.result is not None or (result := span.get(_PREFIX + "tool_response")) in (None, _BLANK):
            return reading
        return reading._replace(arguments=span.get(_PREFIX + "tool_call_args"), result=result)
    return _model(span) if isinstance(reading, ModelSpan) else reading


def _model(span: Span) -> ModelSpan:
    call = genai.model(span, _conventional_parts)
    if call.provider == _PREFIX[:-1]:
        call = call._replace(provider="")
    text = span.get(_PREFIX + "llm_request")
    if call.request is not None or text in (None, _BLANK):
        return call
    request, reply = parsed(text), parsed(span.get(_PREFIX + "llm_response"))
    groups = members(lookup(request, "config.tools"))
    return call._replace(
        request=list(_parts(lookup(request, "contents"))) or None,
        reply=list(_parts([lookup(reply, "content")])),
        tools=[tool for group in groups for tool in members(group.get("function_declarations"))],
        attribute_limit=cut_at(text, request),
    )


def _conventional_parts(messages: Any) -> Iterator[Part]:
    return genai.parts_in(
        messages, lambda result: result
    )  # it sends JSON with spaces, as the measurer writes it


def _parts(contents: Any) -> Iterator[Part]:
    for content in members(contents):
        for part in members(content.get("parts")):
            if call := part.get("function_call"):
                yield ToolRequest(name(call, "id"), name(call, "name"), lookup(call, "args"))
            elif answer := part.get("function_response"):
                yield ToolResult(name(answer, "id"), lookup(answer, "response"), tool=name(answer, "name"))
            elif "text" in part:
                yield MessageText(
                    "assistant" if content.get("role") == "model" else "user", name(part, "text")
                )
