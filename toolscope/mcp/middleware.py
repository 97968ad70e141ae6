"""Middleware for the official Python SDK's servers. It imports nothing from the SDK."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from toolscope.errors import shield
from toolscope.instrument.calls import Call
from toolscope.mcp import recording

Middleware = Callable[[Any, Callable[[Any], Awaitable[Any]]], Awaitable[Any]]


def middleware_for(task: str | None) -> Middleware:
    results, run_id = recording.Results(), task or recording.new_task_id()

    def record(context: Any, call: Call | None, result: Any) -> None:
        if hasattr(result, "model_dump"):  # from another middleware that answered by itself
            result = result.model_dump(by_alias=True, mode="json", exclude_none=True)
        if not isinstance(result, dict):
            return
        if call is not None:
            results.of_call(call, result)
        elif context.method == "tools/list":
            recording.record_definitions(result)
        elif context.method.startswith("tasks/"):
            results.of_task(context.method, (context.params or {}).get("taskId"), result)

    async def middleware(context: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        call = None
        with ExitStack() as stack:
            with shield:
                stack.enter_context(recording.in_task(run_id if context.request is None else task))
                if context.method == "tools/call" and (
                    call := recording.begin_call(dict(context.params or {}))
                ):
                    stack.enter_context(call)
            try:
                result = await call_next(context)
            except BaseException as error:
                if call is not None:
                    call.raised(error)
                raise
            with shield:
                record(context, call, result)
            return result

    return middleware
