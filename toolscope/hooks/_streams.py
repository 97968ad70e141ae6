"""Puts a streamed reply together again, as the document that it would have been without streaming."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from toolscope.lookup import lookup, lookup_list

_KEPT = (
    *("id", "model", "output", "error", "service_tier", "context_management"),
    *("responseId", "modelVersion", "usageMetadata", "serviceTier", "trace"),
)


class _StreamedBlock:
    """A content block or tool call: what its first event said, and the pieces of its text or arguments."""

    def __init__(self, start: Any) -> None:
        self.start = start if isinstance(start, dict) else {}
        self.pieces: list[str] = []

    def add(self, piece: Any) -> None:
        if isinstance(piece, str):
            self.pieces.append(piece)

    def whole(self) -> dict[str, Any]:
        if not (text := "".join(self.pieces)):
            return self.start
        kind = self.start.get("type")
        return {
            **self.start,
            "text" if kind == "text" else "content" if kind == "compaction" else "input": text,
        }


def assemble(events: Iterable[Any]) -> dict[str, Any]:
    """From as many events as arrived, of OpenAI, Anthropic, Gemini or Bedrock."""
    document: dict[str, Any] = {}
    blocks: dict[str, _StreamedBlock] = {}
    for event in events:
        whole = lookup(event, "response", "message", "metadata") or event
        document.update({key: value for key in _KEPT if (value := lookup(whole, key))})
        if isinstance(usage := lookup(whole, "usage"), dict):
            # Anthropic's counts are cumulative, and its first event has only a start of the output.
            known = {name: value for name, value in usage.items() if value}
            if lookup(event, "type") == "message_start":
                known.pop("output_tokens", None)
            zeros = {name: value for name, value in usage.items() if value == 0}
            document["usage"] = {**zeros, **document.get("usage", {}), **known}
        if lookup(event, "type") == "error":
            document["error"] = True
        for add_blocks in (_add_chat, _add_anthropic, _add_gemini, _add_bedrock):
            add_blocks(event, blocks)
    return {**document, "role": "assistant", "content": [block.whole() for block in blocks.values()]}


def _add_chat(event: Any, blocks: dict[str, _StreamedBlock]) -> None:
    for choice in lookup_list(event, "choices"):
        if lookup(choice, "index"):
            continue  # a loop goes on from the first choice
        if text := lookup(choice, "delta.content"):
            blocks.setdefault("text", _StreamedBlock({"type": "text"})).add(text)
        for call in lookup_list(choice, "delta.tool_calls"):
            key = f"call {lookup(call, 'index')}"
            if name := lookup(call, "function.name", "custom.name"):
                call_id = lookup(call, "id")
                if key in blocks and call_id and call_id != blocks[key].start["id"]:
                    blocks[f"earlier {len(blocks)}"] = blocks[key]  # some servers give every call index 0
                    del blocks[key]
                blocks.setdefault(key, _StreamedBlock({"type": "tool_use", "id": call_id, "name": name}))
            if key in blocks:
                blocks[key].add(lookup(call, "function.arguments", "custom.input"))


def _add_anthropic(event: Any, blocks: dict[str, _StreamedBlock]) -> None:
    if start := lookup(event, "content_block"):
        blocks[str(lookup(event, "index"))] = _StreamedBlock(start)
    elif (delta := lookup(event, "delta")) and (block := blocks.get(str(lookup(event, "index")))):
        block.add(lookup(delta, "text", "partial_json", "content"))


def _add_gemini(event: Any, blocks: dict[str, _StreamedBlock]) -> None:
    for candidate in lookup_list(event, "candidates")[:1]:
        for part in lookup_list(candidate, "content.parts"):
            blocks[str(len(blocks))] = _StreamedBlock(part)


def _add_bedrock(event: Any, blocks: dict[str, _StreamedBlock]) -> None:
    if (change := lookup(event, "contentBlockStart", "contentBlockDelta")) is None:
        return
    key = str(lookup(change, "contentBlockIndex"))
    if call := lookup(change, "start.toolUse"):
        blocks[key] = _StreamedBlock(
            {"type": "tool_use", "id": lookup(call, "toolUseId"), "name": lookup(call, "name")}
        )
    elif piece := lookup(change, "delta.text", "delta.toolUse.input"):
        blocks.setdefault(key, _StreamedBlock({"type": "text"})).add(piece)
