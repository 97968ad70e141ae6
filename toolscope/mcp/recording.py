"""Turns MCP's requests and results into records, for the proxy and the middleware alike."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

from opentelemetry.trace import INVALID_SPAN_CONTEXT

from toolscope.instrument.calls import Call, Tool
from toolscope.instrument.jobs import Job
from toolscope.instrument.runtime import active
from toolscope.instrument.scopes import Scope, current_scope
from toolscope.mcp.copies import Fields, as_sent
from toolscope.measure import Content, Measurer
from toolscope.measure.content import encode
from toolscope.records import Record, TaskEvent

# Past this many calls that wait for their result, the oldest is forgotten.
MAX_OPEN_CALLS = 10_000
# The parts of a definition that hosts send to the model.
_DEFINING = ("name", "description", "inputSchema")
# `break_loops` keeps a history for each scope, so the calls of one task must share theirs.
_scope_for = functools.lru_cache(MAX_OPEN_CALLS)(Scope)


def new_task_id() -> str:
    return f"mcp-{datetime.now(timezone.utc):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


@contextmanager
def in_task(task_id: str | None) -> Iterator[None]:
    """Calls belong to this task, unless one is already under way."""
    runtime, scope = active(), current_scope.get()
    if scope is None and task_id is not None:
        scope = _scope_for(task_id, runtime.variant if runtime else "")
    token = current_scope.set(scope)
    try:
        yield
    finally:
        current_scope.reset(token)


class ClientCall(Call):
    """A call that knows its client's name, since clients differ in what they send the model."""

    def __init__(self, tool: str, arguments: Fields, client: str) -> None:
        # The server's own function may be wrapped as well, and then joins this call.
        super().__init__(Tool(lambda **_: None, tool, None, inner=tool), (), arguments)
        self.client = client

    def answered(self, result: Fields) -> None:
        content, guessed = as_sent(result, self.client)
        self.fields["larger_copy"] = guessed
        self.returned(content)

    def failed(self, error: Any) -> None:
        """End with a JSON-RPC error."""
        message = error.get("message") if isinstance(error, dict) else error
        self.returned(Content(message if isinstance(message, str) else "", error=True))


def listed_tools(result: Fields) -> list[Fields]:
    tools = result["tools"] if isinstance(result.get("tools"), list) else []
    return [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]


def record_definitions(result: Fields) -> None:
    """One page of `tools/list`. The analysis merges the pages."""
    if (runtime := active()) is not None and (tools := listed_tools(result)):
        common = runtime.common(INVALID_SPAN_CONTEXT, INVALID_SPAN_CONTEXT, runtime.now())
        runtime.recorder.submit(_DefinitionsJob(common, tools))


class _DefinitionsJob(Job):
    def __init__(self, common: Fields, tools: list[Fields]) -> None:
        super().__init__(common)
        self._tools = {tool["name"]: {key: tool[key] for key in _DEFINING if key in tool} for tool in tools}
        self.weight = len(encode(self._tools))

    def records(self, measurer: Measurer) -> Iterable[Record]:
        sizes = tuple((name, measurer.definition(tool)) for name, tool in self._tools.items())
        return (TaskEvent(**self.common, definitions=sizes),)
