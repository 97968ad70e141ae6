"""What Codex sends, where that is not simply its rollout's items: its tools, and a result after its cut."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.measure import Measurer
from toolscope.sources.log_values import compact_json
from toolscope.sources.logs.codex_tools import qualified

_BYTES_PER_TOKEN = 4
# Codex lets a result exceed `tool_output_token_limit` by this factor, and logs the product.
LIMIT_MARGIN = 1.2


def tool_definitions(tools: Any, measurer: Measurer, namespace: str = "") -> Iterator[tuple[str, int]]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from tool_definitions(tool["tools"], measurer, tool["name"])
        elif not tool.get("defer_loading"):
            name = qualified(namespace, tool.get("name") or tool["type"])
            yield name, measurer.repeated(compact_json(tool))


def as_sent(output: Any, limit: int) -> Any:
    """A result as Codex cuts it to `limit` tokens when it builds a request. The same object if it fits."""
    if isinstance(output, str):
        return output if _tokens(output) <= limit else _without_middle(output, limit)
    if not isinstance(output, list) or sum(_tokens(item.get("text") or "") for item in output) <= limit:
        return output
    sent, omitted = [], 0
    for item in output:
        if not (text := item.get("text")):
            sent.append(item)
        elif limit > 0:
            sent.append({**item, "text": as_sent(text, limit)})
            limit -= _tokens(text)
        else:
            omitted += 1
    return [*sent, {"type": "input_text", "text": f"[omitted {omitted} text items ...]"}] if omitted else sent


def _without_middle(text: str, limit: int) -> str:
    raw, half = text.encode("utf-8", "replace"), limit * _BYTES_PER_TOKEN // 2
    head, tail = (part.decode("utf-8", "ignore") for part in (raw[:half], raw[len(raw) - half :]))
    return f"{head}…{_tokens(text) - limit} tokens truncated…{tail}"


def _tokens(text: str) -> int:
    return -(-len(text.encode("utf-8", "replace")) // _BYTES_PER_TOKEN)
