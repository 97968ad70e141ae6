"""Task histories of Cline and Roo Code. They look like Anthropic's messages, but results and usage are elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.history import Mark
from toolscope.sources.log_values import run_name, text_of
from toolscope.sources.logs.cline_requests import Request, requests_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, parts_of
from toolscope.sources.runs import opening_marked
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Cline and Roo task histories"

_HISTORY = "api_conversation_history"
_STATE = ("globalState.json", "workspaceState.json", "secrets.json")
_RESULT = re.compile(r"\[(\w{1,128})(?:[ :].{0,20000}?)?\] Result: ?\n*", re.DOTALL)
# What Cline adds after the results of a turn.
_NO_RESULT = re.compile(
    r"\s*(?:<environment_details>|# (?:TODO LIST|task_progress|CRITICAL|TASK PROGRESS)|\[ERROR\])"
)
_ARGUMENT = re.compile(r"<(\w{1,64})>")
_FAILED = ("The tool execution failed", "The user denied this operation", "Error executing")


def recognises(value: Any) -> bool:
    if not isinstance(value, list) or value[0].get("role") != "user":
        return False
    opening = text_of(value[0]["content"])
    has_counts = any(lookup(message, "metrics.tokens.prompt", "modelInfo.modelId") for message in value[:5])
    return has_counts or (
        "<environment_details>" in opening and ("<task>" in opening or "<user_message>" in opening)
    )


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    """All else in a task's folder, and the lists of tasks and the caches around those folders."""
    tasks = {path.parent for path in paths if path.name.startswith(_HISTORY)}
    homes = {task.parent.parent for task in tasks if task.parent.name == "tasks"}
    around = {home / name for home in homes for name in ("state", "cache", "settings")}
    known = ("ui_messages", "claude_messages", "context_history", "history_item", "conversation_history_")
    return (
        path
        for path in paths
        if path.parent in around
        or (path.parent in tasks and path.name.startswith(known))
        or (path.name in _STATE and not homes.isdisjoint(path.parents))
    )


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for messages in values:
        with source.part():
            yield from opening_marked(_ClineTask(source, messages).read(), messages[:2])


class _ClineTask:
    def __init__(self, source: Source, messages: list[Any]) -> None:
        self._source, self._messages = source, messages
        folder, name = source.path.resolve().parent, run_name(messages[:2])
        prefix, found, _ = source.stem.partition(_HISTORY)
        shown = source.beside(folder / f"{prefix}ui_messages.json") if found else None
        self._requests, self._unplaced = requests_of(messages, shown, source)
        is_roo = "roo-c" in source.name or any(
            lookup(message, "ts") and not lookup(message, "modelInfo") for message in messages[1:2]
        )
        self._transcript = Transcript(
            source,
            folder.name if source.stem == _HISTORY else f"{source.stem}-{name}",
            service="roo" if is_roo else "cline",
            context=f"run-{name}",
            guessed=source.stem != _HISTORY,
        )
        self._reply = ""  # the text of the latest, where older releases write their calls as XML
        self._asked: list[ToolRequest] = []
        self._results: dict[int, list[Mark]] = {}  # by the position of their message

    def read(self) -> Iterator[Record]:
        for position, message in enumerate(self._messages):
            with self._source.part(f"message {position + 1}"):
                if message["role"] not in ("user", "assistant"):
                    raise UnknownRole(message["role"])
                if message.get("isSummary"):
                    # A summary in the assistant's role was put in later, and the fall in input shows when.
                    if message["role"] == "user":
                        self._transcript.compact()
                elif message["role"] == "user":
                    self._answer(message, position)
                elif message.get("type") != "reasoning":
                    self._call(message, self._requests.get(position, Request()))
            yield from self._transcript.take()
        answered = max((request.at or 0 for request in self._requests.values()), default=0)
        # When Cline stops before it has saved its last reply, that request still held the whole history.
        if (
            lookup(self._messages[-1], "role") == "user"
            and self._unplaced
            and (self._unplaced[-1].at or 0) > answered
        ):
            self._call({"role": "assistant", "content": ""}, self._unplaced.pop())
        for request in self._unplaced:
            aside = self._transcript.aside("requests without a reply")
            aside.model_call(request.usage, request.at, usd=request.usd, id=f"request@{request.at}")
        yield from self._transcript.finish()

    def _call(self, message: dict[str, Any], request: Request) -> None:
        transcript, at = self._transcript, request.at or nanoseconds(message.get("ts"))
        if gone := [position for position in self._results if position <= request.deleted_up_to]:
            transcript.drop([mark for position in gone for mark in self._results.pop(position)])
        named = {"id": f"request@{request.at}"} if request.at else {}
        transcript.model_call(request.usage, at, usd=request.usd, **named)
        self._reply, self._asked = text_of(message["content"]), []
        for part in parts_of(message):
            if isinstance(part, ToolRequest):
                self._asked.append(part)
                part = _with_mcp_name(part)
            transcript.add(part, nanoseconds(message.get("ts")))

    def _answer(self, message: dict[str, Any], position: int) -> None:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
        blocks.reverse()
        while blocks:
            block = blocks.pop()
            if header := _RESULT.match(block.get("text", "")):
                # The text follows in the same block or in the next, and then come its images.
                body = [{"type": "text", "text": header.string[header.end() :]}]
                if not body[0]["text"] and blocks and _is_body(blocks[-1]):
                    body = [blocks.pop()]
                while blocks and blocks[-1].get("type") == "image":
                    body.append(blocks.pop())
                call_id = self._request(header[1], f"{position}.{len(blocks)}")
                parts: Any = [ToolResult(call_id, body, text_of(body).startswith(_FAILED))]
            else:
                parts = parts_of({"role": "user", "content": [block]})
            for part in parts:
                if isinstance(part, ToolResult):
                    self._asked = [asked for asked in self._asked if asked.call_id != part.call_id]
                    self._transcript.add(part, nanoseconds(message.get("ts")))
                    self._results.setdefault(position, []).append(self._transcript.mark)
                elif isinstance(part, MessageText):
                    self._transcript.add(part)

    def _request(self, tool: str, new_id: str) -> str:
        """The id of the call that a result in text answers. A call in XML is given one."""
        if self._asked:
            return next((asked for asked in self._asked if asked.tool == tool), self._asked[0]).call_id
        written, _, self._reply = self._reply.partition(f"<{tool}>")[2].partition(f"</{tool}>")
        self._transcript.call_in_reply(written)
        self._transcript.add(_with_mcp_name(ToolRequest(new_id, tool, _xml_arguments(written) or None)))
        return new_id


def _xml_arguments(written: str) -> dict[str, str]:
    """The values are not escaped, so this is no XML that a parser would take."""
    arguments, end = {}, 0
    while tag := _ARGUMENT.search(written, end):
        if (end := written.find(f"</{tag[1]}>", tag.end())) < 0:
            break
        arguments[tag[1]] = written[tag.end() : end].strip()
    return arguments


def _is_body(block: dict[str, Any]) -> bool:
    text = block.get("text")
    return isinstance(text, str) and not _RESULT.match(text) and not _NO_RESULT.match(text)


def _with_mcp_name(request: ToolRequest) -> ToolRequest:
    """All MCP tools are called through one, whose arguments name the real one."""
    server, tool = lookup(request.arguments, "server_name"), lookup(request.arguments, "tool_name")
    if request.tool != "use_mcp_tool" or not server or not tool:
        return request
    return request._replace(tool=f"mcp__{server}__{tool}"[:128], arguments=request.arguments.get("arguments"))
