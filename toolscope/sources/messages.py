"""Reads chat messages in the wire formats of OpenAI (Chat and Responses), Anthropic, Gemini and Bedrock."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolscope.lookup import lookup
from toolscope.measure import Content, Measurer, snapshot
from toolscope.measure.content import encode
from toolscope.records import Held

_CALL_ITEMS = (
    *("function_call", "custom_tool_call", "local_shell_call", "shell_call", "computer_call"),
    *("apply_patch_call", "tool_search_call"),
)
_CALL_BLOCKS = ("tool_use", "mcp_tool_use", "server_tool_use")
_FAILED = ("error", "failed")


class ToolRequest(NamedTuple):
    """The model asks for a tool call."""

    call_id: str
    tool: str
    arguments: Any
    programmatic: bool = False  # the model's code asks, and only that code gets the result


class ToolResult(NamedTuple):
    """A tool's result. Content of None is unknown."""

    call_id: str
    content: Any
    error: bool = False
    tool: str = ""
    hosted: bool = False  # the provider ran the tool, so the result stands inside the model's turn


class MessageText(NamedTuple):
    role: str
    text: str


Part = ToolRequest | ToolResult | MessageText

# Stands where the provider put a summary. It ignores all that a client sends before that.
COMPACTION = MessageText("compaction", "")


def parts_of(message: Any) -> Iterator[Part]:
    """The parts of one message or Responses item, given as a mapping or as a client's own object."""
    kind, role = lookup(message, "type"), lookup(message, "role")
    if role in ("tool", "function") and lookup(message, "parts") is None:
        call_id, content = _name(message, "tool_call_id", "id"), _result(lookup(message, "content"))
        yield ToolResult(call_id, content, _failed(message), _name(message, "name"))
    elif isinstance(kind, str) and (item := _item_parts(message, kind)):
        yield from item
    elif isinstance(role, str):
        content = lookup(message, "content", "parts")
        for block in content if isinstance(content, (list, tuple)) else [content]:
            yield from _block_parts(block, "assistant" if role == "model" else role)
        calls = lookup(message, "tool_calls")
        for call in calls if isinstance(calls, (list, tuple)) else ():
            arguments = lookup(call, "function.arguments", "custom.input", "arguments", "args")
            tool = _name(call, "function.name", "custom.name", "name")
            yield ToolRequest(_name(call, "id"), tool, arguments, _programmatic(call))
        if legacy := lookup(message, "function_call"):
            yield ToolRequest("", _name(legacy, "name"), lookup(legacy, "arguments"))


def has_thinking(message: Any) -> bool:
    blocks = lookup(message, "content")
    kinds = [lookup(block, "type") for block in blocks] if isinstance(blocks, list) else []
    return "thinking" in kinds or "redacted_thinking" in kinds


def held_in(parts: Iterable[Part], measurer: Measurer) -> tuple[Held, ...]:
    """The results in a request, each with the call that asked for it."""
    by_id: dict[str, ToolRequest] = {}
    without_id: defaultdict[str, deque[ToolRequest]] = defaultdict(deque)  # by tool, answered in order
    latest = ""
    held: list[Held] = []
    for part in parts:
        if isinstance(part, ToolRequest):
            if part.call_id:
                by_id[part.call_id] = part
            else:
                without_id[latest := part.tool].append(part)
        elif isinstance(part, ToolResult):
            waiting = without_id[part.tool or latest]
            call = by_id.get(part.call_id) or (waiting.popleft() if waiting else None)
            held.append(_held(part, call, measurer))
        elif part == COMPACTION:
            held.clear()
    return tuple(held)


def definitions_of(tools: Any, measurer: Measurer) -> tuple[tuple[str, int], ...]:
    """(tool, tokens) for each of a request's tool definitions."""
    return tuple(
        (str(lookup(tool, "function.name", "toolSpec.name", "name", "type") or ""), measurer.definition(tool))
        for tool in listed_definitions(tools)
    )


def listed_definitions(tools: Any) -> list[Any]:
    """One entry for each tool, without the cache markers, which a client may move between requests."""
    found: list[Any] = []
    for tool in tools if isinstance(tools, (list, tuple)) else ():
        if isinstance(group := lookup(tool, "functionDeclarations", "function_declarations"), list):
            found += group
        elif isinstance(tool, Mapping) and "cache_control" in tool:
            found.append({key: value for key, value in tool.items() if key != "cache_control"})
        elif lookup(tool, "cachePoint") is None:
            found.append(tool)
    return found


