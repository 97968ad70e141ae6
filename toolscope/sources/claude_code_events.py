"""Claude Code's telemetry events, which arrive as OTLP logs.

Only the attributes named here and in the `labels` setting are read, so e-mail addresses,
account ids and prompts go no further.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from toolscope.measure import Measurer, digest, identity_hash
from toolscope.measure.json_text import parse_json
from toolscope.measure.usage import as_count
from toolscope.records import ModelCall, Record, Size, ToolCall
from toolscope.sources.spans.common import kept_labels
from toolscope.sources.spans.dialects.claude_code import context_of, usage_of
from toolscope.times import nanoseconds

ORIGIN = "claude_code_events"
# An event gives a result's bytes alone. Where usage allows, the growth of the input replaces this estimate.
_BYTES_PER_TOKEN = 3.5


class LogEvent(Struct, frozen=True):
    name: str
    at: int  # nanoseconds since the epoch; 0 when the log record has no time
    attributes: Mapping[str, Any]
    resource: Mapping[str, Any]

    def text(self, key: str) -> str:
        value = self.attributes.get(key, self.resource.get(key))
        return str(value) if isinstance(value, (str, int)) else ""

    def count(self, key: str) -> int | None:
        return as_count(self.attributes.get(key))

    def record_fields(self, conversation: str, duration: str, measurer: Measurer) -> dict[str, Any]:
        """What each record of a conversation has. `duration` names the attribute with its milliseconds."""
        if not conversation:
            raise ValueError("an event has no session.id or conversation.id")
        ended_at = self.at or nanoseconds(self.text("event.timestamp")) or 0
        if not 0 < ended_at < 2**63:
            raise ValueError("an event has no usable time")
        return {
            "task_id": conversation,
            "named_by": "conversation",
            "trace_id": trace_id_of(conversation),
            "started_at": max(1, ended_at - (self.count(duration) or 0) * 10**6),
            "ended_at": ended_at,
            "labels": kept_labels(self.attributes, self.resource, measurer.settings.labels),
        }


def trace_id_of(conversation: str) -> str:
    return f"{identity_hash(conversation):032x}"


def read_event(event: LogEvent, measurer: Measurer, variant: str | None = None) -> Record | None:
    """None for an event of another kind. Raises `ValueError` for one that cannot be placed."""
    name = (event.text("event.name") or event.name).removeprefix("claude_code.")
    ours = "claude" in f"{event.name} {event.text('service.name')}" or "session.id" in event.attributes
    if not ours or name not in ("tool_result", "api_request"):
        return None
    common = event.record_fields(event.text("session.id") or event.text("prompt.id"), "duration_ms", measurer)
    # A relay may give every request one id, so a request is known by its time.
    own_id = event.text("tool_use_id") if name == "tool_result" else ""
    common.update(
        id=own_id
        or f"{name} {common['ended_at']} {event.text('event.sequence') or event.text('request_id')}",
        variant=event.text("service.version") if variant is None else variant,
        service=event.text("service.name"),
        origin=ORIGIN,
        context=context_of(event.attributes),
    )
    if name == "tool_result":
        return _tool_call(event, measurer, common)
    is_summary = event.text("query_source") == "compact"
    return ModelCall(**common, **usage_of(event.attributes), provider="anthropic", writes_summary=is_summary)


def _tool_call(event: LogEvent, measurer: Measurer, common: dict[str, Any]) -> ToolCall:
    size, arguments = event.count("tool_result_size_bytes"), event.text("tool_input")
    failed = event.text("success").lower() == "false"
    # Long values are clipped, so arguments are the same only if their whole size is the same too.
    clipped = (whole := event.count("tool_input_size_bytes") or 0) > len(arguments.encode("utf-8", "replace"))
    tool = _tool_name(event)
    passed = measurer.arguments(arguments, tool) if arguments else None
    if passed and clipped:
        passed = replace(passed, digest=digest(f"{passed.digest} {whole}"), stable_digest=0, tokens=None)
    return ToolCall(
        **common,
        tool=tool,
        call_id=event.text("tool_use_id"),
        arguments=passed,
        result=None
        if size is None
        else Size(bytes=size, tokens=round(size / _BYTES_PER_TOKEN), basis="estimated", empty=not size),
        error=(event.text("error_type") or "tool_error") if failed else "",
    )


def _tool_name(event: LogEvent) -> str:
    name, details = event.text("tool_name") or "unknown", parse_json(event.text("tool_parameters"))
    if name == "mcp_tool" and isinstance(details, dict) and details.get("mcp_tool_name"):
        return f"mcp__{details.get('mcp_server_name', '')}__{details['mcp_tool_name']}"
    return name
