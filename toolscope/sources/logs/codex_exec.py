"""What `codex exec --json` prints: each tool's output before Codex cuts it, and the thread's total after each turn.

It shows no single request. A thread's rollout does, and replaces these calls when it is imported too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from toolscope.lookup import lookup
from toolscope.measure.usage import read_usage
from toolscope.records import Record, ToolCall
from toolscope.sources.log_values import run_name
from toolscope.sources.logs.codex_tools import qualified
from toolscope.sources.messages import ToolRequest, ToolResult
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript

NAME = "the output of `codex exec --json`"
ROWS = True
ORIGIN = "codex_exec"

_KEYS = {"thread.started": "thread_id", "turn.completed": "usage", "turn.failed": "error"}
_KEYS |= dict.fromkeys(("item.started", "item.updated", "item.completed"), "item")


def recognises(value: Any) -> bool:
    return value == {"type": "turn.started"} or _KEYS[value["type"]] in value


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    source.warn(
        "Codex prints neither its model nor its single requests, so the cost and the carried tokens are unknown, "
        "results have their size before Codex cut them, and sub-agents are left out. `toolscope import --from "
        "codex` reads the whole of it, and counts nothing twice"
    )
    transcript, name = Transcript(source, source.stem, service="codex", guessed=True), ""
    for row in values:
        with source.part():
            if row["type"] == "thread.started":
                transcript, name = Transcript(source, str(row["thread_id"]), service="codex"), ""
            elif row["type"] == "turn.completed":
                transcript.total([read_usage(row)])
            elif row["type"] == "item.completed" and (call := _call(row["item"])):
                tool, arguments, output = call
                # A resumed thread numbers its items from 0 again, so a call is named after all that led to it.
                # The name has no key, so it is made of lengths and not of content.
                name = run_name([name, tool, len(str(arguments)), len(str(output))])
                failed = row["item"].get("status") in ("failed", "declined")
                transcript.add(ToolRequest("", tool, arguments), record_id=f"{row['item']['id']}/{name}")
                transcript.add(ToolResult("", output, failed))
            for record in transcript.take():
                yield replace(record, origin=ORIGIN) if isinstance(record, ToolCall) else record


def _call(item: dict[str, Any]) -> tuple[str, Any, Any] | None:
    """The tool, its arguments and its output, which is None where Codex does not print it."""
    kind = item["type"]
    if kind == "command_execution":
        return "exec_command", {"cmd": item["command"]}, item["aggregated_output"]
    if kind == "mcp_tool_call":
        output = lookup(item, "result.structured_content", "result.content", "error.message")
        return qualified(f"mcp__{item['server']}", str(item["tool"])), item.get("arguments"), output
    if kind == "collab_tool_call":
        return str(item["tool"]), None, None
    return ("apply_patch", item.get("changes"), None) if kind == "file_change" else None
