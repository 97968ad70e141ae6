"""Which of a result's two copies, `content` or `structuredContent`, the model gets. The client decides."""

from __future__ import annotations

from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import Content, snapshot
from toolscope.measure.content import compact_json, encode, is_blocks
from toolscope.measure.exact_json import write_exactly

Fields = dict[str, Any]

# Clients, by the names that they give a server.
_CLAUDE_CODE, _CODEX = "claude-code", "codex-mcp-client"
_CLIENT_INFO = "io.modelcontextprotocol/clientInfo"


def client_name(params: Any) -> str:
    """From the handshake's parameters or, since revision 2026-07-28, from any request's."""
    meta = lookup(params, "_meta")
    name = lookup(meta.get(_CLIENT_INFO) if isinstance(meta, dict) else None, "name")
    return name if isinstance(name := name or lookup(params, "clientInfo.name"), str) else ""


def only_forwards_structured(client: str) -> bool:
    """Whether the structured copy goes to the model and nowhere else. In Codex, a script may compute with it."""
    return _product(client) == _CLAUDE_CODE


def as_text_only(result: Fields) -> Fields:
    """The result with its structured copy in place of its text, which such a client would not have sent."""
    structured = result["structuredContent"]
    media = [block for block in visible(result)["content"] if block.get("type") != "text"]
    # The SDKs put what is not an object under this key.
    is_wrapped = isinstance(structured, dict) and list(structured) == ["result"]
    value = structured["result"] if is_wrapped and structured["result"] else structured
    text = {"type": "text", "text": value if isinstance(value, str) else write_exactly(value)}
    others = {key: field for key, field in result.items() if key != "structuredContent"}
    return {**others, "content": [text, *media]}


def as_sent(result: Fields, client: str) -> tuple[Content | None, bool]:
    """What the model gets, and whether that is a guess: the larger copy, for a client that we do not know."""
    fields = visible(result)
    blocks, structured = snapshot(fields), fields["structuredContent"]
    if blocks is None or structured is None or blocks.error:
        return blocks, False
    known = _product(client) in (_CLAUDE_CODE, _CODEX)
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


def _product(client: str) -> str:
    return client.partition(" ")[0]  # a bridge may add its own name after a space


def _known_block(block: Any) -> Any:
    if is_blocks([block]):
        return block
    text = block.get("text") if isinstance(block, dict) else None
    return {"type": "text", "text": text if isinstance(text, str) else Content(encode(block)).text()}
