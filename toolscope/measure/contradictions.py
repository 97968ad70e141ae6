"""Usage that contradicts itself is read in the one way that adds up, and is marked as mended."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from toolscope.records import MAX_COUNT

# No reply is this long, so a total that is further off counts something else, such as the whole conversation.
_MOST_THINKING_TOKENS = 200_000

U = TypeVar("U")


def mended(usage: U, total: int | None = None) -> U:
    """`usage` has a `ModelCall`'s fields, and is changed in place. `total` is its stated input plus output."""
    fields = cast("dict[str, Any]", usage)
    sent, output = fields.get("input_tokens"), fields.get("output_tokens")
    if not sent or fields.get("passes"):
        return usage
    cached = (fields.get("cache_read_tokens") or 0) + (fields.get("cache_write_tokens") or 0)
    if cached and (sent < cached or total == sent + cached + (output or 0)):
        sent = min(MAX_COUNT, sent + cached)
        fields.update(input_tokens=sent, mended="cache")
    if total is None or output is None or (surplus := total - sent - output) <= 0:
        return usage
    if "claude" in fields.get("model", "").lower():  # its output always includes its thinking
        fields.update(input_tokens=sent + surplus, mended="input")
    elif surplus <= _MOST_THINKING_TOKENS:
        fields.update(output_tokens=output + surplus, thinking_tokens=surplus, mended="thinking")
    return usage
