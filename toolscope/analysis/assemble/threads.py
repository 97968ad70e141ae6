"""Anthropic's message threads, in which the provider keeps the tool definitions of the first request."""

from __future__ import annotations

from msgspec.structs import replace

from toolscope.records import ModelCall, Record


def with_thread_definitions(records: list[Record]) -> list[Record]:
    """Give each call that continues a thread the definitions that it is billed for, though it does not send them.

    OpenAI's `previous_response_id` carries no tools over, so its calls stay as they are.
    """
    calls = [call for call in records if isinstance(call, ModelCall) and call.response_id.startswith("msg_")]
    if not any(call.previous_response_id for call in calls):
        return records
    completed: dict[str, ModelCall] = {}
    for call in sorted(calls, key=lambda call: call.started_at):
        earlier = completed.get(call.previous_response_id)
        if earlier and not call.definitions:
            request = call.request
            if request and earlier.request:
                request = replace(request, definitions=earlier.request.definitions)
            call = replace(call, definitions=earlier.definitions, request=request)
        completed[call.response_id] = call
    continued = {call.id: call for call in completed.values() if call.previous_response_id}
    return [continued.get(call.id, call) if isinstance(call, ModelCall) else call for call in records]
