"""Claude Code's conversation logs. A conversation is a task, and each sub-agent is a context of it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cachetools import FIFOCache

from toolscope.lookup import lookup
from toolscope.measure.usage import read_usage
from toolscope.records import ModelCall, Record
from toolscope.sources.files import folder_from
from toolscope.sources.history import Mark
from toolscope.sources.logs.claude_code_prompt import Opening, add_attachment
from toolscope.sources.logs.claude_code_totals import stated_usage
from toolscope.sources.messages import COMPACTION, MessageText, ToolResult, has_thinking, parts_of
from toolscope.sources.pieces import said_in
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Claude Code logs"
ROWS = True

# Rows that may be all that a file has.
_BOOKKEEPING = {"summary": "leafUuid", "file-history-snapshot": "messageId", "queue-operation": "sessionId"}
_REMEMBERED = 6000
# A shorter id comes from a proxy that counts, and other conversations have it too.
_UNIQUE_ID_CHARS = 20
# A compaction keeps only the newest rows, and a reply follows its request closely.
_RECENT_ROWS = 500
_COPY_DELAY_NS = 500_000
_COMMAND = re.compile(r"<command-name>/?([^<\s]{1,100})</command-name>")
# By tool: the listing that it picks from, and the argument that names the entry.
_PICKS = {
    "Skill": ("skills", "skill"),
    "Agent": ("agents", "subagent_type"),
    "Task": ("agents", "subagent_type"),
}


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
    log = source.resumable(lambda: _Conversations(source))
    for row in values:
        with source.part():
            kind = row["type"]
            if kind in ("assistant", "user", "attachment") or row.get("subtype") == "compact_boundary":
                yield from log.add(row)
            elif kind in ("cost-state", "result"):
                yield from log.add_total(row)
            elif kind in ("api-request-shape", "api-request"):
                log.add_request(row)
            elif row.get("isSidechain"):
                log.context_of(row)


@dataclass
class _Reply:
    """A reply is written a block to a row, and its usage grows as it streams."""

    call: ModelCall
    stated: Any  # the usage in its latest row
    user_rows: int  # how many had come before that row


class _Conversations:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._session, self._named = source.stem, False
        self._transcripts: dict[tuple[str, str], Transcript] = {}
        # Each is found by its message's id, and by the id of each of its rows.
        self._replies: FIFOCache[tuple[Transcript, str], _Reply] = FIFOCache(_REMEMBERED)
        self._user_rows: Counter[Transcript] = Counter()
        self._sidechains: FIFOCache[str, str] = FIFOCache(_REMEMBERED)
        self._before: FIFOCache[tuple[Transcript, str], Mark] = FIFOCache(_RECENT_ROWS)  # by a row's id
        self._shapes: dict[str, Opening] = {}  # by their hash; "" has the latest
        self._requests: FIFOCache[str, Opening] = FIFOCache(_RECENT_ROWS)
        self._main_model = ""
        self._last_copy = ""  # the id of the last model call that a fork copied from its parent
        self._has_requests = False  # a fork's copies come before any row of a request of its own

    def add(self, row: dict[str, Any]) -> list[Record]:
        at = nanoseconds(row.get("timestamp"))
        # A fork may say where each row that it copied came from.
        copied_from = (row.get("forkedFrom") or {}).get("sessionId")
        if session := copied_from or row.get("sessionId") or row.get("session_id"):
            self._session, self._named = str(session), True
        is_copy = copied_from or (row.get("requestRef") and not self._has_requests)
        if is_copy and row["type"] == "assistant":
            self._last_copy = self._identity(str(row["message"].get("id")), at)
        context = self.context_of(row)
        transcript = self._transcripts.get((self._session, context)) or self._begin(
            self._session, context, at
        )
        if not context:
            transcript.briefing.started_in(row.get("cwd"))
        if row["type"] == "system":
            self._compact(transcript, row.get("compactMetadata") or row.get("compact_metadata"))
            return []
        row_id = str(row.get("uuid") or "")
        is_new = not row_id or (transcript, row_id) not in self._before
        self._before.setdefault((transcript, row_id), transcript.mark)
        if row["type"] == "attachment":
            if is_new:
                self._attach(transcript, row)
            return transcript.take()
        message = {"role": row["type"], **row["message"]}
        if row["type"] == "assistant":
            if message.get("model") == "<synthetic>" or row.get("isApiErrorMessage"):
                return []
            self._reply(transcript, row, at)
            if not context:
                self._main_model = str(message.get("model") or "")
        else:
            self._user_rows[transcript] += 1
        for part in parts_of(message):
            if isinstance(part, MessageText):
                if part is COMPACTION:
                    transcript.compact()
                elif is_new:
                    _add_text(transcript, part, row)
                continue
            transcript.add(
                part, self._stored_time(at), record_id=part.call_id and self._identity(part.call_id, at)
            )
            if isinstance(part, ToolResult):
                page = lookup(row, "toolUseResult.file", "tool_use_result.file")
                if lookup(page, "truncatedByTokenCap"):
                    transcript.mark_paged(part.call_id, lookup(page, "totalLines"))
            elif is_new and part.tool in _PICKS:
                listing, argument = _PICKS[part.tool]
                transcript.briefing.uses(listing, lookup(part.arguments, argument) or "general-purpose")
        return transcript.take()

    def add_request(self, row: dict[str, Any]) -> None:
        self._has_requests = True
        if row["type"] == "api-request-shape":
            opening = Opening.of(row["shape"].get("system"), row["shape"].get("tools"), self._source.measurer)
            self._shapes[str(row.get("shapeHash"))] = self._shapes[""] = opening
        elif (shape := str(row.get("shapeHash"))) in self._shapes:
            self._requests[str(row.get("id"))] = self._shapes[shape]

    def add_total(self, row: dict[str, Any]) -> list[Record]:
        """The totals of the whole conversation, with its sub-agents and the requests that have no row."""
        session = str(row.get("sessionId") or row.get("session_id") or self._session)
        if (transcript := self._transcripts.get((session, ""))) is None:
            return []
        totals, before = stated_usage(row, self._main_model)
        transcript.total(totals, before=before, forked_after=self._last_copy)
        return transcript.take()

    def _attach(self, transcript: Transcript, row: dict[str, Any]) -> None:
        if row["attachment"]["type"] == "prompt_snapshot" and not self._shapes:
            _open_with(transcript, Opening.of_snapshot(row["attachment"], self._source.measurer))
        add_attachment(transcript, row, self._source.measurer)

    def _compact(self, transcript: Transcript, metadata: Any) -> None:
        kept = lookup(metadata, "preservedMessages.uuids", "preserved_messages.uuids") or [
            lookup(metadata, "preservedSegment.headUuid", "preserved_segment.head_uuid")
        ]
        marks = (self._before.get((transcript, str(row_id))) for row_id in kept)
        transcript.compact(next((mark for mark in marks if mark is not None), None))
        if lookup(metadata, "trigger") == "auto":
            transcript.briefing.shows(compacted_at=lookup(metadata, "preTokens", "pre_tokens"))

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
            if opening := self._requests.get(str(row.get("requestRef"))) or self._shapes.get(""):
                _open_with(transcript, opening)
            _show_settings(transcript, row)
            call = transcript.model_call(
                usage,
                self._stored_time(at),
                usd=row.get("costUSD"),
                id=record_id,
                request_id=str(row.get("requestId") or ""),
                thought=has_thinking(message),
                # Some releases log the request for a summary as a sub-agent's.
                writes_summary=str(row.get("agentId")).startswith("acompact-"),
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

    def _stored_time(self, at: int | None) -> int | None:
        """Of a call and its copy the store keeps the earlier. That must be the one in the parent's total."""
        return at + _COPY_DELAY_NS if at and self._last_copy and not self._has_requests else at

    def _identity(self, name: str, at: int | None) -> str:
        """The same in every file that a resumed or forked conversation copied the row to."""
        return name if len(name) >= _UNIQUE_ID_CHARS else f"{name}@{at or self._session}"


