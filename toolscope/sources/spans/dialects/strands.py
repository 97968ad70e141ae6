"""Strands Agents: the GenAI conventions, with content in span events and in Bedrock's blocks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import snapshot
from toolscope.sources.messages import MessageText, Part, ToolRequest, ToolResult
from toolscope.sources.spans.dialects import genai
from toolscope.sources.spans.reading import ModelSpan, Reading, ToolSpan, cut_at, members, name, parsed
from toolscope.sources.spans.span import Span

MARKS = ("gen_ai.event.start_time",)

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def read(span: Span) -> Reading | None:
    reading = genai.read(span)
    if isinstance(reading, ToolSpan):
        blocks = span.get("gen_ai.tool.call.result") or span.event("gen_ai.choice").get("message")
        return reading._replace(
            arguments=reading.arguments or span.event("gen_ai.tool.message").get("content"),
            result=_result(parsed(blocks)),
            failed=span.get("gen_ai.tool.status") == "error",
        )
    return _model(span) if isinstance(reading, ModelSpan) else reading


def _model(span: Span) -> ModelSpan:
    call = genai.model(span, _conventional_parts)._replace(provider="")  # it names itself as the provider
    if call.request is not None:
        return call
    reply = parsed(span.event("gen_ai.choice").get("message"))
    call = call._replace(reply=call.reply or list(_parts(reply, "assistant")))
    request: list[Part] = []
    for event in span.events:
        if role := _ROLES.get(event.name):
            text = event.attributes.get("content")
            if (blocks := parsed(text)) is None and role != "system":
                return call._replace(attribute_limit=cut_at(text, blocks))
            request += _parts(blocks, role)
    return call._replace(request=request if request and not span.dropped_events else None)


def _conventional_parts(messages: Any) -> Iterator[Part]:
    return genai.parts_in(messages, _result)


def _parts(blocks: Any, role: str) -> Iterator[Part]:
    for block in members(blocks):
        if use := block.get("toolUse"):
            yield ToolRequest(name(use, "toolUseId"), name(use, "name"), lookup(use, "input"))
        elif result := block.get("toolResult"):
            content = _result(lookup(result, "content"))
            yield ToolResult(name(result, "toolUseId"), content, lookup(result, "status") == "error")
        elif "text" in block:
            yield MessageText(role, name(block, "text"))


def _result(blocks: Any) -> Any:
    """Bedrock's blocks in the form that the measurer knows. Anything but a list was cut or hidden."""
    if not isinstance(blocks, list):
        return None
    return [_typed(block) for block in members(blocks)] or ""


def _typed(block: Any) -> Any:
    content = snapshot(lookup(block, "text", "json")) if "text" in block or "json" in block else None
    return block if content is None else {"type": "text", "text": content.text()}
