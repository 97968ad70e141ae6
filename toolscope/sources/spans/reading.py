"""What a dialect makes of a span, before anything is measured, and the helpers that dialects share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from toolscope.lookup import lookup
from toolscope.measure import Content, snapshot
from toolscope.measure.content import is_blocks
from toolscope.measure.json_text import parse_json
from toolscope.measure.usage import Usage
from toolscope.sources.messages import Part

_PLACEHOLDERS = ("__redacted__", "<redacted>", "[redacted]", "***", "<not specified>", "<not serializable>")
_SCRUBBED = "[Scrubbed due to "
_MCP_KEYS = {"content", "structuredContent", "isError", "resultType", "_meta"}


class Excerpt(NamedTuple):
    """What telemetry kept of a result: its start, its size, or both."""

    head: str = ""
    chars: int | None = None
    bytes: int | None = None
    tokens: int | None = None


class ToolSpan(NamedTuple):
    tool: str
    call_id: str = ""
    arguments: Any = None  # a value or JSON text; None is unknown
    result: Any = None  # anything that `Measurer.result` takes, or an `Excerpt`; None is unknown
    failed: bool = False
    agent: str = ""
    connection: str = ""
    context: str = ""


class JsonRequest(NamedTuple):
    """A request whose messages are in one attribute. They are parsed late, and only as far as they are new."""

    messages: Any
    parts: Callable[[Any], Iterable[Part]]  # reads a list of messages, each by itself
    system: str = ""


class ModelSpan(NamedTuple):
    usage: Usage
    provider: str = ""
    request: Sequence[Part] | JsonRequest | None = None  # None unless the messages are all there
    reply: Sequence[Part] = ()
    whole_reply: bool = (
        True  # False when it lacks something that the next request will have, such as call ids
    )
    tools: Any = None  # the list of definitions
    previous_response_id: str = ""
    compacted: bool = False
    streamed: bool = False
    attribute_limit: int | None = None  # see `cut_at`
    unbilled_requests: int = 0
    agent: str = ""
    context: str = ""


class Step(NamedTuple):
    """A span above the calls. Its usage repeats theirs, so it has none. Only an agent's own span names it."""

    agent: str = ""


Reading = ToolSpan | ModelSpan | Step


def is_hidden(value: Any) -> bool:
    """Whether this is a placeholder for content that was switched off or scrubbed."""
    return isinstance(value, str) and (value[:32].lower() in _PLACEHOLDERS or value.startswith(_SCRUBBED))


def parsed(value: Any) -> Any:
    """An attribute that may be structured or JSON text. None when it is neither, as after a cut."""
    if not isinstance(value, str):
        return value
    return parse_json(value, lenient=value.endswith(("}", "]")))


def cut_at(text: Any, document: Any) -> int | None:
    """The SDK cuts long values without a mark. JSON that no longer parses gives its limit away."""
    return len(text) if document is None and isinstance(text, str) and text.startswith(("{", "[")) else None


def unquoted(value: Any) -> Any:
    """A result that was passed through a JSON encoder: text comes out of its quotes."""
    if isinstance(value, str) and value.startswith('"') and isinstance(text := parse_json(value), str):
        return text
    return value


def returned(value: Any) -> Any:
    """The same, where the tool may have passed on an MCP result. The model gets that result's blocks."""
    if isinstance(value, str) and value.startswith(('{"content":', '{"_meta":')):
        result = parsed(value)
        if isinstance(result, dict) and is_blocks(result.get("content")) and result.keys() <= _MCP_KEYS:
            return snapshot({"content": result["content"], "isError": result.get("isError")})
    return unquoted(value)


def compact(value: Any) -> Any:
    """A structured result, for a framework that sends it as JSON without spaces."""
    if value is None or isinstance(value, str) or (content := snapshot(value)) is None:
        return value
    return Content(content.body.decode(), *content[1:]) if isinstance(content.body, bytes) else content


def members(value: Any) -> list[Mapping[str, Any]]:
    """The objects in a list; none in anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, (list, tuple)) else []


def name(holder: Any, *paths: str) -> str:
    value = lookup(holder, *paths)
    return str(value) if isinstance(value, (str, int)) else ""


def indexed(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """A list that was flattened to `{prefix}0.key`, `{prefix}1.key`, and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
