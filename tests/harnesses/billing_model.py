"""The scripted model as a provider: it caches prefixes by each provider's published rules, and keeps the bill.

It shares no code with toolscope's pricing or replay, and sees only the requests. Tokens are o200k counts.
"""

import functools
import hashlib
import json
import re
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple

from genai_prices import Usage, calc_price
from scripted_model import _APIS, _WRITERS, Request, ScriptedModel, _Handler

FRAMING_TOKENS = 3  # for each block
_LEAST_CACHED = 1024
_LOOK_BACK_BLOCKS = 20  # from an Anthropic cache mark
_AUTOMATIC_STEP = 128  # tokens
_LIFETIME = {"5m": 300, "1h": 3600, "automatic": 1800}
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_CALLS = ("tool_use", "function_call", "custom_tool_call")


class Block(NamedTuple):
    """One piece of a request, in the order in which the provider caches them."""

    kind: str  # definition, system, user, developer, assistant, call, result or thinking
    name: str  # a definition's or a call's tool, or a result's call id
    text: str
    tokens: int
    mark: str  # the lifetime of an Anthropic cache mark here, if there is one


@dataclass
class BilledRequest(Request):
    blocks: list = field(default_factory=list)
    read: int = 0
    written: int = 0
    written_1h: int = 0
    output: int = 0  # with the thinking
    thinking: int = 0
    usd: float = 0.0

    def texts(self, *kinds):
        return [block.text for block in self.blocks if block.kind in kinds]


class Bill(NamedTuple):
    calls: int
    input: int  # with what was read from the cache and written to it
    read: int
    written: int
    written_1h: int
    output: int
    usd: float


class BillingModel(ScriptedModel):
    def __init__(self, script):
        super().__init__(script)
        self.count = functools.cache(self.count)
        self.url = self.anthropic_url
        self.pauses = []  # (when, seconds)
        self.turned_away = []  # the hosts that a harness tried to reach, with this server as its proxy
        self._expiries = {}  # a prefix's hash -> (the clock at which it is dropped, its lifetime)
        self._server.RequestHandlerClass = _ProviderHandler
        self._writers = {**_WRITERS, "gemini": _gemini}
        self._next_step = lambda request: script(request, self)

    @property
    def bill(self):
        billed = [request for request in self.requests if request.answered]
        figures = ("input_tokens", "read", "written", "written_1h", "output", "usd")
        return Bill(len(billed), *(sum(getattr(request, name) for request in billed) for name in figures))

    def pause(self, seconds):
        """Moves the cache's clock on. Nothing else does, so a slow machine has the same bill."""
        self.pauses.append((datetime.now(timezone.utc), seconds))
        time.sleep(0.01)  # logs keep whole milliseconds, and the reply's row must fall after the pause

    def _read(self, api, body, items):
        blocks = []
        for kind, name, text, mark in _gemini_pieces(body) if api == "gemini" else _pieces(body):
            tokens = int(text.partition(":")[0]) if kind == "thinking" else self.count(text) + FRAMING_TOKENS
            blocks.append(Block(kind, name, text, tokens, mark))
        results = {block.name: block.text for block in blocks if block.kind == "result"}
        definitions = {block.name: block.tokens for block in blocks if block.kind == "definition"}
        total = sum(block.tokens for block in blocks)
        return BilledRequest(api, body, total, results, definitions, blocks=blocks)

    def _usage(self, request, output, thinking):
        request.output, request.thinking = output, thinking
        usage = {"total": request.input_tokens, "output": output, "thinking": thinking}
        if request.api == "anthropic":
            self._cache_at_marks(request)
            usage |= {"written": request.written, "written_1h": request.written_1h}
        else:
            self._cache_automatically(request)
        tokens = Usage(
            input_tokens=request.input_tokens,
            cache_read_tokens=request.read,
            cache_write_tokens=request.written,
            cache_write_1h_tokens=request.written_1h,
            output_tokens=output,
        )
        request.usd = float(calc_price(tokens, request.body["model"]).total_price)
        return {**usage, "cached": request.read}

    def _cache_at_marks(self, request):
        prefixes = _prefixes(request)
        marks = [
            (index, block.mark)
            for index, block in enumerate(request.blocks)
            if block.mark and prefixes[index][1] >= _LEAST_CACHED
        ]
        looked_at = [
            prefix for index, _ in marks for prefix in prefixes[max(0, index - _LOOK_BACK_BLOCKS) : index + 1]
        ]
        request.read = self._longest_held(looked_at)
        for index, lifetime in marks:
            digest, tokens = prefixes[index]
            self._hold(digest, _LIFETIME[lifetime])
            request.written = max(0, tokens - request.read)
            if lifetime == "1h":
                request.written_1h = request.written

    def _cache_automatically(self, request):
        prefixes = _prefixes(request)
        read = self._longest_held(prefixes) // _AUTOMATIC_STEP * _AUTOMATIC_STEP
        request.read = read if read >= _LEAST_CACHED else 0
        for digest, _ in prefixes:
            self._hold(digest, _LIFETIME["automatic"])

    def _longest_held(self, prefixes):
        held = [(tokens, digest) for digest, tokens in prefixes if self._is_held(digest)]
        for _, digest in held:
            self._hold(digest, self._expiries[digest][1])
        return max(held, default=(0,))[0]

    def _is_held(self, digest):
        return digest in self._expiries and self._clock() <= self._expiries[digest][0]

    def _hold(self, digest, lifetime):
        self._expiries[digest] = (self._clock() + lifetime, lifetime)

    def _clock(self):
        return sum(seconds for _, seconds in self.pauses)


