"""Gemini CLI's chats: a log of rows and of patches to them, or one document in older releases."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from toolscope.measure.usage import read_usage
from toolscope.records import Record
from toolscope.sources.files import folder_from
from toolscope.sources.history import Mark
from toolscope.sources.log_values import text_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, parts_of
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Gemini CLI chats"
ROWS = True

# A command that fails still has the status "success".
_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_SHOWN_ONLY = ("info", "error", "warning")
_COUNTS = {
    "input": "prompt_token_count",
    "cached": "cached_content_token_count",
    "output": "candidates_token_count",
    "thoughts": "thoughts_token_count",
    "tool": "tool_use_prompt_token_count",
}


def recognises(value: Any) -> bool:
    return ("sessionId" in value and "projectHash" in value) or (value["type"] == "gemini" and "id" in value)


def usual_paths() -> list[Path]:
    home = folder_from("GEMINI_CLI_HOME", "~")
    roots = (home / ".gemini/tmp", home / ".cache/.gemini/tmp")  # the second is for macOS's sandbox
    return [chats for root in roots for chats in sorted(root.glob("*/chats"))] or [roots[0] / "*/chats"]


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    """A checkpoint repeats the history of a chat in the folder beside it."""
    projects = {path.parent.parent for path in paths if path.parent.name == "chats"}
    for path in paths:
        saved = path.name.startswith("checkpoint") and path.parent in projects
        if saved or (path.parent.name == "checkpoints" and path.parent.parent in projects):
            yield path


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    chat: _GeminiChat | None = source.state
    for row in values:
        with source.part():
            if "projectHash" in row and (chat is None or chat.id != row["sessionId"]):
                chat = _GeminiChat(source, row)
            chat = source.state = chat or _GeminiChat(source, {"sessionId": source.stem}, guessed=True)
            yield from chat.add(row)


class _GeminiChat:
    def __init__(self, source: Source, header: dict[str, Any], *, guessed: bool = False) -> None:
        self._source, self.id = source, header["sessionId"]
        folder = source.path.resolve().parent
        # A sub-agent's file lies in a folder that is named after its parent.
        is_nested = header.get("kind") == "subagent" and folder.parent.name == "chats"
        self._transcript = Transcript(
            source,
            folder.name if is_nested else str(self.id),
            service="gemini-cli",
            at=nanoseconds(header.get("startTime")),
            context=f"agent-{self.id}" if header.get("kind") == "subagent" else "",
            guessed=guessed,
        )
        self._before: dict[str, Mark] = {}  # by message
        self._calls: dict[str, Any] = {}
        self._asked: set[tuple[str, str]] = set()  # (message, call id)
        self._waiting: set[str] = set()  # call ids

    def add(self, row: dict[str, Any]) -> list[Record]:
        if "$rewindTo" in row:
            self._transcript.rewind(self._before.get(row["$rewindTo"], Mark()))
        elif "$set" in row:
            if "messages" in row["$set"]:
                self._replace_history(row["$set"]["messages"])
        elif "projectHash" in row:
            for number, message in enumerate(row.get("messages") or (), 1):
                with self._source.part(f"message {number}"):
                    self._message(message)
        else:
            self._message(row)
        return self._transcript.take()

    def _replace_history(self, messages: list[dict[str, Any]]) -> None:
        """After a rewind, a summary or masking. Replies without usage are then copies, or made by the CLI."""
        results: dict[object, ToolResult] = {}
        for message in messages:
            if message.get("tokens") and message["id"] not in self._calls:
                self._message(message)
            results |= {result.call_id or object(): result for result in _results(message)}
        openings = (message for message in messages[:3] if message["id"] not in self._before)
        if self._calls and any("<state_snapshot>" in text_of(message.get("content")) for message in openings):
            self._transcript.compact()
        self._transcript.holds(results.values())
        for message in messages:
            self._before.setdefault(message["id"], self._transcript.mark)

    def _message(self, message: dict[str, Any]) -> None:
        """A reply is written again whenever its usage or one of its results comes."""
        transcript, kind, name = self._transcript, message["type"], str(message["id"])
        at, is_new = nanoseconds(message.get("timestamp")), name not in self._before
        if kind in _SHOWN_ONLY:
            return
        if kind not in ("user", "gemini"):
            raise UnknownRole(kind)
        self._before.setdefault(name, transcript.mark)
        if kind == "gemini" and (is_new or message.get("tokens")):
            self._call(message, name, at)
        if is_new:
            role = "assistant" if kind == "gemini" else "user"
            transcript.add(MessageText(role, text_of(message.get("content"))))
        listed = message.get("toolCalls") or ()
        requests = [
            ToolRequest(str(call["id"]), str(call["name"]), call.get("args") or {}) for call in listed
        ]
        requests += (part for part in _parts(message.get("content")) if isinstance(part, ToolRequest))
        for request in requests:
            if request.call_id and (name, request.call_id) not in self._asked:
                self._asked.add((name, request.call_id))
                self._waiting.add(request.call_id)
                transcript.add(request, at, record_id=f"{name}/{request.call_id}")
        ended = {str(call["id"]): nanoseconds(call.get("timestamp")) for call in listed}
        for result in _results(message, self._waiting):
            if result.call_id in self._waiting:
                self._waiting.remove(result.call_id)
                transcript.add(result, ended.get(result.call_id) or at)

    def _call(self, message: dict[str, Any], name: str, at: int | None) -> None:
        counts = {
            _COUNTS[key]: count for key, count in (message.get("tokens") or {}).items() if key in _COUNTS
        }
        usage = read_usage({"usage": counts, "model": message.get("model")})
        if name in self._calls:
            self._calls[name] = self._transcript.revise(self._calls[name], usage)
        else:
            self._calls[name] = self._transcript.model_call(usage, at, id=name, provider="google")


def _results(message: dict[str, Any], only: set[str] | None = None) -> Iterator[ToolResult]:
    """A result stands beside its call, and in newer releases also in the next message from the user."""
    for call in message.get("toolCalls") or ():
        if call.get("result") and (only is None or str(call["id"]) in only):
            sent, failed = _sent(call["result"]), call.get("status") in ("error", "cancelled")
            if call["name"] == "run_shell_command" and _FAILED_COMMAND.search(sent[0]["text"][-200:]):
                failed = True
            yield ToolResult(str(call["id"]), sent, failed, str(call["name"]))
    yield from (part for part in _parts(message.get("content")) if isinstance(part, ToolResult))


def _sent(result: Any) -> list[Any]:
    """The text of a response, and the parts that go with it, such as a file's image."""
    texts = [part.content.text() for part in _parts(result) if isinstance(part, ToolResult) and part.content]
    images = [
        block for block in _blocks(result) if isinstance(block, dict) and block.keys() == {"inlineData"}
    ]
    return [{"type": "text", "text": "\n".join(filter(None, (*texts, text_of(result))))}, *images]


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _parts(content: Any) -> Iterator[Any]:
    return parts_of({"role": "user", "parts": _blocks(content)})
