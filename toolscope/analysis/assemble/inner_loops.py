"""Model spans that cover a whole loop of requests and tool calls, and have the usage of its last request."""

from __future__ import annotations

from msgspec.structs import replace

from toolscope.records import ModelCall, Record, ToolCall

# With other instrumentors, a tool call under a model span is one that this very request asked for.
_ORIGIN = "google_genai"


def after_their_tools(records: list[Record]) -> list[Record]:
    """Put each such model call after the tool calls inside it, whose results its request held."""
    loops = {
        call.id: call for call in records if isinstance(call, ModelCall) and call.origin.endswith(_ORIGIN)
    }
    last_tool = {
        call.parent_id: call for call in records if isinstance(call, ToolCall) and call.parent_id in loops
    }
    if not last_tool:
        return records
    ordered: list[Record] = []
    for record in records:
        if not (isinstance(record, ModelCall) and record.id in last_tool):
            ordered.append(record)
        if last_tool.get(record.parent_id) is record:
            ordered.append(_last_request(loops[record.parent_id], record))
    return ordered


def _last_request(call: ModelCall, last_tool: Record) -> ModelCall:
    call = replace(call, started_at=max(last_tool.started_at, last_tool.ended_at))
    # A span that does not count its requests shows the messages of the first.
    return call if call.unbilled_requests else replace(call, unbilled_requests=1, held=None)
