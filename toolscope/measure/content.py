"""What a model would get from a tool's return value.

`snapshot` is the only measuring done in the agent's own thread: a mutable result has to be copied before
the agent can change it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from toolscope.measure.encoding import describe, is_data
from toolscope.measure.encoding import encode as encode

_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text", "text-plain"})
_MEDIA_BLOCKS = frozenset(
    {"image", "image_url", "input_image", "audio", "input_audio", "video", "document", "file", "input_file"}
    | {"blob", "binary", "media", "image-data", "file-data", "image-url", "file-url"}
)
_PAYLOAD_KEYS = (
    *("data", "base64", "blob", "bytes", "file_data", "image_url", "source", "file", "input_audio"),
    *("resource", "inline_data", "inlineData", "image", "document"),
)
# Bedrock and Gemini blocks have no type: their one key says what they are.
_UNTYPED_MEDIA = frozenset({"image", "document", "video", "inline_data", "inlineData"})
# A row of data may have a block's `type` too. It gives itself away by a key that no block has.
_COMMON_KEYS = frozenset(
    {"type", "kind", "id", "index", "annotations", "cache_control", "citations", "_meta", "meta", "extras"}
    | {"providerOptions"}
)
_MIME_KEYS = ("mime_type", "mimeType", "media_type", "mediaType", "format")
_MEDIA_KEYS = frozenset(
    {*_COMMON_KEYS, *_PAYLOAD_KEYS, *_MIME_KEYS, "url", "file_id", "file_url", "filename", "detail"}
    | {"title", "context", "source_type", "metadata", "identifier", "vendor_metadata"}
)
_BLOCK_KEYS = {
    **dict.fromkeys(_TEXT_BLOCKS, _COMMON_KEYS | {"text", "logprobs"}),
    **dict.fromkeys(_MEDIA_BLOCKS, _MEDIA_KEYS),
    "text-plain": _MEDIA_KEYS | {"text"},
    "resource": _COMMON_KEYS | {"resource"},
    "resource_link": _COMMON_KEYS | {"uri", "name", "title", "description", "size", "icons", *_MIME_KEYS},
    "tool_reference": _COMMON_KEYS | {"tool_name"},
    "search_result": _COMMON_KEYS | {"source", "title", "content"},
}
_VERCEL_OUTPUTS = ("text", "json", "content", "error-text", "error-json")
# Blocks that the model reads as their JSON, each with the key that it cannot do without.
_REFERENCES = {"resource_link": "uri", "tool_reference": "tool_name", "search_result": "content"}
_BASE64 = re.compile(r"[A-Za-z0-9+/_\r\n-]+={0,2}\s*")
_DATA_URL = re.compile(r"data:[^,\s]{0,200},")
_SAMPLE_CHARS = 200
# Any word is valid base64, so a payload shorter than this has to be declared as such.
_UNDECLARED_CHARS = 100
_BINARY = re.compile(rb"\A%PDF-|[\x00-\x06\x0e-\x1a\x1c-\x1f]")


class Content(NamedTuple):
    body: str | bytes  # bytes are compact JSON, spaced out later as `json.dumps` would
    media_count: int = 0
    media_bytes: int = 0
    structured_chars: int = 0
    media_duplicated: bool = False
    error: bool = False
    wraps_text: bool = False  # the body is a JSON object whose one value is the result's text

    def text(self) -> str:
        if isinstance(self.body, str):
            return self.body
        return msgspec.json.format(self.body, indent=0).decode()


class _Media(NamedTuple):
    size: int
    sample: str = ""


def snapshot(value: Any) -> Content | None:
    """An immutable copy of what a model would get, or None for an iterator, which is never consumed."""
    if isinstance(value, str):
        return Content(str.__str__(value))
    if isinstance(value, Content):
        return value
    if isinstance(value, BaseException):
        return Content(f"{type(value).__name__}: {describe(value)}", error=True)
    if isinstance(value, Iterator) or hasattr(type(value), "__anext__") or hasattr(type(value), "__await__"):
        return None
    if (envelope := _from_envelope(value) or _from_vercel(value) or _from_llama_index(value)) is not None:
        return envelope
    if (parts := _parts(value)) is not None:
        return _join(parts)
    if type(value).__module__ != "builtins" and not is_data(value):
        return Content(describe(value))
    return Content(encode(value))


def is_blocks(value: Any) -> bool:
    """Whether this is a content block, or a list of them."""
    return bool(_parts(value))


def content_of(value: Any) -> str | None:
    """The field that holds the content, when this is an MCP result or a framework's own result object."""
    if _from_envelope(value) is None:
        return None
    return "return_value" if type(value).__name__ == "ToolReturn" else "content"


def compact_json(value: Any) -> str:
    """A value as a JavaScript or Rust program would write it."""
    return encoded if isinstance(encoded := encode(value), str) else encoded.decode()


