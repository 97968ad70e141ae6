"""Which of a result's two copies, `content` or `structuredContent`, the model gets. The client decides."""

from __future__ import annotations

from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import Content, snapshot
from toolscope.measure.content import compact_json, encode, is_blocks

Fields = dict[str, Any]

# Claude Code and Codex, by the names that they give a server.
_SEND_STRUCTURED = ("claude-code", "codex-mcp-client")
_CLIENT_INFO = "io.modelcontextprotocol/clientInfo"


def client_name(params: Any) -> str:
    """From the handshake's parameters or, since revision 2026-07-28, from any request's."""
    meta = lookup(params, "_meta")
    name = lookup(meta.get(_CLIENT_INFO) if isinstance(meta, dict) else None, "name")
    return name if isinstance(name := name or lookup(params, "clientInfo.name"), str) else ""


def as_sent(result: Fields, client: str) -> tuple[Content | None, bool]:
    """What the model gets, and whether that is a guess: the larger copy, for a client that we do not know."""
    fields = visible(result)
    blocks, structured = snapshot(fields), fields["structuredContent"]
    if blocks is None or structured is None or blocks.error:
        return blocks, False
    known = client.partition(" ")[0] in _SEND_STRUCTURED  # a bridge may add its own name after a space
    if not fields["content"] and not known:
        return blocks, False
    text, copy = blocks.text(), compact_json(structured)
    # This is how the SDKs wrap a tool that returns text.
    repeats = isinstance(structured, dict) and list(structured.values()) == [text]
    if not known and (repeats or len(copy) <= len(text)):
        return blocks, not repeats and copy != text
    return blocks._replace(body=copy, structured_chars=0, wraps_text=repeats), not known


def visible(result: Fields) -> Fields:
    """A `tools/call` result as the measurer knows it. `structuredContent` stands apart, so it counts once."""
    blocks = result.get("content")
    return {
        "content": [_known_block(block) for block in blocks] if isinstance(blocks, list) else [],
        "structuredContent": result.get("structuredContent"),
        "isError": result.get("isError"),
    }


def _known_block(block: Any) -> Any:
    if is_blocks([block]):
        return block
    text = block.get("text") if isinstance(block, dict) else None
    return {"type": "text", "text": text if isinstance(text, str) else Content(encode(block)).text()}
