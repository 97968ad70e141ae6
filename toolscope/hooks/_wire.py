"""Reads requests and replies in the providers' own formats, in the background."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from toolscope.hooks._jobs import Prompt
from toolscope.hooks._streams import assemble
from toolscope.lookup import lookup, lookup_list, lookup_text
from toolscope.measure.json_text import parse_json
from toolscope.measure.usage import read_usage
from toolscope.sources.messages import COMPACTION, Part, parts_of

_EVENT = re.compile(rb"^data: ?(\{.*)", re.MULTILINE)


class WireRequest:
    """The body that the client built, so it is exactly what was sent, and needs no copying."""

    def __init__(self, body: str | bytes) -> None:
        self._body, self.weight = body, len(body)

    def read(self) -> Prompt:
        body = parse_json(self._body)
        # A thread or a stored conversation, like a previous response, holds what the earlier calls held.
        earlier = lookup_text(
            body, "previous_response_id", "thread.previous_message_id", "conversation.id", "conversation"
        )
        fields = {"model": lookup_text(body, "model"), "previous_response_id": earlier}
        return Prompt(request_parts(body), lookup(body, "tools", "functions", "toolConfig.tools"), fields)


class WireReply:
    """A JSON document, or as much of an event stream as arrived."""

    def __init__(self, body: str | bytes) -> None:
        self._body, self.weight = body, len(body)

    def read(self) -> dict[str, Any]:
        body = self._body.encode("utf-8", "replace") if isinstance(self._body, str) else self._body
        if body.lstrip().startswith(b"{"):
            return read_reply(parse_json(body))
        return read_reply(assemble(map(parse_json, _EVENT.findall(body))))


class StreamedEvents:
    """The events of a stream that a client has already taken apart."""

    def __init__(self, as_json: Callable[[Any], str | bytes]) -> None:
        self._as_json, self.weight = as_json, 0
        self._events: list[str | bytes] = []

    def add(self, event: Any) -> None:
        self._events.append(self._as_json(event))
        self.weight += len(self._events[-1])

    def read(self) -> dict[str, Any]:
        return read_reply(assemble(map(parse_json, self._events)))


def request_parts(body: Any) -> list[Part] | None:
    """The system prompt and the messages, or None if the body has no messages."""
    items = lookup(body, "messages", "input", "contents")
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if not isinstance(items, list):
        return None
    system = {"role": "system", "content": lookup(body, "system", "instructions", "systemInstruction.parts")}
    return [part for item in (system, *items) for part in parts_of(item)]


def read_reply(document: Any) -> dict[str, Any]:
    """Fields of the `ModelCall`, with the parts of the model's turn under "said"."""
    first_choice = (
        lookup(one, "message", "content") for one in lookup_list(document, "choices", "candidates")[:1]
    )
    turn = (document, *first_choice, lookup(document, "output.message"))
    said = [part for message in turn for part in parts_of(message)]
    # OpenAI does not say whether the usage is from before or after its compaction, so later calls decide.
    items = (item for item in lookup_list(document, "output") if lookup(item, "role") in (None, "assistant"))
    said += (part for item in items for part in parts_of(item) if part != COMPACTION)
    fields = {**read_usage(document), "said": said, "usage_gap": "error" if lookup(document, "error") else ""}
    if routed := lookup_text(document, "trace.promptRouter.invokedModelId"):  # Bedrock chose the model
        fields["model"] = routed
    return fields
