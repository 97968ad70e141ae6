"""Claude Code's conversation logs. A conversation is a task, and each sub-agent is a context of it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cachetools import FIFOCache

from toolscope.readers import (
    Record,
    Source,
    ToolRequest,
    ToolResult,
    Transcript,
    folder_from,
    nanoseconds,
    parts_of,
    read_usage,
)
from toolscope.records import ModelCall

NAME = "Claude Code logs"
ROWS = True

# Rows that may be all that a file has.
_BOOKKEEPING = {"summary": "leafUuid", "file-history-snapshot": "messageId", "queue-operation": "sessionId"}
_REMEMBERED = 6000
# A shorter id comes from a proxy that counts, and other conversations have it too.
_UNIQUE_ID_CHARS = 20


def recognises(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, dict) else None
    if kind in ("user", "assistant"):
        return isinstance(value.get("message"), dict)
    return isinstance(kind, str) and kind in _BOOKKEEPING and _BOOKKEEPING[kind] in value


def usual_paths() -> list[Path]:
    if os.environ.get("CLAUDE_CONFIG_DIR", "").strip():
        return [folder_from("CLAUDE_CONFIG_DIR", "") / "projects"]
    # A few releases used the second.
    return [Path.home() / ".claude/projects", folder_from("XDG_CONFIG_HOME", "~/.config") / "claude/projects"]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    log = source.resumable(lambda: _Log(source))
    for row in values:
        with source.part():
            kind = row["type"]
            if kind == "assistant" or kind == "user" or row.get("subtype") == "compact_boundary":
                yield from log.add(row)
            elif row.get("isSidechain"):
                log.context_of(row)


@dataclass
class _Reply:
    """A reply is written a block to a row, and its usage grows as it streams."""

    call: ModelCall
    stated: Any  # the usage in its latest row
    user_rows: int  # how many had come before that row


class _Log:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._session, self._named = source.stem, False
        self._transcripts: dict[tuple[str, str], Transcript] = {}
        # Each is found by its message's id, and by the id of each of its rows.
        self._replies: FIFOCache[tuple[Transcript, str], _Reply] = FIFOCache(_REMEMBERED)
        self._user_rows: Counter[Transcript] = Counter()
        self._sidechains: FIFOCache[str, str] = FIFOCache(_REMEMBERED)

    def add(self, row: dict[str, Any]) -> list[Record]:
        at = nanoseconds(row.get("timestamp"))
        # A fork may say where each row that it copied came from.
        copied_from = (row.get("forkedFrom") or {}).get("sessionId")
        if session := copied_from or row.get("sessionId") or row.get("session_id"):
            self._session, self._named = str(session), True
        place = (self._session, self.context_of(row))
        transcript = self._transcripts.get(place) or self._begin(*place, at)
        if row["type"] == "system":
            transcript.compact()
            return []
        message = {"role": row["type"], **row["message"]}
        if row["type"] == "assistant":
            if message.get("model") == "<synthetic>" or row.get("isApiErrorMessage"):
                return []
            self._reply(transcript, row, at)
        else:
            self._user_rows[transcript] += 1
        for part in parts_of(message):
            named = part.call_id if isinstance(part, (ToolRequest, ToolResult)) else ""
            transcript.add(part, at, record_id=named and self._identity(named, at))
        return transcript.take()

    def _reply(self, transcript: Transcript, row: dict[str, Any], at: int | None) -> None:
        message, row_id = row["message"], str(row.get("uuid") or "")
        name, user_rows = str(message.get("id") or row_id or self._source.line), self._user_rows[transcript]
        if row_id and (transcript, row_id) in self._replies:
            reply: _Reply | None = self._replies[transcript, row_id]  # the row is written again
        else:
            reply = self._replies.get((transcript, name))
            if reply and reply.user_rows != user_rows and _is_another(message, reply, name):
                reply, name = None, f"{name}@{at or user_rows}"
        if reply is None:
            usage, record_id = read_usage(message), self._identity(name, at)
            request_id = str(row.get("requestId") or "")
            call = transcript.model_call(
                usage, at, usd=row.get("costUSD"), id=record_id, request_id=request_id
            )
            reply = self._replies[transcript, str(message.get("id") or name)] = _Reply(call, None, user_rows)
        elif message.get("usage") != reply.stated:
            reply.call = transcript.revise(reply.call, read_usage(message))
        reply.stated, reply.user_rows = message.get("usage"), user_rows
        self._replies[transcript, row_id] = reply

    def context_of(self, row: dict[str, Any]) -> str:
        if agent := row.get("agentId") or row.get("parent_tool_use_id"):
            return f"agent-{agent}"
        if not row.get("isSidechain"):
            return ""
        # Early releases name no agent. Each is a chain of rows from a root of its own.
        context = self._sidechains.get(row.get("parentUuid", "")) or f"agent-{str(row.get('uuid'))[:8]}"
        self._sidechains[str(row.get("uuid"))] = context
        return context

    def _begin(self, session: str, context: str, at: int | None) -> Transcript:
        transcript = self._transcripts[session, context] = Transcript(
            self._source,
            session,
            service="claude-code",
            at=at,
            context=context,
            copied=True,
            guessed=not self._named,
        )
        transcript.prefix = f"{session}/{context}/"
        return transcript

    def _identity(self, name: str, at: int | None) -> str:
        """The same in every file that a resumed or forked conversation copied the row to."""
        return name if len(name) >= _UNIQUE_ID_CHARS else f"{name}@{at or self._session}"


def _is_another(message: dict[str, Any], reply: _Reply, name: str) -> bool:
    """Whether a message that follows a result, under an earlier reply's id, is a new reply.

    Some relays give every reply one id. But a tool may also finish while its reply is still streaming.
    """
    sent, before = read_usage(message)["input_tokens"], reply.call.input_tokens
    return sent != before if sent and before else not before and len(name) < _UNIQUE_ID_CHARS
