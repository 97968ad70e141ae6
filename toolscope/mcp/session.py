"""One connection as the proxy sees it: pairs the server's replies with the client's requests."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from toolscope.mcp import recording
from toolscope.mcp.copies import Fields, client_name
from toolscope.mcp.framing import Message
from toolscope.mcp.guarding import Guarding
from toolscope.mcp.recording import Cancelled, ClientCall, Results, Unanswered


class _OpenRequest(NamedTuple):
    method: str
    params: Fields
    call: ClientCall | None = None
    own: bool = False  # a call of the tool that the proxy adds


class Session:
    """Each side numbers its own requests, so only a message with no method can answer one of the client's."""

    def __init__(self, task_id: str, guarding: Guarding | None = None) -> None:
        self._task_id, self._guarding = task_id, guarding
        self._results = Results(guarding.rewrite if guarding else None)
        self._open: dict[Any, _OpenRequest] = {}
        self._client = ""
        self._lock = threading.Lock()

    def from_client(self, message: Message) -> Message | None:
        method, params, key = message.get("method"), _fields(message.get("params")), message.get("id")
        self._client = client_name(params) or self._client
        if method == "notifications/cancelled":
            if (request := self._take(params.get("requestId"))) and request.call:
                request.call.raised(Cancelled())
            return None
        if not isinstance(method, str) or not method.startswith(("tools/", "tasks/")) or not _is_id(key):
            return None
        with recording.in_task(self._task_id):
            call = recording.begin_call(params, self._client) if method == "tools/call" else None
        own = bool(call and self._guarding and self._guarding.provides(call.tool.name))
        with self._lock:
            self._open[key] = _OpenRequest(method, params, call, own)
            if len(self._open) > recording.MAX_OPEN_CALLS:
                del self._open[next(iter(self._open))]
        if not own:
            return None
        # Whatever the server says to this is replaced. Batches thus stay whole, and stdout has one writer.
        meta = {"params": {"_meta": params["_meta"]}} if "_meta" in params else {}
        return {"jsonrpc": "2.0", "id": key, "method": "ping", **meta}

    def from_server(self, message: Message) -> Message | None:
        with recording.in_task(self._task_id):
            if "method" not in message:
                request = self._take(message.get("id"))
                result = self._reply(request, message) if request else None
                if result is None:
                    return None
                # A call of our own tool went to the server as a ping, which it may have refused.
                return {key: message[key] for key in message if key != "error"} | {"result": result}
            if str(message["method"]).startswith("notifications/tasks"):
                state = _fields(message.get("params"))
                other = self._results.of_task("tasks/get", state.get("taskId"), state)
                return other and {**message, "params": other}
        return None

    def close(self) -> None:
        for key in list(self._open):
            if (request := self._take(key)) and request.call:
                request.call.raised(Unanswered())
        self._results.close()

    def _reply(self, request: _OpenRequest, message: Message) -> Fields | None:
        method, params, call, own = request
        result = message.get("result")
        if own and call and self._guarding:
            answer = self._guarding.answer(_fields(params.get("arguments")))
            call.answered(answer)
            return answer
        if not isinstance(result, dict):
            if method == "tasks/result":
                call = self._results.call_of(params.get("taskId"))
            if call is not None:
                recording.end_with_error(call, message.get("error"))
            return None
        if call is not None:
            return self._results.of_call(call, result)
        if method != "tools/list":
            return self._results.of_task(method, params.get("taskId"), result)
        other = self._guarding.listed(result, self._client) if self._guarding else None
        recording.record_definitions(other or result)
        return other

    def _take(self, key: Any) -> _OpenRequest | None:
        with self._lock:
            return self._open.pop(key, None) if _is_id(key) else None


def _is_id(key: Any) -> bool:
    return type(key) in (str, int, float)


def _fields(value: Any) -> Fields:
    return value if isinstance(value, dict) else {}
