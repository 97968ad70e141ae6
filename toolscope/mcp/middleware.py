"""Middleware for the official Python SDK's servers. It imports nothing from the SDK."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from toolscope.errors import shield
from toolscope.instrument.scopes import current_conversation, setting
from toolscope.lookup import lookup
from toolscope.mcp import recording
from toolscope.mcp.copies import client_name
from toolscope.mcp.recording import ClientCall
from toolscope.measure.fingerprint import identity_hash

Middleware = Callable[[Any, Callable[[Any], Awaitable[Any]]], Awaitable[Any]]


def middleware_for(task: str | None) -> Middleware:
    results, run_id = recording.Results(), task or recording.new_task_id()

    def record(context: Any, call: ClientCall | None, result: Any) -> None:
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
                session = _session(context)
                stack.enter_context(setting(current_conversation, session or ""))
                # A client's own trace says more than its session, which may serve many of its tasks.
                untraced = None if lookup(context, "params._meta.traceparent") else session
                stack.enter_context(
                    recording.in_task(run_id if context.request is None else task or untraced)
                )
                if context.method == "tools/call" and (
                    call := recording.begin_call(dict(context.params or {}), _client(context))
                ):
                    call.fields["connection"] = session or ""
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


def _session(context: Any) -> str | None:
    """A name for the HTTP session. It is a hash, since whoever has the id itself can use the session."""
    session_id = getattr(context.request, "headers", {}).get("mcp-session-id")
    return f"mcp-session-{identity_hash(session_id):016x}" if session_id else None


def _client(context: Any) -> str:
    return client_name(context.params) or str(lookup(context, "session.client_params.client_info.name") or "")
