"""One connection as the proxy sees it: pairs the server's replies with the client's requests."""

from __future__ import annotations

import threading
from typing import Any

from cachetools import FIFOCache

from toolscope.mcp.copies import Fields, client_name
from toolscope.mcp.framing import Message
from toolscope.mcp.guarding import Guarding
from toolscope.mcp.recording import MAX_OPEN_CALLS, in_task
from toolscope.mcp.replies import Cancelled, ClientRequest, Replies, Unanswered, fields_of


class Session:
    """Each side numbers its own requests, so only a message with no method can answer one of the client's."""

    def __init__(self, task_id: str, guarding: Guarding | None = None) -> None:
        self._task_id, self._guarding, self._replies = task_id, guarding, Replies(guarding)
        self._open: FIFOCache[Any, ClientRequest] = FIFOCache(MAX_OPEN_CALLS)
        self._client = ""
        self._lock = threading.Lock()

    def from_client(self, message: Message) -> Message | None:
        method, params, key = message.get("method"), fields_of(message.get("params")), message.get("id")
        self._client = client_name(params) or self._client
        if method == "notifications/cancelled":
            self._give_up(params.get("requestId"), Cancelled())
        if not isinstance(method, str) or not method.startswith(("tools/", "tasks/")) or not _is_id(key):
            return None
        with in_task(self._task_id):
            request = ClientRequest(method, params, self._client)
        if request.call and self._guarding and self._guarding.provides(request.call.tool.name):
            request.method = "ping"
        with self._lock:
            self._open[key] = request
        if request.method == method:
            return None
        # Whatever the server says to this is replaced. Batches thus stay whole, and stdout has one writer.
        meta = {"params": {"_meta": params["_meta"]}} if "_meta" in params else {}
        return {"jsonrpc": "2.0", "id": key, "method": "ping", **meta}

    def from_server(self, message: Message) -> Message | None:
        with in_task(self._task_id):
            if str(message.get("method")).startswith("notifications/tasks"):
                state = fields_of(message.get("params"))
                return (other := self._replies.task_state(state, state)) and {**message, "params": other}
            if "method" in message or (request := self._take(message.get("id"))) is None:
                return None
            if (result := self._reply(request, message)) is None:
                return None
            # The server may have refused a ping that stood for a call of our own tool.
            return {key: message[key] for key in message if key != "error"} | {"result": result}

    def close(self) -> None:
        for key in list(self._open):
            self._give_up(key, Unanswered())
        self._replies.close()

    def _reply(self, request: ClientRequest, message: Message) -> Fields | None:
        if request.method == "ping" and request.call and self._guarding:
            answer = self._guarding.answer(request.arguments)
            request.call.answered(answer)
            return answer
        if isinstance(result := message.get("result"), dict):
            return self._replies.result(request, result)
        self._replies.error(request, message.get("error"))
        return None

    def _give_up(self, key: Any, reason: BaseException) -> None:
        if (request := self._take(key)) and request.call:
            request.call.raised(reason)

    def _take(self, key: Any) -> ClientRequest | None:
        with self._lock:
            return self._open.pop(key, None) if _is_id(key) else None


def _is_id(key: Any) -> bool:
    return type(key) in (str, int, float)
