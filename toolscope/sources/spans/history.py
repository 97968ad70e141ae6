"""Reads the request in a span without reading its whole history again.

Each request of an agent is the previous one and a few more messages. What was found in a request is
remembered under a hash of its text, so that only the new messages of the next are parsed and measured.
Its results are remembered in brief, which keeps the records of a long task small.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import xxhash

from toolscope.measure import Measurer, identity_hash
from toolscope.measure.memory import LocalMemory, Memory
from toolscope.records import TaskKey
from toolscope.sources.exchange import Exchange, describe_request, extend_request, in_brief, is_the_models
from toolscope.sources.messages import COMPACTION, MessageText, Part, ToolRequest, ToolResult
from toolscope.sources.spans.reading import JsonRequest, is_hidden, parsed

# Enough for some thousands of running tasks. An entry holds no text, and weighs about one unit for each result.
_CAPACITY = 200_000
_ENTRY_WEIGHT = 8
# With several servers, or spans out of order, the request that we saw last may be a few turns back.
_TURNS_BACK = 4
# The end of a message and the start of one of the model's. Inside a JSON string, these quotes would be escaped.
_MODEL_TURN = re.compile(rb'\}, ?(\{"role": ?"assistant")')
_ROLE = b'"assistant"'
_BEFORE_ROLE = len(b'}, {"role": ')


class _JsonText:
    """A request whose messages are one JSON text, of which only the end may need parsing."""

    def __init__(self, request: JsonRequest) -> None:
        self._request, self._raw = request, request.messages.encode("utf-8", "surrogatepass")
        self.setting = f"{request.parts.__module__}.{request.parts.__qualname__} {request.system}"
        self.whole = memoryview(self._raw)[:-1] if self._raw.endswith(b"}]") else None

    def parts(self, start: int = 0) -> list[Part]:
        if not start:
            return _all_parts(self._request)
        return list(self._request.parts(parsed("[" + self._raw[start:].decode("utf-8", "surrogatepass"))))

    def turns(self) -> Iterator[tuple[memoryview, int]]:
        """For the model's turns from the last: the text before each, and its start."""
        role = len(self._raw)
        while (role := self._raw.rfind(_ROLE, 0, role)) >= 0:
            if turn := _MODEL_TURN.search(self._raw, max(0, role - _BEFORE_ROLE), role + len(_ROLE)):
                yield memoryview(self._raw)[: turn.start() + 1], turn.start(1)


class _Listed:
    """The same for a request that its dialect has already taken apart."""

    setting = ""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts, self.whole = list(parts), _packed(parts)

    def parts(self, start: int = 0) -> list[Part]:
        return self._parts[start:]

    def turns(self) -> Iterator[tuple[memoryview, int]]:
        for start in range(len(self._parts) - 1, 0, -1) if self.whole else ():
            opens_turn = is_the_models(self._parts[start]) and not is_the_models(self._parts[start - 1])
            if opens_turn and (before := _packed(self._parts[:start])):
                yield before, start


class Histories:
    """May be shared between threads."""

    def __init__(self, measurer: Measurer, memory: Memory | None = None) -> None:
        self._measurer, self._known = measurer, memory or LocalMemory(_CAPACITY, _weight)

    def describe(
        self, request: Sequence[Part] | JsonRequest, limit: int | None, task: TaskKey, *, continues: bool
    ) -> Exchange | None:
        """None if the request cannot be read. `limit` is the length at which telemetry cuts a value."""
        if isinstance(request, JsonRequest) and (continues or not isinstance(request.messages, str)):
            request = _all_parts(request)
        source = _JsonText(request) if isinstance(request, JsonRequest) else _Listed(request)
        if continues:
            return self._whole(source.parts(), limit, continues)
        # The same text is another request if anything else that shapes its description differs.
        seed = identity_hash(f"{(limit, task)}{source.setting}")
        found, parts, known = self._extended(source, seed, limit)
        if found is None:
            found = self._whole(parts := source.parts(), limit, False)
        if found and source.whole and not is_the_models(parts[-1]):
            held = found["held"][:known] + tuple(map(in_brief, found["held"][known:]))
            brief = Exchange(request=found["request"], held=held, pieces=found.get("pieces", ()))
            self._known.put(xxhash.xxh3_64_intdigest(source.whole, seed), brief)
        return found

    def _extended(
        self, source: _JsonText | _Listed, seed: int, limit: int | None
    ) -> tuple[Exchange | None, list[Part], int]:
        """The request as an earlier one and more, its new parts, and how many of its results are in brief."""
        for before, start in islice(source.turns(), _TURNS_BACK):
            key = xxhash.xxh3_64_intdigest(before, seed)
            if (earlier := self._known.get(key, Exchange)) is not None:
                self._known.discard(key)
                added = _visible_parts(source.parts(start), limit)
                found = extend_request(self._measurer, earlier, added)
                return found, added, len(earlier["held"]) if found and COMPACTION not in added else 0
        return None, [], 0

    def _whole(self, request: Iterable[Part], limit: int | None, continues: bool) -> Exchange | None:
        if not (parts := _visible_parts(request, limit)):
            return None
        if continues or not _lacks_history(parts):
            return describe_request(self._measurer, parts, continues=continues)
        return Exchange()


def visible(value: Any, limit: int | None) -> Any:
    """None for a value that telemetry hid or cut."""
    return None if is_hidden(value) or (isinstance(value, str) and len(value) == limit) else value


def _weight(found: Exchange) -> int:
    return min(_CAPACITY, _ENTRY_WEIGHT + len(found["held"]))


def _packed(parts: Sequence[Part]) -> memoryview | None:
    try:
        return memoryview(msgspec.msgpack.encode(parts))
    except (TypeError, ValueError, OverflowError, RecursionError):  # such a request is read whole
        return None


def _all_parts(request: JsonRequest) -> list[Part]:
    parts = list(request.parts(parsed(request.messages)))
    return [MessageText("system", request.system), *parts] if request.system and parts else parts


def _visible_parts(parts: Iterable[Part], limit: int | None) -> list[Part]:
    return [_visible_part(part, limit) for part in parts]


def _visible_part(part: Part, limit: int | None) -> Part:
    if isinstance(part, ToolResult) and visible(part.content, limit) is None:
        return part._replace(content=None)
    if isinstance(part, ToolRequest) and visible(part.arguments, limit) is None:
        return part._replace(arguments=None)
    if isinstance(part, MessageText) and is_hidden(part.text):
        return part._replace(text="")
    return part


def _lacks_history(request: Sequence[Part]) -> bool:
    """Providers refuse a result without its call. So if one opens the request, only new messages are shown."""
    first = next((part for part in request if isinstance(part, (ToolRequest, ToolResult))), None)
    return isinstance(first, ToolResult) and bool(first.call_id)
