"""Sessions of pi, and of OpenClaw, which is built on it. A file is a task, and its rows form a tree."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.files import UnreadableFile, folder_from, read_document
from toolscope.sources.history import Mark
from toolscope.sources.log_values import root_of, text_of, usage_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, has_thinking
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "pi and OpenClaw sessions"
ROWS = True

# OpenClaw writes these replies itself.
_NO_MODEL = ("gateway-injected", "delivery-mirror")
_SPEAKS_TO_MODEL = ("user", "system", "custom", "hookMessage", "branchSummary", "compactionSummary")


def recognises(value: Any) -> bool:
    if value["type"] == "session":
        return "id" in value and "timestamp" in value and ("cwd" in value or "version" in value)
    return value["type"] == "message" and "parentId" in value and "role" in value["message"]


def usual_paths() -> list[Path]:
    sessions = folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions"
    return [folder_from("PI_CODING_AGENT_SESSION_DIR", os.fspath(sessions))]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    session: _PiSession | None = source.state
    for row in values:
        with source.part():
            if row["type"] == "session":
                session = source.state = _PiSession(source, row)
            else:
                session = source.state = session or _PiSession(source, {"id": source.stem}, guessed=True)
                yield from session.add(row)


class _PiSession:
    def __init__(self, source: Source, header: dict[str, Any], *, guessed: bool = False) -> None:
        own = str(header["id"])
        index = source.path.with_name("sessions.json")
        parents = _parents(index, index.stat().st_mtime_ns) if index.is_file() else {}
        is_openclaw = own in parents or any(
            ".openclaw" in str(path) for path in (header.get("cwd"), source.name)
        )
        root = root_of(own, parents.get)
        self._transcript = Transcript(
            source,
            root,
            service="openclaw" if is_openclaw else "pi",
            at=nanoseconds(header.get("timestamp")),
            context="" if root == own else f"agent-{own}",
            copied=True,  # a fork repeats its parent's rows
            guessed=guessed,
        )
        self._id, self._rows = own, 0
        self._before: dict[str | int, Mark] = {}  # by each row's id, or by its position in the first version
        self._after: dict[str | None, Mark] = {None: self._transcript.mark}

    def add(self, row: dict[str, Any]) -> list[Record]:
        transcript, at = self._transcript, nanoseconds(row.get("timestamp"))
        self._rows += 1
        parent = row.get("targetId") if row["type"] == "leaf" else row.get("parentId", "")
        transcript.rewind(self._after.get(parent, transcript.mark))
        self._before[row.get("id") or self._rows] = transcript.mark
        name = f"{row.get('id') or self._rows}@{at or self._id}"
        if row["type"] == "message":
            self._message(row["message"], name, at)
        elif row["type"] == "custom_message":
            transcript.add(MessageText("user", text_of(row.get("content"))))
        elif row["type"] in ("compaction", "branch_summary"):
            if row.get("usage"):  # the request that wrote the summary, which only newer releases state
                self._call(row, name, at, context=f"summary-{name}")
            if row["type"] == "compaction":
                transcript.compact(self._before.get(lookup(row, "firstKeptEntryId", "firstKeptEntryIndex")))
        if "id" in row:
            self._after[row["id"]] = transcript.mark
        return transcript.take()

    def _message(self, message: dict[str, Any], name: str, at: int | None) -> None:
        transcript, role, content = self._transcript, message["role"], message.get("content")
        if role == "assistant":
            if message.get("model") in _NO_MODEL:
                return
            # The row is written when the reply is complete, and the message is dated when it was asked for.
            self._call(message, name, nanoseconds(message.get("timestamp")) or at)
            transcript.add(MessageText("assistant", text_of(content)))
            for number, block in enumerate(content if isinstance(content, list) else ()):
                if block["type"] == "toolCall":
                    asked = ToolRequest(
                        str(block.get("id") or ""), str(block["name"]), block.get("arguments")
                    )
                    transcript.add(asked, at, record_id=f"{name}/{number}")
        elif role == "toolResult":
            failed = bool(message.get("isError") or lookup(message, "details.exitCode") not in (None, 0, "0"))
            call_id, tool = str(message.get("toolCallId") or ""), str(message.get("toolName") or "")
            transcript.add(ToolResult(call_id, content or "", failed, tool), at, record_id=name)
        elif role == "bashExecution":  # the user ran it, and the model reads it as their message
            if not message.get("excludeFromContext"):
                transcript.add(MessageText("user", f"{message['command']}\n{message.get('output') or ''}"))
        elif role in _SPEAKS_TO_MODEL:
            transcript.add(MessageText("user", text_of(content or message.get("summary"))))
        else:
            raise UnknownRole(role)

    def _call(self, message: dict[str, Any], name: str, at: int | None, context: str = "") -> None:
        counts = message.get("usage") or {}
        usage = usage_of(
            input_tokens=counts.get("input"),
            output_tokens=counts.get("output"),
            cache_read=counts.get("cacheRead"),
            cache_write=counts.get("cacheWrite"),
            cache_write_1h=counts.get("cacheWrite1h"),
            cache_apart=True,
        )
        provider = str(message.get("provider") or "")
        (self._transcript.aside(context) if context else self._transcript).model_call(
            usage,
            at,
            usd=lookup(counts, "cost.total"),
            id=name,
            model=str(message.get("model") or ""),
            provider=provider.removesuffix("-codex"),
            thought=has_thinking(message),
            writes_summary=bool(context),
            usage_gap="error" if not usage and message.get("stopReason") in ("error", "aborted") else "",
        )


@functools.lru_cache(maxsize=1)
def _parents(index: Path, modified_at: int) -> dict[str, str]:
    """From OpenClaw's index of a folder: for each session, the one that started it, or nothing."""
    try:
        listed = read_document(index)
    except UnreadableFile:
        return {}
    entries = listed.values() if isinstance(listed, dict) else ()
    return {
        str(entry["sessionId"]): str(lookup(listed.get(str(entry.get("spawnedBy"))), "sessionId") or "")
        for entry in entries
        if lookup(entry, "sessionId")
    }
