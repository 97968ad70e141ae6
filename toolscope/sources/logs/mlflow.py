"""MLflow's traces, as `Trace.to_json` writes them or as rows of `search_traces`."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure.json_text import parse_json
from toolscope.records import Record
from toolscope.sources.logs.trace_stores import (
    KIND,
    STATED_USD,
    by_end,
    likely_scope,
    model_attributes,
    records_of,
    rows_in,
    tool_attributes,
)
from toolscope.sources.source import Source
from toolscope.sources.spans import Span
from toolscope.times import nanoseconds

NAME = "MLflow traces"

_TYPE = "mlflow.spanType"


def recognises(value: Any) -> bool:
    spans = lookup(rows_in(value, "traces")[0], "data.spans", "spans")
    return any(name.startswith("mlflow.") for name in spans[0]["attributes"])


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    return records_of(_spans(values, source), source)


def _spans(values: Iterator[Any], source: Source) -> Iterator[Span]:
    for trace in (trace for value in values for trace in rows_in(value, "traces")):
        spans = []
        with source.part():
            info = trace.get("info") or trace
            trace_id = str(info.get("trace_id") or info["request_id"])
            metadata = lookup(info, "trace_metadata", "request_metadata") or {}
            for number, fields in enumerate(trace["data"]["spans"] if "data" in trace else trace["spans"], 1):
                with source.part(f"trace {trace_id}, span {number}"):
                    spans.append(_span(fields, trace_id, metadata.get("mlflow.trace.session")))
        yield from by_end(spans)


def _span(fields: dict[str, Any], trace_id: str, session: Any) -> Span:
    # Every value is JSON in a string.
    stated = {
        name: parse_json(value, value) if isinstance(value, str) else value
        for name, value in fields["attributes"].items()
    }
    name = str(fields.get("name") or "")
    # A span that came from OpenTelemetry keeps its own attributes, which its own dialect reads best.
    is_foreign = KIND in stated or "gen_ai.operation.name" in stated
    attributes = stated if is_foreign else {**stated, **_in_openinference(stated, name)}
    return Span(
        trace_id=trace_id,
        id=_id(fields.get("span_id") or fields["context"]["span_id"]),
        parent_id=_id(lookup(fields, "parent_span_id", "parent_id") or ""),
        name=name,
        scope=likely_scope(name, stated, "mlflow") if is_foreign else "mlflow",
        started_at=nanoseconds(lookup(fields, "start_time_unix_nano", "start_time")) or 0,
        ended_at=nanoseconds(lookup(fields, "end_time_unix_nano", "end_time")) or 0,
        attributes={"session.id": session, **attributes},
        resource={"service.name": "mlflow"},
        failed=str(lookup(fields, "status.code", "status_code")).endswith("ERROR"),
    )


def _in_openinference(stated: dict[str, Any], name: str) -> dict[str, Any]:
    kind = stated.get(_TYPE)
    inputs, outputs = stated.get("mlflow.spanInputs"), stated.get("mlflow.spanOutputs")
    if kind == "TOOL":
        return tool_attributes(name, stated.get("tool_call_id"), inputs, outputs)
    if kind not in ("CHAT_MODEL", "LLM"):
        return {KIND: "AGENT" if kind == "AGENT" else "CHAIN"}
    counts = stated.get("mlflow.chat.tokenUsage") or {}
    attributes = model_attributes(
        inputs,
        outputs,
        model=stated.get("mlflow.llm.model") or lookup(stated.get("invocation_params"), "model"),
        provider=stated.get("mlflow.llm.provider"),
        tools=stated.get("mlflow.chat.tools"),
        usage=None,
    )
    return attributes | {
        "llm.token_count.prompt": counts.get("input_tokens"),
        "llm.token_count.completion": counts.get("output_tokens"),
        "llm.token_count.total": counts.get("total_tokens"),
        "llm.token_count.prompt_details.cache_read": counts.get("cache_read_input_tokens"),
        "llm.token_count.prompt_details.cache_write": counts.get("cache_creation_input_tokens"),
        STATED_USD: lookup(stated.get("mlflow.llm.cost"), "total_cost"),
    }


def _id(text: str) -> str:
    """MLflow 3 writes an id in base64, and MLflow 2 in hex."""
    return base64.b64decode(text).hex() if text.endswith("=") else text.removeprefix("0x")