def _add_text(transcript: Transcript, text: MessageText, row: dict[str, Any]) -> None:
    """Claude Code flags most of what it writes in the user's role."""
    otherwise = None
    if row.get("isCompactSummary"):
        otherwise = "summaries", ""
    elif row.get("isMeta") or row.get("isSynthetic"):
        otherwise = "injected", "meta"
    transcript.tell(*said_in(text, otherwise))
    if text.role == "user" and (command := _COMMAND.search(text.text)):
        transcript.briefing.uses("skills", command[1])


def _open_with(transcript: Transcript, opening: Opening) -> None:
    transcript.set_system_prompt(opening.system_tokens)
    transcript.briefing.definitions = opening.definitions or transcript.briefing.definitions


def _show_settings(transcript: Transcript, row: dict[str, Any]) -> None:
    if row.get("isSidechain"):
        transcript.briefing.shows(subagent_cache_ttl=row.get("promptCacheRequested"))
    else:
        transcript.briefing.shows(
            version=row.get("version"), effort=row.get("effort"), cache_ttl=row.get("promptCacheRequested")
        )


def _is_another(message: dict[str, Any], reply: _Reply, name: str) -> bool:
    """Whether a message that follows a result, under an earlier reply's id, is a new reply.

    Some relays give every reply one id. But a tool may also finish while its reply is still streaming.
    """
    sent, before = read_usage(message)["input_tokens"], reply.call.input_tokens
    return sent != before if sent and before else not before and len(name) < _UNIQUE_ID_CHARS
