"""Turns the visible request and reply of a model call into the fields of its `ModelCall`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal, TypedDict

from msgspec.structs import replace

from toolscope.measure import Measurer, digest, snapshot
from toolscope.measure.content import encode
from toolscope.measure.fingerprint import digest_texts
from toolscope.measure.json_text import parse_json
from toolscope.records import Held, Piece, RequestDigests, Size
from toolscope.sources.messages import (
    COMPACTION,
    MessageText,
    Part,
    ToolRequest,
    ToolResult,
    definitions_of,
    held_in,
    listed_definitions,
)
from toolscope.sources.pieces import Said, measured, said_in, summed, with_speech

_NO_MESSAGES = 1  # 0 would say that they were not seen


class Exchange(TypedDict, total=False):
    """Fields of a `ModelCall`. Those that the request and the reply do not show are absent."""

    held: tuple[Held, ...]
    issued: tuple[tuple[str, str], ...]
    definitions: tuple[tuple[str, int], ...]
    pieces: tuple[Piece, ...]
    user_tokens: int
    request: RequestDigests
    reply_digest: int
    user_digest: int
    last_text_digest: int
    compaction: Literal["none", "sent", "all"]


def describe_exchange(
    measurer: Measurer,
    request: Sequence[Part] | None,
    reply: Sequence[Part] = (),
    tools: Any = None,
    *,
    continues: bool = False,
) -> Exchange:
    """`request` is all of the request, its system prompt first, or None if it was not visible.

    With `continues`, the provider has the history, and `request` is only what is new.
    """
    asked = None if request is None else describe_request(measurer, request, continues=continues)
    return with_reply(measurer, asked, reply, tools)


def with_reply(measurer: Measurer, asked: Exchange | None, reply: Sequence[Part], tools: Any) -> Exchange:
    """Complete what `describe_request` found, if the request was visible."""
    fields = Exchange(**asked) if asked else Exchange()
    if definitions := listed_definitions(tools):
        fields["definitions"] = definitions_of(definitions, measurer)
    if definitions or asked:
        digests = fields.get("request", RequestDigests())
        fields["request"] = replace(digests, definitions=digest(encode(definitions)))
    if issued := tuple((part.call_id, part.tool) for part in reply if isinstance(part, ToolRequest)):
        fields["issued"] = issued
    if reply_digest := _turn_digest(reply):
        fields["reply_digest"] = reply_digest
    if "held" in fields and any(isinstance(part, ToolResult) and part.hosted for part in reply):
        # The model read these within this call, and no later request need show them.
        fields["held"] += held_in(reply, measurer)
    if COMPACTION in reply[:-1]:
        # The model answered from a summary. `held` still lists what the client sent.
        fields["compaction"] = "all"
    return fields


def describe_request(measurer: Measurer, request: Sequence[Part], *, continues: bool = False) -> Exchange:
    """The fields that follow from a request's messages alone."""
    first, start, end = _turns(request)
    fields = Exchange(held=held_in(request, measurer))
    if pieces := _pieces(measurer, (), request):
        fields["pieces"] = pieces
    if start < end or continues:
        fields.update(_last_words(measurer, request[start:end], request[end if start < end else 0 :]))
    if not continues:
        opening = _chain(_NO_MESSAGES, request[:first])
        fields["request"] = _digests(opening, _NO_MESSAGES, request[first:], start - first, end - first)
    return fields


def extend_request(measurer: Measurer, earlier: Exchange, added: Sequence[Part]) -> Exchange | None:
    """What `describe_request` gives for an earlier request with `added` after it.

    The earlier request must not end in a turn of the model's, which `added` might go on with.

    None when that cannot be told without reading the earlier request again.
    """
    first, start, end = _turns(added)
    if first or start == end or _answers_an_older_call(added):
        return None
    held, before = held_in(added, measurer), earlier["request"]
    fields = _last_words(measurer, added[start:end], added[end:])
    fields["held"] = held if COMPACTION in added else earlier["held"] + held
    if pieces := _pieces(measurer, earlier.get("pieces", ()), added):
        fields["pieces"] = pieces
    fields["request"] = _digests(before.opening, before.messages, added, start, end)
    return fields


def _answers_an_older_call(parts: Sequence[Part]) -> bool:
    unanswered: Counter[str] = Counter()  # calls with no id are counted together
    for part in parts:
        if isinstance(part, ToolRequest):
            unanswered[part.call_id] += 1
        elif isinstance(part, ToolResult):
            if not unanswered[part.call_id]:
                return True
            unanswered[part.call_id] -= 1
    return False


