"""Codex's tools: their definitions, which one a call really used, whether it failed, and how its result is cut.

Newer models write a script for the tool `exec`, and the script calls the other tools. The model reads only
what the script prints, so that stays the result, under the name of the tool that produced it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import Measurer
from toolscope.measure.content import compact_json
from toolscope.sources.messages import ToolRequest

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_EXIT_FIELD = re.compile(r'"metadata":\s*\{"exit_code":\s*(-?\d+)')
_TOOL_IN_SCRIPT = re.compile(r"\btools\.(\w{1,128})\s*\(")
_SENDS_NOTHING = re.compile(r"""\bchars["']?\s*:\s*(?:""|'')""")
_BYTES_PER_TOKEN = 4
# Codex lets a result exceed `tool_output_token_limit` by this factor, and logs the product.
LIMIT_MARGIN = 1.2


def qualified(namespace: Any, tool: str) -> str:
    """Two servers may each have a `search`, so a name includes its namespace, as in `mcp__shop__search`."""
    return f"{namespace.rstrip('_')}__{tool.lstrip('_')}" if namespace and namespace != "functions" else tool


def inner_request(script: ToolRequest, items: list[dict[str, Any]]) -> ToolRequest:
    """The `exec` call as a call of the tool that its script used. `items` are from `item_completed` rows."""
    text = script.arguments if isinstance(script.arguments, str) else ""
    calls = [call for item in items if (call := _call(item))]
    # Some tools leave no item, and a command that outlives one script completes during another.
    tools = set(_TOOL_IN_SCRIPT.findall(text)) or {tool for tool, _ in calls}
    if len(tools) != 1:
        # The operation of such a call is the list of its arguments' names, so here the list of its tools.
        return script._replace(arguments=dict.fromkeys(tools, "") | {min(tools): text}) if tools else script
    (tool,) = tools
    own = [arguments for name, arguments in calls if name.replace("-", "_") == tool.replace("-", "_")]
    if tool == "exec_command" and own:
        return script._replace(tool=tool, arguments={"cmd": "\n".join(call["cmd"] for call in own)})
    if tool == "write_stdin" and _SENDS_NOTHING.search(text):
        return script._replace(tool=tool, arguments={"chars": "", "code": text})
    return script._replace(tool=tool, arguments=own[0] if len(own) == 1 and own[0] else {"code": text})


def failed(output: Any, items: list[dict[str, Any]]) -> bool:
    """`items` are the calls that a script made, if this is a script's output."""
    statuses = [item.get("status") for item in items if _call(item)]
    text = lookup(output[0], "text") if isinstance(output, list) and output else output
    if not isinstance(text, str):
        return False
    if text.startswith("Script failed") or (statuses and all(status == "failed" for status in statuses)):
        return True
    if text.startswith("{"):
        found = _EXIT_FIELD.search(text[-200:])
    else:
        found = _EXIT_CODE.search(text[: max(0, text.find("\nOutput:"))])
    return bool(found and int(found[1]))


def _call(item: dict[str, Any]) -> tuple[str, Any] | None:
    kind = item.get("type")
    if kind == "CommandExecution":
        words = item.get("command") or ""
        if isinstance(words, list):
            words = (
                words[-1] if len(words) > 2 and words[-2] in ("-c", "-lc", "-Command") else " ".join(words)
            )
        return "exec_command", {"cmd": words}
    if kind == "McpToolCall":
        return qualified(f"mcp__{item.get('server')}", str(item.get("tool"))), item.get("arguments")
    return ("apply_patch", None) if kind == "FileChange" else None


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
