"""Codex's telemetry events, which arrive as OTLP logs. Prompts, accounts and e-mail addresses go no further."""

from __future__ import annotations

import re
from typing import Any

from toolscope.measure import Measurer
from toolscope.measure.json_text import parse_json
from toolscope.measure.usage import read_usage
from toolscope.records import ModelCall, Record, TaskEvent, ToolCall
from toolscope.sources.claude_code_events import LogEvent, trace_id_of
from toolscope.sources.logs.codex_tools import failed, inner_request, qualified
from toolscope.sources.messages import ToolRequest

ORIGIN = "codex_events"

_COUNTS = {
    "input_token_count": "input_tokens",
    "cached_token_count": "cached_input_tokens",
    "cache_write_token_count": "cache_write_input_tokens",
    "output_token_count": "output_tokens",
    "reasoning_token_count": "reasoning_output_tokens",
}
_PREVIEW_END = "[... telemetry preview truncated ...]"
_COMMAND_IN_SCRIPT = re.compile(r"""\bcmd["']?\s*:\s*("(?:\\.|[^"\\])*")""")


def read_event(event: LogEvent, measurer: Measurer, variant: str | None = None) -> Record | None:
    """None for an event of another kind. Raises `ValueError` for one that cannot be placed."""
    name = event.text("event.name")
    if name == "codex.agent_communication" and event.text("kind") == "spawn":
        return _sub_agent(event, variant or "")
    if name == "codex.tool_result":
        # A script's own calls have events too, but the model gets only what the script prints.
        return None if event.text("call_id").startswith("exec-") else _tool_call(event, measurer, variant)
    is_usage = name in ("codex.sse_event", "codex.websocket_event") and event.count("input_token_count")
    return _model_call(event, measurer, variant) if is_usage else None


def _sub_agent(event: LogEvent, variant: str) -> TaskEvent:
    """A sub-agent's events name only its own thread. This record takes its trace into the caller's task."""
    thread = event.text("receiver_thread_id")
    return TaskEvent(
        id=thread,
        task_id=event.text("sender_thread_id") or thread,
        trace_id=trace_id_of(thread),
        variant=variant,
        service="codex",
        origin=ORIGIN,
        agent=f"thread-{thread}",
        started_at=event.at,
    )


def _common(event: LogEvent, measurer: Measurer, variant: str | None, duration: str) -> dict[str, Any]:
    thread = event.text("conversation.id")
    own = {"parent_id": thread, "variant": variant or "", "service": "codex", "origin": ORIGIN}
    return event.record_fields(thread, duration, measurer) | own


def _model_call(event: LogEvent, measurer: Measurer, variant: str | None) -> ModelCall:
    common, tier = _common(event, measurer, variant, "ttft_ms"), event.text("service_tier")
    stated = {
        "usage": {name: event.count(key) or 0 for key, name in _COUNTS.items()},
        "model": event.text("model"),
        "service_tier": "priority" if tier == "fast" else tier,
    }
    name = f"{common['ended_at']}/{event.count('input_token_count')}"
    return ModelCall(id=name, **common, **read_usage(stated))


def _tool_call(event: LogEvent, measurer: Measurer, variant: str | None) -> ToolCall:
    common, output = _common(event, measurer, variant, "duration_ms"), event.text("output")
    tool = qualified(event.text("tool_namespace"), event.text("tool_name") or "unknown")
    request = ToolRequest(event.text("call_id"), tool, event.text("arguments"))
    if tool == "exec":
        commands = filter(None, map(parse_json, _COMMAND_IN_SCRIPT.findall(request.arguments)))
        request = inner_request(request, [{"type": "CommandExecution", "command": text} for text in commands])
    # Of a long result the event has only the start. The growth of the input then gives its size.
    whole = "output" in event.attributes and not output.endswith(_PREVIEW_END)
    whole = whole and event.text("output_truncated").lower() != "true"
    return ToolCall(
        id=f"{common['ended_at']}/{request.call_id}",
        **common,
        tool=request.tool,
        call_id=request.call_id,
        arguments=measurer.arguments(request.arguments, request.tool) if request.arguments else None,
        result=measurer.text(output) if whole else None,
        error="tool_error" if event.text("success").lower() == "false" or failed(output, []) else "",
    )
