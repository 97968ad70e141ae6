"""Middleware for the official Python SDK's servers. It imports nothing from the SDK."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from toolscope.errors import shield
from toolscope.instrument.scopes import current_conversation, setting
from toolscope.lookup import lookup
from toolscope.mcp.copies import client_name
from toolscope.mcp.recording import in_task, new_task_id
from toolscope.mcp.replies import ClientRequest, Replies
from toolscope.measure.fingerprint import identity_hash

Middleware = Callable[[Any, Callable[[Any], Awaitable[Any]]], Awaitable[Any]]


def middleware_for(task: str | None) -> Middleware:
    replies, run_id = Replies(), task or new_task_id()

    async def middleware(context: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        request = None
        with ExitStack() as stack:
            with shield:
                session = _session(context)
                stack.enter_context(setting(current_conversation, session or ""))
                # A client's own trace says more than its session, which may serve many of its tasks.
                untraced = None if lookup(context, "params._meta.traceparent") else session
                stack.enter_context(in_task(run_id if context.request is None else task or untraced))
                request = ClientRequest(context.method, dict(context.params or {}), _client(context))
                if request.call:
                    request.call.fields["connection"] = session or ""
                    stack.enter_context(request.call)
            try:
                result = fields = await call_next(context)
            except BaseException as error:
                if request and request.call:
                    request.call.raised(error)
                raise
            with shield:
                if hasattr(result, "model_dump"):  # from another middleware that answered by itself
                    fields = result.model_dump(by_alias=True, mode="json", exclude_none=True)
                if request and isinstance(fields, dict):
                    replies.result(request, fields)
            return result

    return middleware


def _session(context: Any) -> str | None:
    """A name for the HTTP session. It is a hash, since whoever has the id itself can use the session."""
    session_id = getattr(context.request, "headers", {}).get("mcp-session-id")
    return f"mcp-session-{identity_hash(session_id):016x}" if session_id else None


def _client(context: Any) -> str:
    return client_name(context.params) or str(lookup(context, "session.client_params.client_info.name") or "")
