"""Reads the values that many logs have: usage, costs, roles and text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from toolscope.measure import identity_hash
from toolscope.measure.content import encode
from toolscope.measure.contradictions import mended
from toolscope.measure.usage import Usage, as_count
from toolscope.records import BilledPass
from toolscope.sources.source import UnknownRole

_MOST_USD = 1e6
_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "exit")
_OTHER_ROLES = {"ai": "assistant", "model": "assistant", "human": "user"}


def usage_of(
    *,
    input_tokens: Any,
    output_tokens: Any,
    cache_read: Any = None,
    cache_write: Any = None,
    cache_write_1h: Any = None,
    thinking: Any = None,
    cache_apart: bool = False,
) -> Usage:
    """Usage from a log's own counts. `cache_apart` says that `input_tokens` leaves the cache out.

    Harnesses write zeros when the provider reported nothing, so an input of zero is unknown.
    """
    sent, read, written = as_count(input_tokens), as_count(cache_read), as_count(cache_write)
    if cache_apart and sent is not None:
        sent = as_count(sent + (read or 0) + (written or 0))
    if not sent:
        return Usage()
    usage = Usage(
        input_tokens=sent,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=as_count(cache_write_1h) or None,
        output_tokens=as_count(output_tokens),
    )
    if thinking_tokens := as_count(thinking):  # a part of the output
        usage["thinking_tokens"] = thinking_tokens
    return mended(usage)


def as_totals(usages: Iterable[Usage]) -> tuple[BilledPass, ...]:
    return tuple(
        msgspec.convert({**usage, "kind": "total"}, BilledPass)
        for usage in usages
        if usage.get("input_tokens")
    )


def text_of(content: Any) -> str:
    """The text of a message's content, which may be a string or a list of blocks. Reasoning is left out."""
    blocks = content if isinstance(content, list) else [content]
    texts = (
        block.get("text") if isinstance(block, dict) and not block.get("thought") else block
        for block in blocks
    )
    return "\n".join(text for text in texts if isinstance(text, str))


def with_images(text: str, urls: Iterable[Any]) -> list[Any]:
    """A result's text and images, as blocks."""
    return [{"type": "text", "text": text}, *({"type": "image_url", "image_url": url} for url in urls)]


def root_of(session: str, parent_of: Callable[[str], Any]) -> str:
    """The session from which this one descends, or itself."""
    seen = {session}
    while (parent := parent_of(session)) and parent not in seen:  # a damaged store may have a cycle
        seen.add(session := parent)
    return session


def stated_usd(cost: Any) -> float | None:
    """What a log says that a call cost. Harnesses write zero for a model whose price they do not know."""
    try:
        return float(cost) if cost is not True and 0 < float(cost) <= _MOST_USD else None
    except (TypeError, ValueError, OverflowError):
        return None


def with_plain_role(message: dict[str, Any]) -> dict[str, Any]:
    """The message, with its role as OpenAI spells it."""
    role = message.get("role")
    if role is None or role in _ROLES:
        return message
    plain = role.strip().lower()
    if plain not in _ROLES and plain not in _OTHER_ROLES:
        raise UnknownRole(role)
    return {**message, "role": _OTHER_ROLES.get(plain, plain)}


def opening_of(messages: Iterable[Any], is_reply: Callable[[Any], bool]) -> list[Any]:
    """The messages up to the first reply, and that reply. An iterator is left at the next one."""
    opening = []
    for message in messages:
        opening.append(message)
        if is_reply(message):
            break
    return opening


def run_name(opening: Any) -> str:
    """A short name that tells one run from another by its opening, which stays the same while the log grows."""
    return f"{identity_hash(encode(opening, sort_keys=True)):016x}"[-8:]
