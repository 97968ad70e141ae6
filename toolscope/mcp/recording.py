"""Turns MCP's requests and results into records, for the proxy and the middleware alike."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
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

# Sees a call's final result, and may return another to send in its place.
Rewrite = Callable[["ClientCall", Fields], Fields | None]

# Past this many calls that wait for their result, the oldest is forgotten.
MAX_OPEN_CALLS = 10_000
# The parts of a definition that hosts send to the model.
_DEFINING = ("name", "description", "inputSchema")
# `break_loops` keeps a history for each scope, so the calls of one task must share theirs.
_scope_for = functools.lru_cache(MAX_OPEN_CALLS)(Scope)


class Cancelled(BaseException):
    """A call's error when it was cancelled. The model got nothing."""


class Unanswered(BaseException):
    """A call's error when the connection closed first."""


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


def begin_call(params: Any, client: str) -> ClientCall | None:
    if not isinstance(params, dict) or not isinstance(name := params.get("name"), str):
        return None
    arguments = params.get("arguments")
    return ClientCall(name, arguments if isinstance(arguments, dict) else {}, client)


def end_with_error(call: ClientCall, error: Any) -> None:
    message = error.get("message") if isinstance(error, dict) else error
    call.returned(Content(message if isinstance(message, str) else "", error=True))


class Results:
    """Follows each call to its final result, which a server that runs it as a task gives later."""

    def __init__(self, rewrite: Rewrite | None = None) -> None:
        self._rewrite = rewrite
        self._by_task: dict[str, ClientCall] = {}  # ended ones stay, as a client may fetch a result again
        self._lock = threading.Lock()

    def of_call(self, call: ClientCall, result: Fields) -> Fields | None:
        """Take the reply to `tools/call`. Returns any result to send instead."""
        if result.get("resultType") == "input_required":
            return None  # the client sends the same call again, and that one is recorded
        task = result["task"] if isinstance(result.get("task"), dict) else result
        if (task is not result or result.get("resultType") == "task") and isinstance(task.get("taskId"), str):
            with self._lock:
                self._by_task[task["taskId"]] = call
                if len(self._by_task) > MAX_OPEN_CALLS:
                    del self._by_task[next(iter(self._by_task))]
            return self.of_task("tasks/get", task["taskId"], result)
        return self._final(call, result)

    def of_task(self, method: str, task_id: Any, state: Fields) -> Fields | None:
        """Take a reply to a `tasks/...` request, or a notification. A call is recorded once at most."""
        if (call := self.call_of(task_id)) is None:
            return None
        if method == "tasks/result":  # revision 2025-11-25
            return self._final(call, state)
        status, result = state.get("status"), state.get("result")
        if status in ("completed", "failed") and isinstance(result, dict):
            return (other := self._final(call, result)) and {**state, "result": other}
        if status == "failed" and "error" in state:
            end_with_error(call, state["error"])
        elif status == "cancelled":
            call.raised(Cancelled())
        return None

    def call_of(self, task_id: Any) -> ClientCall | None:
        return self._by_task.get(task_id) if isinstance(task_id, str) else None

    def close(self) -> None:
        for call in list(self._by_task.values()):
            call.raised(Unanswered())

    def _final(self, call: ClientCall, result: Fields) -> Fields | None:
        other = self._rewrite(call, result) if self._rewrite else None
        call.answered(other or result)
        return other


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
