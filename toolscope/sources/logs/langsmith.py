"""LangSmith's runs: as its API lists them, or as the SDK uploads them, with a row at each run's start and end."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.logs.trace_stores import (
    KIND,
    STATED_USD,
    model_attributes,
    records_of,
    rows_in,
    start_time,
    tool_attributes,
)
from toolscope.sources.source import Source
from toolscope.sources.spans import Span
from toolscope.times import nanoseconds

NAME = "LangSmith runs"

_LONGEST_REPR = 100_000


def recognises(value: Any) -> bool:
    run = rows_in(value, "runs", "post")[0]
    return isinstance(run, dict) and "run_type" in run and ("start_time" in run or "trace_id" in run)


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    return records_of(_spans(values, source), source, sifted=True)


def _spans(values: Iterator[Any], source: Source) -> Iterator[Span]:
    halves: dict[str, dict[str, Any]] = {}
    for value in values:
        rows = [*rows_in(value, "runs", "post"), *(lookup(value, "patch") or ())][::-1]
        while rows:
            with source.part():
                row = rows.pop()
                name = str(row.get("id") or row["run_id"])
                run = (
                    halves.pop(name, {}) | {key: field for key, field in row.items() if field} | {"id": name}
                )
                rows += reversed(run.pop("child_runs", ()))
                if {"run_type", "start_time", "end_time"} <= run.keys():
                    yield _span(run)
                else:
                    halves[name] = run
    for name, run in halves.items():  # those that never ended
        with source.part(f"run {name}"):
            if run["run_type"] != "tool" or "outputs" in run:
                yield _span(run)


def _span(run: dict[str, Any]) -> Span:
    metadata = lookup(run, "extra.metadata", "metadata") or {}
    # The run's own `session_id` is the project.
    thread = lookup(metadata, "thread_id", "session_id", "conversation_id")
    return Span(
        trace_id=str(run.get("trace_id") or run["id"]),
        id=run["id"],
        parent_id=str(run.get("parent_run_id") or ""),
        name=str(run.get("name") or ""),
        scope="langsmith.langchain",
        started_at=start_time(run["start_time"]),
        ended_at=nanoseconds(run.get("end_time")) or 0,
        attributes={"session.id": thread, "metadata": metadata, **_attributes(run, metadata)},
        resource={**metadata, "service.name": "langsmith"},  # so that the `labels` setting can name metadata
        failed=bool(run.get("error")),
    )


def _attributes(run: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    inputs, outputs = run.get("inputs"), run.get("outputs")
    if run["run_type"] == "tool":
        result = outputs["output"] if isinstance(outputs, dict) and outputs.keys() == {"output"} else outputs
        return tool_attributes(
            str(run["name"]), lookup(run, "extra.tool_call_id"), _arguments(inputs), result
        )
    if run["run_type"] != "llm":
        return {KIND: "CHAIN"}  # its totals repeat those of the calls under it
    totals = {name: run.get(name) for name in ("prompt_tokens", "completion_tokens")}
    totals["cache_read_tokens"] = lookup(run, "prompt_token_details.cache_read")
    totals["cache_write_tokens"] = lookup(run, "prompt_token_details.cache_creation")
    attributes = model_attributes(
        inputs,
        outputs,
        model=metadata.get("ls_model_name") or lookup(run, "extra.invocation_params.model"),
        provider=metadata.get("ls_provider"),
        tools=lookup(run, "extra.invocation_params.tools"),
        usage=metadata.get("usage_metadata") or (totals if totals["prompt_tokens"] else None),
    )
    with suppress(TypeError, ValueError):
        attributes[STATED_USD] = float(run.get("total_cost", ""))  # the SDK writes it as text
    return attributes


def _arguments(inputs: Any) -> Any:
    """LangChain gives a tool's arguments as Python would print them."""
    if not isinstance(inputs, dict) or inputs.keys() != {"input"}:
        return inputs
    text = inputs["input"]
    if isinstance(text, str) and text.startswith("{") and len(text) < _LONGEST_REPR:
        with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(text)
    return text if isinstance(text, dict) or str(text).startswith("{") else inputs