def _held(result: ToolResult, call: ToolRequest | None, measurer: Measurer) -> Held:
    size = None if result.content is None else measurer.result(result.content)
    if call is None:
        return Held(result.call_id, size, result.tool, None, result.error)
    arguments = None if call.arguments is None else measurer.arguments(call.arguments, call.tool)
    return Held(result.call_id, size, result.tool or call.tool, arguments, result.error, call.programmatic)


def _item_parts(item: Any, kind: str) -> Sequence[Part]:
    """One of OpenAI's Responses items that is no message."""
    if kind in _CALL_ITEMS:
        arguments = lookup(item, "arguments", "input", "action", "operation")
        tool = _name(item, "name") or ("tool_search" if kind == "tool_search_call" else kind)
        # A search that the provider runs has no call id.
        call_id = _name(item, "call_id") if kind == "tool_search_call" else _name(item, "call_id", "id")
        return [ToolRequest(call_id, tool, arguments, _programmatic(item))]
    if kind.endswith("_call_output"):
        return [ToolResult(_name(item, "call_id"), _result(lookup(item, "output")), _failed(item))]
    if kind == "tool_search_output":
        found, hosted = _result(lookup(item, "tools")), lookup(item, "execution") == "server"
        return [ToolResult(_name(item, "call_id"), found, _failed(item), "tool_search", hosted)]
    if kind == "mcp_call":
        call_id, tool, error = _name(item, "id"), _name(item, "name"), lookup(item, "error")
        result = _result(lookup(item, "output") or error)
        return [
            ToolRequest(call_id, tool, lookup(item, "arguments"), _programmatic(item)),
            ToolResult(call_id, result, bool(error) or _failed(item), tool, hosted=True),
        ]
    return [COMPACTION] if kind == "compaction" else []


def _block_parts(block: Any, role: str) -> Iterator[Part]:
    kind = lookup(block, "type")
    if isinstance(block, str):
        yield MessageText(role, block)
    elif isinstance(text := lookup(block, "text"), str):
        if not lookup(block, "thought"):
            yield MessageText(role, text)
    elif not isinstance(kind, str):
        yield from _untyped_parts(block)
    elif kind in _CALL_BLOCKS:
        arguments = lookup(block, "input")
        yield ToolRequest(_name(block, "id"), _name(block, "name"), arguments, _programmatic(block))
    elif kind.endswith("tool_result"):
        content = lookup(block, "content")
        failed = _failed(block) or (kind != "tool_result" and _name(content, "type").endswith("_error"))
        # What the model reads of these is encrypted, so its length says nothing.
        sealed = kind == "web_search_tool_result" or lookup(content, "encrypted_content", "encrypted_stdout")
        result = None if sealed and not failed else _result(content)
        yield ToolResult(_name(block, "tool_use_id"), result, failed, hosted=kind != "tool_result")
    elif kind == "compaction" and lookup(block, "content"):  # without content, it failed and is ignored
        yield COMPACTION


def _untyped_parts(block: Any) -> Iterator[Part]:
    """Gemini's and Bedrock's blocks, where a key says what each is."""
    if (call := lookup(block, "functionCall", "function_call", "toolUse")) is not None:
        arguments = lookup(call, "args", "input") or {}
        yield ToolRequest(_name(call, "id", "toolUseId"), _name(call, "name"), arguments)
    elif (answer := lookup(block, "functionResponse", "function_response")) is not None:
        response = lookup(answer, "response")
        failed = isinstance(response, dict) and response.keys() == {"error"}
        # The client wraps what a function returns, or raises, in an object of one key.
        if (
            isinstance(response, dict)
            and len(response) == 1
            and response.keys() <= {"result", "output", "error"}
        ):
            (response,) = response.values()
        yield ToolResult(_name(answer, "id"), _result(response), failed, _name(answer, "name"))
    elif (answer := lookup(block, "toolResult")) is not None:
        blocks = lookup(answer, "content")
        content = [_typed(block) for block in blocks] if isinstance(blocks, list) else blocks
        yield ToolResult(_name(answer, "toolUseId"), _result(content), _failed(answer))


def _typed(block: Any) -> Any:
    """A block of a Bedrock result, in the form that the measurer knows."""
    if (document := lookup(block, "json")) is not None:
        return {"type": "text", "text": Content(encode(document)).text()}
    return block if (text := lookup(block, "text")) is None else {"type": "text", "text": text}


def _programmatic(call: Any) -> bool:
    return lookup(call, "caller.type") not in (None, "direct")


def _failed(result: Any) -> bool:
    return lookup(result, "is_error", "error") is True or lookup(result, "status") in _FAILED


def _result(content: Any) -> Content | None:
    return snapshot("" if content is None or content == [] else content)


def _name(holder: Any, *paths: str) -> str:
    value = lookup(holder, *paths)
    return "" if value is None else str(value)
