"""A model call as the agent's thread leaves it for the background thread."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from msgspec.structs import replace
from opentelemetry.trace import Span

from toolscope.instrument.jobs import Job
from toolscope.measure import Content, Measurer, snapshot
from toolscope.measure.content import encode
from toolscope.measure.json_text import parse_json
from toolscope.records import Arguments, Held, ModelCall, Record
from toolscope.sources.exchange import describe_exchange, in_brief
from toolscope.sources.messages import MessageText, Part, ToolRequest, ToolResult

T_co = TypeVar("T_co", covariant=True)

BEDROCK = "aws.bedrock"
_REMEMBERED_RESULTS = 10_000


class _EarlierCalls:
    """What earlier model calls showed, as hashes and names."""

    def __init__(self) -> None:
        self.described: LRUCache[tuple[object, ...], None] = LRUCache(_REMEMBERED_RESULTS)
        # A request that continues a stored response holds results without the calls that asked for them.
        self.asked: LRUCache[str, tuple[str, Arguments]] = LRUCache(_REMEMBERED_RESULTS)


_memories: WeakKeyDictionary[Measurer, _EarlierCalls] = WeakKeyDictionary()


class Prompt(NamedTuple):
    """What a request held. `fields` are further fields of the `ModelCall`."""

    parts: Sequence[Part] | None
    tools: Any
    fields: dict[str, Any]


class Unread(Protocol[T_co]):
    """An immutable copy of a request or a reply, for the background thread to read.

    A reply reads as fields of the `ModelCall`, with the parts of the model's turn under "said".
    """

    @property
    def weight(self) -> int: ...

    def read(self) -> T_co: ...


class MessageRequest:
    """A request as a framework shows it. Text is shared with the agent, and anything mutable is copied."""

    def __init__(self, parts: Iterable[Part], tools: Any = None) -> None:
        self._parts = [_frozen(part) for part in parts]
        self._tools = encode(tools)
        self.weight = len(self._tools) + sum(map(_weight, self._parts))

    def read(self) -> Prompt:
        return Prompt(self._parts, parse_json(self._tools), {})


class ModelJob(Job):
    def __init__(
        self,
        common: dict[str, Any],
        span: Span | None,
        fields: dict[str, Any],
        request: Unread[Prompt] | None = None,
        reply: Unread[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(common, span)
        if "said" in fields:
            fields = {**fields, "said": [_frozen(part) for part in fields["said"]]}
        self._fields, self._request, self._reply = fields, request, reply
        self.weight = (request.weight if request else 0) + (reply.weight if reply else 0)

    def records(self, measurer: Measurer) -> Iterable[Record]:
        memory = _memories.get(measurer) or _memories.setdefault(measurer, _EarlierCalls())
        parts, tools, fields = self._request.read() if self._request else Prompt(None, None, {})
        fields = {**fields, **self._answer()}
        said: Sequence[Part] = fields.pop("said", ())
        continues = bool(fields.get("previous_response_id"))
        if continues and parts and isinstance(parts[0], MessageText) and parts[0].role == "system":
            parts = parts[1:]  # the system prompt comes with every request, so it is nothing new
        fields.update(describe_exchange(measurer, parts, said, tools, continues=continues))
        if parts is not None:
            fields["held"] = self._lean(fields["held"], parts, memory)
        for call in said:
            if isinstance(call, ToolRequest) and call.call_id and call.arguments is not None:
                memory.asked[call.call_id] = (call.tool, measurer.arguments(call.arguments, call.tool))
        if fields.get("input_tokens") is None:
            # Clients write zeros when the provider said nothing.
            fields = {name: value for name, value in fields.items() if value != 0}
        else:
            fields.pop("usage_gap", None)
        yield ModelCall(**self.common, **fields)

    def lighten(self) -> None:
        """The usage is kept. The analysis then infers which results the request held."""
        self._fields, self._request, self._reply, self.weight = self._answer(), None, None, 0

    def _answer(self) -> dict[str, Any]:
        stated = [*self._fields.items(), *(self._reply.read().items() if self._reply else ())]
        answer = {name: value for name, value in stated if value not in (None, "")}
        if self._fields.get("provider") == BEDROCK and "." not in answer.get("model", "."):
            # Bedrock's prices go by its own id of the model, such as `global.anthropic...`, which a reply lacks.
            answer["model"] = self._fields.get("model") or answer["model"]
        return answer

    def _lean(
        self, results: Sequence[Held], parts: Sequence[Part], memory: _EarlierCalls
    ) -> tuple[Held, ...]:
        """Every request repeats the results before it, so each is described in full only while it is new."""
        last_turn = max(
            (index for index, part in enumerate(parts) if isinstance(part, ToolRequest)), default=0
        )
        older = len(results) - sum(isinstance(part, ToolResult) for part in parts[last_turn:])
        task = "" if self.common["named_by"] == "trace" else self.common["task_id"]
        lean = []
        for index, held in enumerate(results):
            if held.call_id and held.arguments is None and held.call_id in memory.asked:
                tool, arguments = memory.asked[held.call_id]
                held = replace(held, tool=tool, arguments=arguments)
            if held.size is not None and held.call_id:
                key = (self.common["origin"], self.common["variant"], task, held.call_id, held.size.digest)
                if index < older and key in memory.described:
                    held = in_brief(held)
                memory.described[key] = None
            lean.append(held)
        return tuple(lean)


def _frozen(part: Part) -> Part:
    if isinstance(part, ToolRequest) and not isinstance(part.arguments, (str, type(None))):
        return part._replace(arguments=encode(part.arguments))
    if isinstance(part, ToolResult) and not isinstance(part.content, (Content, type(None))):
        return part._replace(content=snapshot(part.content))
    return part


def _weight(part: Part) -> int:
    if isinstance(part, MessageText):
        return part.text.__sizeof__()
    held: object = part.arguments if isinstance(part, ToolRequest) else part.content and part.content.body
    return held.__sizeof__()