def in_brief(held: Held) -> Held:
    """A result that an earlier request of the task has described in full. Every later request repeats it."""
    if not held.call_id or (size := held.size) is None:
        return held
    brief = Size(
        chars=size.chars, tokens=size.tokens, basis=size.basis, digest=size.digest, truncation=size.truncation
    )
    return replace(held, size=brief, arguments=None)


def _last_words(measurer: Measurer, turn: Sequence[Part], after: Sequence[Part]) -> Exchange:
    fields = Exchange(last_text_digest=reduce(digest_texts, _texts(turn), 0))
    if said := _said(after):
        fields["user_tokens"] = sum(piece.tokens for piece in measured(measurer, said))
        fields["user_digest"] = reduce(with_speech, said, 0)
    return fields


def _pieces(measurer: Measurer, earlier: Sequence[Piece], parts: Sequence[Part]) -> tuple[Piece, ...]:
    """The provider ignores all before its own summary, but for the system prompt."""
    if COMPACTION in parts:
        cut = len(parts) - list(reversed(parts)).index(COMPACTION)
        before = (*earlier, *measured(measurer, _said(parts[:cut])))
        earlier, parts = [piece for piece in before if piece.part == "system"], parts[cut:]
    # An empty text must not take a place in the order, or that would depend on where an earlier request ended.
    return summed(*earlier, *(piece for piece in measured(measurer, _said(parts)) if piece.tokens))


def _said(parts: Sequence[Part]) -> list[Said]:
    return [said for part in parts if isinstance(part, MessageText) for said in said_in(part)]


def _digests(opening: int, so_far: int, parts: Sequence[Part], start: int, end: int) -> RequestDigests:
    """`start` and `end` are those of the model's last turn in `parts`."""
    earlier = _chain(so_far, parts[:start])
    return RequestDigests(
        opening=opening,
        messages=_chain(earlier, parts[start:]),
        earlier=earlier if start < end else 0,
        last_turn=_turn_digest(parts[start:end]),
    )


def _chain(so_far: int, parts: Sequence[Part]) -> int:
    """A hash that can be continued with more parts."""
    for mark in filter(None, map(_mark, parts)):
        so_far = digest(f"{so_far} {mark}")
    return so_far


def is_the_models(part: Part) -> bool:
    if isinstance(part, MessageText):
        return part.role in ("assistant", COMPACTION.role)
    return isinstance(part, ToolRequest) or part.hosted


def _turns(parts: Sequence[Part]) -> tuple[int, int, int]:
    """Where the model's first turn starts, and where its last one starts and ends. With none, all are the end."""
    first = next((index for index, part in enumerate(parts) if is_the_models(part)), len(parts))
    end = len(parts)
    while end > first and not is_the_models(parts[end - 1]):
        end -= 1
    start = end
    while start > first and is_the_models(parts[start - 1]):
        start -= 1
    return first, start, end


def _texts(turn: Sequence[Part]) -> list[str]:
    return [part.text for part in turn if isinstance(part, MessageText)]


def _turn_digest(turn: Sequence[Part]) -> int:
    """Equal for a reply and for its copy in the next request, whatever a loop changes in copying it.

    Many loops drop the text beside tool calls, join blocks, or write the arguments out anew.
    """
    calls = [
        (part.call_id, part.tool, _parsed(part.arguments)) for part in turn if isinstance(part, ToolRequest)
    ]
    if calls:
        return digest(encode(calls, sort_keys=True))
    text = "".join("".join(_texts(turn)).split())
    return digest(text) if text else 0


def _parsed(arguments: Any) -> Any:
    return (parse_json(arguments, arguments) if isinstance(arguments, (str, bytes)) else arguments) or {}


def _mark(part: Part) -> str:
    """A part, short enough that a long history is cheap to hash."""
    if isinstance(part, MessageText):
        return f"{part.role} {digest(part.text)}\n" if part.text else ""
    if isinstance(part, ToolRequest):
        written = part.arguments if isinstance(part.arguments, (str, bytes)) else encode(part.arguments)
        return f"call {part.call_id} {part.tool} {digest(written)}\n"
    content = None if part.content is None else snapshot(part.content)
    return f"result {part.call_id} {content and (digest(content.body), content.media_bytes)}\n"