def _prefixes(request):
    """The hash and the tokens of the request up to each of its blocks."""
    digest, tokens, prefixes = hashlib.sha256(request.body["model"].encode()), 0, []
    for block in request.blocks:
        digest.update(f"{block.kind}:{block.text}".encode(errors="replace"))
        tokens += block.tokens
        prefixes.append((digest.digest(), tokens))
    return prefixes


def _dense(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _text(content):
    if isinstance(content, list):
        return "\n".join(block["text"] if "text" in block else _dense(block) for block in content)
    return content or ""


def _mark(block):
    return block["cache_control"].get("ttl", "5m") if block.get("cache_control") else ""


def _definitions(tools):
    for tool in tools or ():
        if not tool.get("defer_loading"):
            sent = {key: value for key, value in tool.items() if key != "cache_control"}
            yield "definition", tool.get("name") or tool["type"], _dense(sent), _mark(tool)


def _pieces(body):
    """(kind, name, text, mark) for each block of an Anthropic or a Responses request."""
    yield from _definitions(body.get("tools"))
    system = {"role": "system", "content": body.get("system") or body.get("instructions") or []}
    for item in [system, *(body.get("messages") or body["input"])]:
        content = item.get("content", []) if "role" in item and "tools" not in item else [item]
        for block in [{"text": content}] if isinstance(content, str) else content:
            kind, mark = block.get("type"), _mark(block)
            if kind in _RESULTS:
                call_id = block.get("tool_use_id") or block["call_id"]
                yield "result", call_id, _text(block.get("content", block.get("output"))), mark
            elif kind in _CALLS:
                given = block.get("arguments", block.get("input"))
                yield (
                    "call",
                    block["name"],
                    block["name"] + (given if isinstance(given, str) else _dense(given)),
                    mark,
                )
            elif kind in ("thinking", "reasoning"):
                yield "thinking", "", block.get("signature") or block["encrypted_content"], mark
            elif kind == "additional_tools":
                yield from _definitions(block["tools"])
            elif "text" not in block:
                shown = {key: value for key, value in block.items() if key != "cache_control"}
                yield item.get("role", "user"), kind, _text(block.get("content")) or _dense(shown), mark
            elif not block["text"].startswith("x-anthropic-billing-header"):  # which the provider takes out
                yield item["role"], "", block["text"], mark


def _gemini_pieces(body):
    for tool in body.get("tools", ()):
        yield from _definitions(tool.get("functionDeclarations"))
    for content in [{**body.get("systemInstruction", {}), "role": "system"}, *body["contents"]]:
        for part in content.get("parts", ()):
            if call := part.get("functionCall"):
                yield "call", call["name"], call["name"] + _dense(call.get("args", {})), ""
            elif answer := part.get("functionResponse"):
                values = answer["response"].values()
                text = "\n".join(value if isinstance(value, str) else _dense(value) for value in values)
                yield "result", answer.get("id", ""), text, ""
            else:
                yield (
                    "assistant" if content["role"] == "model" else content["role"],
                    "",
                    part.get("text", ""),
                    "",
                )


def _gemini(key, body, text, calls, total, cached, output, thinking=0):
    parts = [{"functionCall": {"name": tool, "args": json.loads(given)}} for _, tool, given in calls]
    usage = {"promptTokenCount": total, "cachedContentTokenCount": cached, "totalTokenCount": total + output}
    usage |= {"candidatesTokenCount": output - thinking, "thoughtsTokenCount": thinking}
    candidate = {"content": {"role": "model", "parts": parts or [{"text": text}]}, "finishReason": "STOP"}
    document = {"responseId": key, "modelVersion": body["model"], "candidates": [candidate]}
    document["usageMetadata"] = usage
    return document, [document]


class _ProviderHandler(_Handler):
    def do_POST(self):
        model, path = self.server.model, self.path.partition("?")[0]
        if not path.startswith("/"):
            return self.do_CONNECT()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if gemini := re.search(r"/models/(.+):(\w+)$", path):
            api, method = "gemini", gemini[2]
            body |= {"model": gemini[1], "stream": method.startswith("stream")}
        else:
            method = path.rpartition("/")[2]
            api = "anthropic" if method == "count_tokens" else _APIS.get(method)
        if method in ("count_tokens", "countTokens"):
            tokens = model._read(api, body, []).input_tokens
            self.send(200, {"input_tokens": tokens, "totalTokens": tokens})
        else:
            self.send(*(model._reply(api, body) if api else (404, {})))

    def do_CONNECT(self):
        if not self.path.startswith("/"):
            self.server.model.turned_away.append(self.path)
        self.send(404, {})

    do_GET = do_HEAD = do_CONNECT
