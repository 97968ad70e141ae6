"""Langfuse exports: traces with their observations, or rows of observations. A session is a task."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import Content, Measurer
from toolscope.measure.content import encode
from toolscope.measure.json_text import parse_json
from toolscope.measure.usage import Usage, as_count
from toolscope.records import Held, ModelCall, Record, TaskEvent, ToolCall
from toolscope.sources.log_values import stated_usd
from toolscope.sources.logs.trace_stores import start_time
from toolscope.sources.messages import held_in, parts_of
from toolscope.sources.source import Source
from toolscope.times import nanoseconds

NAME = "Langfuse trace exports"

# What the SDK leaves of a value that is too large to send.
_DROPPED = "<truncated due to size exceeding limit>"


def recognises(value: Any) -> bool:
    return any(map(_is_trace_or_observation, _entries(value)[:5]))


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for value in values:
        for entry in _entries(value):
            if not _is_trace_or_observation(entry):
                source.skip_malformed()
                continue
            trace = entry["trace"] if isinstance(entry.get("trace"), dict) else entry
            listed = _observations(entry)
            for number, observation in enumerate([entry] if listed is None else listed, 1):
                with source.part("" if listed is None else f"observation {number}"):
                    yield _record(observation, trace, source)


def _entries(value: Any) -> list[Any]:
    entries = value.get("data", value) if isinstance(value, dict) else value
    return entries if isinstance(entries, list) else [value]


def _observations(entry: dict[str, Any]) -> list[Any] | None:
    lists = (entry.get("observations"), lookup(entry, "trace.observations"))
    return max((listed for listed in lists if isinstance(listed, list)), key=len, default=None)


def _is_trace_or_observation(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    listed = _observations(entry)
    return any(map(_is_observation, [entry] if listed is None else listed[:5])) or (
        listed == [] and lookup(entry, "trace.id", "projectId") is not None
    )


def _is_observation(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and "type" in row
        and ("startTime" in row or {"start_time", "trace_id"} <= set(row))
    )


def _record(observation: dict[str, Any], trace: dict[str, Any], source: Source) -> Record:
    trace_id = str(lookup(observation, "traceId", "trace_id") or trace["id"])
    session = lookup(trace, "sessionId", "session_id")
    kind, name = observation["type"].upper(), str(observation.get("name") or "")
    common: dict[str, Any] = {
        "id": str(observation["id"]),
        "task_id": str(session or trace_id),
        "named_by": "conversation",
        "trace_id": trace_id,
        "parent_id": str(lookup(observation, "parentObservationId", "parent_observation_id") or ""),
        "variant": str(trace.get("release") or "") if source.variant is None else source.variant,
        "service": "langfuse",
        "started_at": start_time(lookup(observation, "startTime", "start_time")),
        "ended_at": nanoseconds(lookup(observation, "endTime", "end_time")) or 0,
    }
    failed = observation.get("level") == "ERROR"
    if kind == "GENERATION":
        usage = _usage(observation)
        gap = "error" if failed and usage["input_tokens"] is None else ""
        held = _held(observation.get("input"), source.measurer)
        cost = stated_usd(lookup(observation, "costDetails.total", "calculatedTotalCost", "totalCost"))
        return ModelCall(**common, **usage, usage_gap=gap, held=held, stated_usd=cost)
    if kind == "TOOL" or name == "ai.toolCall":
        return _tool_call(observation, name, source.measurer, error="tool_error" if failed else "", **common)
    return TaskEvent(**common, agent=name if kind == "AGENT" else "")


def _tool_call(observation: dict[str, Any], name: str, measurer: Measurer, **fields: Any) -> ToolCall:
    metadata = _decoded(observation.get("metadata"))
    attributes = _decoded(lookup(metadata, "attributes")) or metadata
    attributes = attributes if isinstance(attributes, dict) else {}
    call_id = attributes.get("ai.toolCall.id") or attributes.get("gen_ai.tool.call.id")
    arguments, output = observation.get("input"), observation.get("output")
    value = _decoded(output)
    if isinstance(value, dict) and "tool_call_id" in value:  # LangChain's ToolMessage
        output, call_id = value.get("content"), value["tool_call_id"]
    elif isinstance(value, str):
        output = value
    elif "ai.toolCall.name" in attributes and isinstance(output, (dict, list)):
        output = Content(encode(output))  # the AI SDK sends even an MCP result whole
    tool = str(attributes.get("ai.toolCall.name") or attributes.get("gen_ai.tool.name") or name or "unknown")
    return ToolCall(
        **fields,
        tool=tool,
        call_id=str(call_id or ""),
        arguments=None if arguments in (None, _DROPPED) else measurer.arguments(arguments, tool),
        result=None if output in (None, _DROPPED) else measurer.result(output),
    )


def _usage(observation: dict[str, Any]) -> Usage:
    details = _decoded(lookup(observation, "usageDetails", "usage_details")) or observation.get("usage") or {}
    counts = {name: count for name, value in details.items() if (count := as_count(value)) is not None}

    def total(*words: str) -> int | None:
        found = [count for name, count in counts.items() if any(word in name for word in words)]
        return sum(found) if found else None

    # Each key is priced apart, so `input` leaves the cache out, unless `total` shows that it does not.
    sent, output = total("input", "prompt", "cache"), total("output", "completion")
    if all("cache" in name or not ("input" in name or "prompt" in name) for name in counts):
        sent = None  # the cache alone is not the input
    elif 0 < counts.get("total", 0) < (sent or 0) + (output or 0):
        output = output if counts["total"] - (output or 0) >= counts.get("input", 0) else counts.get("output")
        sent = counts["total"] - (output or 0)
    return Usage(
        model=str(lookup(observation, "model", "providedModelName", "provided_model_name") or ""),
        input_tokens=as_count(sent) or None,
        cache_read_tokens=as_count(total("cached", "cache_read")),
        cache_write_tokens=as_count(total("cache_creation", "cache_write")),
        output_tokens=as_count(output) if sent else None,
    )


def _held(request: Any, measurer: Measurer) -> tuple[Held, ...] | None:
    """The results in a request in OpenAI's or Anthropic's format. Finding none proves nothing."""
    request = _decoded(request)
    messages = request.get("messages") if isinstance(request, dict) else request
    parts = (part for message in messages for part in parts_of(message)) if isinstance(messages, list) else ()
    return tuple(held for held in held_in(parts, measurer) if held.call_id) or None


def _decoded(value: Any) -> Any:
    """The web app's export has JSON as text, and the API's has it as it is."""
    return parse_json(value, default=value) if isinstance(value, str) else value
