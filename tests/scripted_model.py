"""A scripted model on loopback: OpenAI Chat, OpenAI Responses and Anthropic Messages, plain and streaming.

    with ScriptedModel([Call("list_orders", status="paid"), [Call("a"), Call("b")], "Done."]) as model:
        client = openai.OpenAI(base_url=model.openai_url, api_key="unused")

Each request takes the script's next step: a `Call`, a list of them (parallel), an answer, `Refuse` or
`BreakOff`. A script may instead be a function from a `Request` to a step. Usage is the o200k count of the
request. The `scripted` fixture starts a model and points both clients' environment variables at it.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toolscope.measure import Measurer
from toolscope.settings import Settings

FRAMING_TOKENS = 7  # for each message
_APIS = {"completions": "chat", "responses": "responses", "messages": "anthropic"}


class Call:
    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments

    def written(self):
        return json.dumps(self.arguments)


class FreeformCall(Call):
    """A call whose input is plain text, as the Responses API allows."""

    def __init__(self, tool, text):
        super().__init__(tool)
        self.text = text

    def written(self):
        return _Freeform(self.text)


class _Freeform(str):
    pass


@dataclass
class Think:
    """Hidden thinking, and then a step. The reply's signature holds the count, as a real one holds the text."""

    tokens: int
    then: object


@dataclass
class Refuse:
    """An HTTP error."""

    status: int = 400


class BreakOff:
    """A stream whose connection closes after its first event."""


@dataclass
class Request:
    api: str  # "chat", "responses" or "anthropic"
    body: dict
    input_tokens: int  # with `previous_response_id`, this and `results` include the earlier turns
    results: dict  # call id -> text
    definitions: dict  # tool -> tokens
    answered: bool = True


