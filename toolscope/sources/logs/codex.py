"""Codex rollouts. A conversation is a task; its forks and sub-agents are contexts of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolscope.lookup import lookup
from toolscope.measure import identity_hash
from toolscope.measure.usage import as_count, is_billed_search
from toolscope.records import Record
from toolscope.sources.briefing import folder_hashes
from toolscope.sources.files import folder_from
from toolscope.sources.log_values import text_of
from toolscope.sources.logs.codex_calls import CodexCalls
from toolscope.sources.logs.codex_tools import (
    LIMIT_MARGIN,
    as_sent,
    failed,
    inner_request,
    qualified,
    tool_definitions,
)
from toolscope.sources.messages import COMPACTION, MessageText, Part, ToolRequest, ToolResult, parts_of
from toolscope.sources.pieces import Said, listed_entries, said_in
from toolscope.sources.source import Source
from toolscope.sources.transcript import TICK_NS, Transcript
from toolscope.times import nanoseconds

NAME = "Codex rollouts"
ROWS = True

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_ANCESTORS = ("forked_from_id", "parent_thread_id", "source.subagent.thread_spawn.parent_thread_id")
# A fork has replayed its parent's rows within this time of its header.
_REPLAY_NS = 10**9
# The model uses a skill by reading this file.
_SKILL_FILE = re.compile(r"/([\w.:@+-]{1,100})/SKILL\.md")


def recognises(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    enveloped = value.get("type") in _ENVELOPES and isinstance(value.get("payload"), dict)
    return enveloped or _is_old_header(value) or value.get("record_type") == "state"


def usual_paths() -> list[Path]:
    return [folder_from("CODEX_HOME", "~/.codex") / name for name in ("sessions", "archived_sessions")]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    log = source.resumable(_Rollouts)
    for row in values:
        with source.part():
            at = nanoseconds(row.get("timestamp"))
            if row.get("type") == "session_meta" or _is_old_header(row):
                yield from log.add_header(row.get("payload", row), at, source)
            else:
                log.header = log.header or _Header({"id": source.stem}, at, source, guessed=True)
                log.thread = log.thread or _Thread(source, log.header)
                yield from log.thread.add(row, at)
    yield from log.thread.finish() if log.thread else ()


def _is_old_header(row: dict[str, Any]) -> bool:
    return "instructions" in row and "id" in row and "timestamp" in row and "type" not in row


class _Header:
    """A rollout's own, with those of its ancestors that follow it."""

    def __init__(
        self, meta: dict[str, Any], at: int | None, source: Source, *, guessed: bool = False
    ) -> None:
        self.id, self.at, self.guessed = str(meta["id"]), at, guessed
        self.provider, self.version = str(meta.get("model_provider") or ""), meta.get("cli_version")
        system = text_of(lookup(meta, "base_instructions.text", "base_instructions") or "")
        self.system_tokens, self.system_hash = source.measurer.repeated(system), identity_hash(system)
        self.folders = folder_hashes(meta.get("cwd"))
        self.lineage: set[str] = set()
        self.trace_back(meta)

    def trace_back(self, meta: dict[str, Any]) -> None:
        self.root = str(lookup(meta, *_ANCESTORS, "id"))
        if meta.get("session_id") not in (None, meta["id"]):
            self.root = str(meta["session_id"])
        self.lineage |= {str(meta["id"]), self.root}


class _Rollouts:
    """A file may hold several, one after another."""

    header: _Header | None = None
    thread: _Thread | None = None  # from the first row that is no header

    def add_header(self, meta: dict[str, Any], at: int | None, source: Source) -> list[Record]:
        ended = self.thread
        if self.header and not self.thread:
            self.header.trace_back(meta)
        elif not self.header or str(meta["id"]) not in self.header.lineage:
            self.header, self.thread = _Header(meta, at, source), None
            return ended.finish() if ended else []
        return []


