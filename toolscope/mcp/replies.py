"""Follows each request to its final result, for the proxy and the middleware alike."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from cachetools import FIFOCache

from toolscope.mcp.copies import Fields
from toolscope.mcp.recording import MAX_OPEN_CALLS, ClientCall, record_definitions

if TYPE_CHECKING:  # the middleware has no guards, and does not load them
    from toolscope.mcp.guarding import Guarding


class Cancelled(BaseException):
    """A call's error when it was cancelled. The model got nothing."""


class Unanswered(BaseException):
    """A call's error when the connection closed first."""


class ClientRequest:
    """A client's request. If it calls a tool, the recording of that call begins here."""

    def __init__(self, method: str, params: Fields, client: str) -> None:
        self.method, self.params, self.client = method, params, client
        self.arguments = fields_of(params.get("arguments"))
        self.call: ClientCall | None = None
        if method == "tools/call" and isinstance(tool := params.get("name"), str):
            self.call = ClientCall(tool, self.arguments, client)


class Replies:
    """Each method that takes a result returns any other to send in its place."""

    def __init__(self, guarding: Guarding | None = None) -> None:
        self._guarding = guarding
        # A server may run a call as a task. Ended ones stay, as a client may fetch a result again.
        self._by_task: FIFOCache[str, ClientCall] = FIFOCache(MAX_OPEN_CALLS)
        self._lock = threading.Lock()

    def result(self, request: ClientRequest, result: Fields) -> Fields | None:
        if request.call is not None:
            return self._of_call(request.call, result)
        if request.method == "tools/list":
            other = self._guarding.listed(result, request.client) if self._guarding else None
            record_definitions(other or result)
            return other
        if call := self._awaiting(request):
            return self._final(call, result)
        return self.task_state(request.params, result) if request.method.startswith("tasks/") else None

    def error(self, request: ClientRequest, error: Any) -> None:
        if call := request.call or self._awaiting(request):
            call.failed(error)

    def task_state(self, naming: Fields, state: Fields) -> Fields | None:
        """Take the state of the task whose id is in `naming`. A call is recorded once at most."""
        if (call := self._call_of(naming)) is None:
            return None
        status, result = state.get("status"), state.get("result")
        if status in ("completed", "failed") and isinstance(result, dict):
            return (other := self._final(call, result)) and {**state, "result": other}
        if status == "failed" and "error" in state:
            call.failed(state["error"])
        elif status == "cancelled":
            call.raised(Cancelled())
        return None

    def close(self) -> None:
        for call in list(self._by_task.values()):
            call.raised(Unanswered())

    def _of_call(self, call: ClientCall, result: Fields) -> Fields | None:
        if result.get("resultType") == "input_required":
            return None  # the client sends the same call again, and that one is recorded
        task = result if result.get("resultType") == "task" else {}
        task = fields_of(result.get("task")) or task
        if not isinstance(task.get("taskId"), str):
            return self._final(call, result)
        with self._lock:
            self._by_task[task["taskId"]] = call
        return self.task_state(task, result)

    def _awaiting(self, request: ClientRequest) -> ClientCall | None:
        """The call whose result this request fetches, as revision 2025-11-25 has it."""
        return self._call_of(request.params) if request.method == "tasks/result" else None

    def _call_of(self, naming: Fields) -> ClientCall | None:
        with self._lock:
            return self._by_task.get(task_id) if isinstance(task_id := naming.get("taskId"), str) else None

    def _final(self, call: ClientCall, result: Fields) -> Fields | None:
        other = self._guarding.rewrite(call, result) if self._guarding else None
        call.answered(other or result)
        return other


def fields_of(value: Any) -> Fields:
    return value if isinstance(value, dict) else {}