def _fields(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def _get(value: Any, *names: str) -> Any:
    fields = _fields(value)
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _from_envelope(value: Any) -> Content | None:
    """The content of an MCP result or of a framework's own result object."""
    name = type(value).__name__
    if name == "ToolMessage" and (inner := snapshot(value.content)):
        return inner._replace(error=_get(value, "status") == "error")
    if name == "ToolReturn":
        return snapshot(_get(value, "return_value"))
    if isinstance(value, dict):
        known = ("content", "structuredContent", "isError", "resultType", "_meta")
        if "content" not in value or not all(key in known for key in value):
            return None
    elif name not in ("CallToolResult", "ToolResult"):
        return None
    blocks = _get(value, "content")
    if not isinstance(blocks, list) or (parts := _parts(blocks) if blocks else []) is None:
        return None
    content = _join(parts)._replace(error=bool(_get(value, "isError", "is_error")))
    if (structured := _get(value, "structuredContent", "structured_content")) is None:
        return content
    copy = Content(encode(structured))
    if not blocks:
        return copy._replace(error=content.error)
    text = copy.text()
    duplicated = any(isinstance(part, _Media) and part.sample and part.sample in text for part in parts)
    return content._replace(structured_chars=len(text), media_duplicated=duplicated)


def _from_vercel(value: Any) -> Content | None:
    """The content of a tool's output in the Vercel AI SDK, which sends JSON without spaces."""
    if type(value) is not dict or len(value) > 3 or value.keys() - {"providerOptions"} != {"type", "value"}:
        return None
    kind, inner = value["type"], value["value"]
    if kind == "content":
        return _join(parts) if isinstance(inner, list) and (parts := _parts(inner)) else None
    if kind not in _VERCEL_OUTPUTS or not (kind.endswith("json") or isinstance(inner, str)):
        return None
    return Content(compact_json(inner) if kind.endswith("json") else inner, error=kind.startswith("error"))


def _from_llama_index(value: Any) -> Content | None:
    """The content of LlamaIndex's `ToolOutput`, which also holds the arguments and a second copy."""
    fields = _fields(value)
    if not ("raw_input" in fields and "raw_output" in fields and "tool_name" in fields):
        return None
    blocks = fields.get("blocks")
    parts = map(_llama_index_block, blocks) if isinstance(blocks, list) else [str(fields.get("content", ""))]
    return _join(list(parts))._replace(error=fields.get("is_error") is True)


def _llama_index_block(block: Any) -> str | _Media:
    if isinstance(text := _get(block, "text"), str):
        return text
    data = _get(block, "image", "audio", "video", "data")
    if isinstance(data, bytes):  # it keeps media in base64, even as bytes
        return _Media(len(data) * 3 // 4 - data[-2:].count(b"="))
    return _encoded(data, 0) if isinstance(data, str) else _Media(0)


def _parts(value: Any) -> list[str | _Media] | None:
    """The text and media of a content block or a list of them; None for ordinary data."""
    parts: list[str | _Media] = []
    blocks = 0
    for item in value if isinstance(value, list) else (value,):
        part = item if isinstance(item, str) else _block(item)
        if part is None:
            return None
        blocks += part is not item
        parts.append(part)
    return parts if blocks else None


def _block(block: Any) -> str | _Media | None:
    if isinstance(block, (bytes, bytearray, memoryview)):
        return _text_or_media(bytes(block))
    kind = _get(block, "type", "kind")
    if not isinstance(kind, str):
        if isinstance(block, dict) and len(block) == 1 and block.keys() <= _UNTYPED_MEDIA:
            return _payload(block) if isinstance(next(iter(block.values())), dict) else None
        return _payload(block) if type(block).__name__ in ("Image", "Audio") else None
    if kind not in _BLOCK_KEYS or not _has_only(block, _BLOCK_KEYS[kind]):
        return None
    if kind in _TEXT_BLOCKS:
        return text if isinstance(text := _get(block, "text"), str) else None
    if kind == "resource":
        text = _get(_get(block, "resource"), "text")
        return text if isinstance(text, str) else _payload(block)
    if kind in _REFERENCES:
        return None if _get(block, _REFERENCES[kind]) is None else Content(encode(block)).text()
    if kind == "document" and _get(source := _get(block, "source"), "type") == "text":
        return str(_get(source, "data"))
    return _payload(block)


def _has_only(block: Any, keys: frozenset[str]) -> bool:
    fields = _fields(block)
    others = (name for name in fields.keys() - keys if not str(name).startswith("_") or fields is block)
    return isinstance(fields.get("id"), (str, type(None))) and all(fields[name] is None for name in others)


def _text_or_media(data: bytes) -> str | _Media:
    try:
        return _Media(len(data)) if _BINARY.search(data, 0, 4096) else data.decode()
    except UnicodeDecodeError:
        return _Media(len(data))


def _payload(holder: Any, depth: int = 0) -> _Media | None:
    """The media in a block. A row that only has `"type": "file"` holds none, and stays data."""
    fields = _fields(holder)
    key = next((key for key in (*_PAYLOAD_KEYS, "url", "file_id") if fields.get(key) is not None), None)
    if key is None or depth > 3:
        return None
    inner = fields[key]
    if isinstance(inner, (bytes, bytearray)):
        return _Media(len(inner))
    if not isinstance(inner, str):
        return _payload(inner, depth + 1)
    if prefix := _DATA_URL.match(inner):
        return _encoded(inner, prefix.end())
    if key in ("url", "file_id", "image_url"):
        # Rows have links too, so only a block's own wrapping makes one media.
        linked = key == "image_url" or fields.get("type") in ("image-url", "file-url")
        wrapped = linked or (depth and fields.keys() <= _MEDIA_KEYS)
        return _Media(0) if wrapped and (key == "file_id" or "://" in inner[:16]) else None
    declared = key in ("base64", "blob", "bytes", "file_data") or _get(holder, *_MIME_KEYS)
    if key == "source" or not (declared or len(inner) >= _UNDECLARED_CHARS):
        return None
    return _encoded(inner, 0) if _BASE64.fullmatch(inner, 0, _SAMPLE_CHARS) else None


def _encoded(text: str, start: int) -> _Media:
    return _Media((len(text) - start) * 3 // 4 - text[-2:].count("="), text[start : start + _SAMPLE_CHARS])


def _join(parts: list[str | _Media]) -> Content:
    media = [part.size for part in parts if isinstance(part, _Media)]
    return Content("\n".join(part for part in parts if isinstance(part, str)), len(media), sum(media))