class _Thread:
    def __init__(self, source: Source, header: _Header) -> None:
        self._measurer, self._header = source.measurer, header
        self._is_fork = header.root != header.id
        self._transcript = Transcript(
            source,
            header.root,
            service="codex",
            at=header.at,
            context=f"thread-{header.id}" if self._is_fork else "",
            guessed=header.guessed,
        )
        self._transcript.set_system_prompt(header.system_tokens)
        self._briefing = self._transcript.briefing
        self._briefing.shows(version=header.version, **({} if self._is_fork else header.folders))
        self._calls = CodexCalls(self._transcript, header.provider, headless=header.guessed)
        self._has_envelopes = False  # the first releases wrote bare items, and no usage
        self._script: ToolRequest | None = None  # the `exec` call that is running
        self._inner: list[dict[str, Any]] = []  # the calls that its script has made
        self._output_limit: int | None = None  # in tokens; for releases that do not state it on each result
        self._replays = self._is_fork  # its rows so far may be copies of its parent's

    def add(self, row: dict[str, Any], at: int | None) -> list[Record]:
        if at and self._is_fork:
            at += TICK_NS  # some replays keep their times, and the original must still come first
        kind, payload = row.get("type"), row.get("payload", row)
        self._has_envelopes = payload is not row
        if kind == "event_msg":
            self._event(payload, at)
        elif kind == "token_usage_record":
            self._calls.usage_record(payload, at)
        elif kind == "turn_context":
            self._calls.model = str(payload.get("model") or self._calls.model)
            self._briefing.shows(effort=payload.get("effort"))
            if limit := as_count(lookup(payload, "truncation_policy.limit")):
                in_bytes = lookup(payload, "truncation_policy.mode") == "bytes"
                self._output_limit = round(limit * LIMIT_MARGIN / (4 if in_bytes else 1))
        elif kind == "compacted":
            self._compact(payload)
        elif kind == "response_item" or (kind and payload is row):
            limit = as_count(lookup(row, "metadata.fallback_token_limit_override")) or self._output_limit
            self._item(payload, at, limit)
        return self._transcript.take()

    def finish(self) -> list[Record]:
        self._calls.end_log(usage_may_follow=self._has_envelopes)
        return self._transcript.finish()

    def _event(self, payload: dict[str, Any], at: int | None) -> None:
        event, calls = payload.get("type"), self._calls
        if event == "token_count":
            calls.token_count(payload.get("info") or {}, at)
        elif event == "item_completed" and self._script:
            self._inner.append(payload["item"])
        elif event == "thread_settings_applied":
            calls.tier = str(lookup(payload, "thread_settings.service_tier") or "")
        elif event in ("task_started", "task_complete", "turn_aborted"):
            calls.end_turn()
            calls.turn, calls.last_answer = str(payload.get("turn_id") or calls.turn), None
            self._briefing.shows(context_window=payload.get("model_context_window"))
            if event == "task_started" and self._replays and self._is_own_turn(at):
                self._replays = False
                self._transcript.inherit()

    def _is_own_turn(self, at: int | None) -> bool:
        """Of a fork. Version 7 UUIDs sort by their time, and a replayed turn began before the fork did."""
        turn, header = self._calls.turn, self._header
        if turn[14:15] == header.id[14:15] == "7":
            return turn > header.id
        return bool(at and header.at and at > header.at + _REPLAY_NS)

    def _compact(self, payload: dict[str, Any]) -> None:
        transcript = self._transcript
        self._calls.end_turn()
        if answer := self._calls.last_answer:
            transcript.keep(replace(answer, writes_summary=True))
            self._briefing.shows(compacted_at=answer.input_tokens)
        self._calls.last_answer = None
        transcript.compact()
        transcript.set_system_prompt(self._header.system_tokens)
        summary = text_of(payload.get("message") or "")
        for item in payload.get("replacement_history") or ():
            for part in self._parts(item):
                if isinstance(part, MessageText) and part.text != summary:
                    self._add_text(part, restated=True)
        if summary:
            transcript.tell(Said("summaries", "", summary), restated=True)

    def _parts(self, item: dict[str, Any]) -> list[Part]:
        if item.get("type") == "additional_tools":
            added = tool_definitions(item["tools"], self._measurer)
            self._briefing.definitions = tuple(dict((*self._briefing.definitions, *added)).items())
        return list(parts_of(item))

    def _item(self, item: dict[str, Any], at: int | None, limit: int | None) -> None:
        kind, role = item["type"], item.get("role")
        parts = self._parts(item)
        if role == "user":
            self._calls.end_turn()
        elif kind == "reasoning" or kind.endswith("_call") or role == "assistant":
            self._calls.reply_item(at)
        self._calls.searches += is_billed_search(item)
        for part in parts:
            if part is COMPACTION:
                self._transcript.compact()
            elif isinstance(part, MessageText):
                self._add_text(part)
            elif isinstance(part, ToolRequest):
                self._add_request(part._replace(tool=qualified(item.get("namespace"), part.tool)), at)
            else:
                self._add_result(part, item.get("output"), at, limit)

    def _add_text(self, text: MessageText, *, restated: bool = False) -> None:
        """Newer releases send the system prompt of the header as the first message."""
        is_system_prompt = text.role == "developer" and identity_hash(text.text) == self._header.system_hash
        if text is COMPACTION or is_system_prompt:
            return
        for said in said_in(text):
            self._transcript.tell(said, restated=restated)
            if (said.part, said.name) == ("listings", "skills"):
                sizes = (
                    (name, self._measurer.repeated(entry.partition("\n")[0]))
                    for name, entry in listed_entries(said.text)
                    if "SKILL.md" in entry
                )
                self._briefing.lists("skills", sizes)

    def _add_request(self, request: ToolRequest, at: int | None) -> None:
        self._calls.tool_asked()
        for skill in _SKILL_FILE.findall(str(request.arguments)):
            self._briefing.uses("skills", skill)
        if request.tool == "exec":
            self._script, self._inner = request, []
            self._briefing.calls(request.tool)
        self._transcript.add(
            request, at, record_id=request.call_id and self._calls.record_id(request.call_id)
        )

    def _add_result(self, result: ToolResult, output: Any, at: int | None, limit: int | None) -> None:
        self._calls.tool_answered()
        inner, returned = [], None
        if self._script and self._script.call_id == result.call_id:
            inner = self._inner
            self._transcript.restate(inner_request(self._script, inner))
            self._script = None
        result = result._replace(error=result.error or failed(output, inner))
        if limit:
            self._briefing.shows(tool_output_token_limit=round(limit / LIMIT_MARGIN))
            if (sent := as_sent(output, limit)) is not output:
                returned, result = self._measurer.result(result.content), result._replace(content=sent)
        self._transcript.add(result, at, returned, result.call_id and self._calls.record_id(result.call_id))