class ScriptedModel:
    def __init__(self, script, *, cached_tokens=0):
        """`cached_tokens` of each request after the first are reported as read from the cache."""
        steps = None if callable(script) else iter(script)
        self._next_step = script if steps is None else lambda request: next(steps, Refuse(410))
        self._cached_tokens = cached_tokens
        self.count = Measurer(Settings(download=False)).count
        self.requests = []
        self.tools = {}  # call id -> tool, for every call issued
        self._stored = {}  # response id -> the items up to and including that response
        self._lock, self._writers = threading.Lock(), _WRITERS
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.anthropic_url}/v1"
        self.environ = {
            "OPENAI_BASE_URL": self.openai_url,
            "OPENAI_API_KEY": "unused",
            "ANTHROPIC_BASE_URL": self.anthropic_url,
            "ANTHROPIC_API_KEY": "unused",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    @property
    def input_tokens(self):
        return sum(request.input_tokens for request in self.requests if request.answered)

    def delivered(self):
        """Each result's text as it first arrived, by call id."""
        return {key: text for request in reversed(self.requests) for key, text in request.results.items()}

    def carried_tokens(self):
        """Each result's tokens, summed over the answered requests that held it, by call id."""
        carried = {}
        for request in self.requests:
            for key, text in request.results.items() if request.answered else ():
                carried[key] = carried.get(key, 0) + self.count(text)
        return carried

    def _reply(self, api, body):
        """A status, and a JSON document or a list of events."""
        with self._lock:
            items = body.get("messages") or body.get("input") or []
            items = [{"role": "user", "content": items}] if isinstance(items, str) else items
            items = self._stored.get(body.get("previous_response_id"), []) + items
            request = self._read(api, body, items)
            self.requests.append(request)
            step, number = self._next_step(request), len(self.requests)
            request.answered = not isinstance(step, (Refuse, BreakOff))
            if isinstance(step, Refuse):
                return step.status, {"type": "error", "error": {"type": "scripted", "message": "Refused."}}
            thinking, step = (step.tokens, step.then) if isinstance(step, Think) else (0, step)
            text = step if isinstance(step, str) else ""
            listed = [step] if isinstance(step, Call) else step if isinstance(step, list) else []
            calls = [
                (f"call_{self._server.server_port}_{number}_{index}", call.tool, call.written())
                for index, call in enumerate(listed)
            ]
            self.tools.update((key, tool) for key, tool, _ in calls)
            output = self.count(text) + sum(self.count(tool + arguments) for _, tool, arguments in calls)
            usage = self._usage(request, output + thinking, thinking)
            key = f"{api}_{self._server.server_port}_{number}"
            document, events = self._writers[api](key, body, text, calls, **usage)
            self._stored[key] = items + document.get("output", [])
        if not body.get("stream"):
            return 200, document
        return 200, [events[0], step] if isinstance(step, BreakOff) else events

    def _usage(self, request, output, thinking):
        cached = self._cached_tokens if len(self.requests) > 1 else 0
        return {"total": request.input_tokens, "cached": cached, "output": output, "thinking": thinking}

    def _read(self, api, body, items):
        results, said = {}, [_text(body.get("system") or body.get("instructions"))]
        for item in items:
            content = item.get("content")
            for part in [item, *(content if isinstance(content, list) else ())]:
                kind = part.get("type")
                if part.get("role") == "tool" or kind in ("tool_result", "function_call_output"):
                    key = part.get("tool_call_id") or part.get("tool_use_id") or part["call_id"]
                    results[key] = _text(part.get("content", part.get("output")))
                    if part is item:
                        break
                elif kind in ("function_call", "tool_use"):
                    said.append(part["name"] + (part.get("arguments") or json.dumps(part["input"])))
                elif isinstance(text := part.get("text", part.get("content")), str):
                    said.append(text)
            for call in item.get("tool_calls") or ():
                said.append(call["function"]["name"] + call["function"]["arguments"])
        definitions = {
            tool.get("function", tool).get("name", tool.get("type")): self.count(
                json.dumps(tool, ensure_ascii=False)
            )
            for tool in body.get("tools") or ()
        }
        tokens = sum(map(self.count, [*said, *results.values()])) + sum(definitions.values())
        return Request(api, body, tokens + FRAMING_TOKENS * len(items), results, definitions)


def _text(content):
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def _chat(key, body, text, calls, total, cached, output, thinking=0):
    head = {"id": key, "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": total, "completion_tokens": output, "total_tokens": total + output}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    if thinking:
        usage["completion_tokens_details"] = {"reasoning_tokens": thinking}
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": None if calls else text}
    deltas = [{"role": "assistant", "content": ""}, *([] if calls else [{"content": text}])]
    for index, (call_id, tool, arguments) in enumerate(calls):
        call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": tool, "arguments": ""}}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {**head, "object": "chat.completion", "choices": choices, "usage": usage}, [*events, "[DONE]"]


def _responses_call(call_id, tool, given):
    namespace, _, name = tool.rpartition("/")
    item = {"id": f"fc_{call_id}", "call_id": call_id, "name": name}
    item |= {"namespace": namespace} if namespace else {}
    if isinstance(given, _Freeform):
        return {**item, "type": "custom_tool_call", "input": given}
    return {**item, "type": "function_call", "arguments": given}


def _responses(key, body, text, calls, total, cached, output, thinking=0, written=0):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": [part]}
    items = [
        {**item, "status": "completed"} for item in [_responses_call(*call) for call in calls] or [message]
    ]
    if thinking:
        hidden = f"{thinking}:{key}"
        items.insert(0, {"type": "reasoning", "id": f"rs_{key}", "summary": [], "encrypted_content": hidden})
    head = {"id": key, "object": "response", "created_at": 1, "model": body["model"], "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    usage = {"input_tokens": total, "output_tokens": output, "total_tokens": total + output}
    usage["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": written}
    usage["output_tokens_details"] = {"reasoning_tokens": thinking}
    document = {**head, "status": "completed", "output": items, "usage": usage}
    events = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"function_call": {"arguments": ""}, "message": {"content": []}}.get(item["type"], {})
        events.append(("output_item.added", {**place, "item": item | empty}))
        if item["type"] == "function_call":
            events.append(("function_call_arguments.delta", {**place, "delta": item["arguments"]}))
        elif item["type"] == "message":
            events.append(("content_part.added", {**place, "content_index": 0, "part": {**part, "text": ""}}))
            events.append(("output_text.delta", {**place, "content_index": 0, "delta": text, "logprobs": []}))
        events.append(("output_item.done", {**place, "item": item}))
    events.append(("completed", {"response": document}))
    return document, [
        {"type": f"response.{kind}", "sequence_number": index, **event}
        for index, (kind, event) in enumerate(events)
    ]


def _anthropic(key, body, text, calls, total, cached, output, thinking=0, written=0, written_1h=0):
    blocks = [
        {"type": "tool_use", "id": call_id, "name": tool, "input": json.loads(arguments)}
        for call_id, tool, arguments in calls
    ] or [{"type": "text", "text": text}]
    if thinking:
        blocks.insert(0, {"type": "thinking", "thinking": "", "signature": f"{thinking}:{key}"})
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    head = {"id": key, "type": "message", "role": "assistant", "model": body["model"]}
    usage = {"input_tokens": total - cached - written, "cache_read_input_tokens": cached}
    usage |= {"output_tokens": output, "cache_creation_input_tokens": written}
    if written:
        lifetimes = {
            "ephemeral_5m_input_tokens": written - written_1h,
            "ephemeral_1h_input_tokens": written_1h,
        }
        usage["cache_creation"] = lifetimes
    opening = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "thinking":
            empty, delta = {"signature": ""}, {"type": "signature_delta", "signature": block["signature"]}
        elif calls:
            arguments = json.dumps(block["input"])
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": arguments}
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": text}
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": output}})
    return {**head, **stop, "content": blocks, "usage": usage}, [*events, {"type": "message_stop"}]


_WRITERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = _APIS.get(self.path.partition("?")[0].rpartition("/")[2])
        self.send(*(self.server.model._reply(api, body) if api else (404, {"error": {"type": "unknown"}})))

    def send(self, status, reply):
        streaming = isinstance(reply, list)
        broken = streaming and isinstance(reply[-1], BreakOff)
        payload = (
            "".join(map(_event, reply[: -1 if broken else None])) if streaming else json.dumps(reply)
        ).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streaming else "application/json")
        self.send_header("Content-Length", str(len(payload) + broken))  # one byte that never comes
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
