"""Codex rollouts. A conversation is a task; its forks and sub-agents are contexts of it.

A fork replays its parent's rows under new times. So a record's id is made of what the replay keeps, and the
store keeps the earlier of the two.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolscope.lookup import lookup
from toolscope.measure import identity_hash
from toolscope.measure.usage import as_count, is_billed_search, read_usage
from toolscope.records import ModelCall, Record
from toolscope.sources.files import Source, folder_from
from toolscope.sources.log_values import text_of
from toolscope.sources.logs.codex_prompt import LIMIT_MARGIN, as_sent, tool_definitions
from toolscope.sources.logs.codex_tools import failed, inner_request, qualified
from toolscope.sources.messages import COMPACTION, MessageText, Part, ToolRequest, parts_of
from toolscope.sources.pieces import Said, listed_entries, said_in
from toolscope.sources.transcript import TICK_NS, Transcript
from toolscope.times import nanoseconds

NAME = "Codex rollouts"
ROWS = True

Counters = tuple[int, ...]
_COUNTERS = (
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
    "cache_write_input_tokens",
    "reasoning_output_tokens",
)
_COUNTERS_IN_ID = 3  # stores hold ids that were made before Codex counted cache writes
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
    log = source.resumable(_Log)
    for row in values:
        with source.part():
            at = nanoseconds(row.get("timestamp"))
            if row.get("type") == "session_meta" or _is_old_header(row):
                meta = row.get("payload", row)
                if log.session is None or not log.session.absorbs(meta):
                    ended, log.session = log.session, _Session(source, meta, at)
                    yield from ended.finish() if ended else ()
            else:
                log.session = log.session or _Session(source, {"id": source.stem}, at, guessed=True)
                yield from log.session.add(row, at)
    yield from log.session.finish() if log.session else ()


class _Log:
    session: _Session | None = None


def _is_old_header(row: dict[str, Any]) -> bool:
    return "instructions" in row and "id" in row and "timestamp" in row and "type" not in row


class _Session:
    def __init__(
        self, source: Source, meta: dict[str, Any], at: int | None, *, guessed: bool = False
    ) -> None:
        self._source, self._at, self._guessed = source, at, guessed
        self._id = self._root = str(meta["id"])
        self._lineage: set[str] = set()
        self._transcript: Transcript | None = None
        self._provider = str(meta.get("model_provider") or "")
        self._model = self._turn = self._tier = ""
        self._total: Counters | None = None
        self._reply: ModelCall | None = None  # the call whose usage has not come yet
        self._answered = False  # whether a result has come since that call began
        self._unbilled = 0
        self._counts_lead: bool | None = None  # some releases write a call's usage before its reply
        self._may_grow_usage = False
        # A `token_usage_record` that no `token_count` has repeated yet. A remote compaction's never is.
        self._recorded: dict[str, Any] | None = None
        self._last_response: object = None
        self._replied = False  # whether that record follows a reply, as a compaction's does not
        self._script: ToolRequest | None = None  # the `exec` call that is running
        self._inner: list[dict[str, Any]] = []  # the calls that its script has made
        self._version = meta.get("cli_version")
        system = text_of(lookup(meta, "base_instructions.text", "base_instructions") or "")
        self._system_tokens, self._system_hash = source.measurer.repeated(system), identity_hash(system)
        self._output_limit: int | None = None  # in tokens; for releases that do not state it on each result
        self._searches = 0  # in the call whose usage has not come yet
        self._last_answer: ModelCall | None = None  # this turn's last call, if it asked for no tool
        self._asks = False  # whether the call whose usage has not come yet did
        self._replays = True  # for a fork: its rows so far may be copies of its parent's
        self.absorbs(meta)

    def absorbs(self, meta: dict[str, Any]) -> bool:
        """Whether this header is our own or an ancestor's, rather than the start of another rollout."""
        if self._transcript is not None:
            return str(meta["id"]) in self._lineage
        self._root = str(lookup(meta, *_ANCESTORS, "id"))
        if meta.get("session_id") not in (None, meta["id"]):
            self._root = str(meta["session_id"])
        self._lineage |= {str(meta["id"]), self._root}
        return True

    def add(self, row: dict[str, Any], at: int | None) -> list[Record]:
        transcript = self._transcript = self._transcript or self._begin()
        if at and self._root != self._id:
            at += TICK_NS  # some replays keep their times, and the original must still come first
        kind, payload = row.get("type"), row.get("payload", row)
        self._may_grow_usage = payload is not row
        event = payload.get("type") if kind == "event_msg" else None
        if event == "token_count":
            self._count(transcript, payload.get("info") or {}, at)
        elif kind == "token_usage_record":
            self._record(transcript, payload, at)
        elif event == "item_completed" and self._script:
            self._inner.append(payload["item"])
        elif event == "thread_settings_applied":
            self._tier = str(lookup(payload, "thread_settings.service_tier") or "")
        elif event in ("task_started", "task_complete", "turn_aborted"):
            self._end_turn(transcript)
            self._turn, self._last_answer = str(payload.get("turn_id") or self._turn), None
            transcript.briefing.shows(context_window=payload.get("model_context_window"))
            if event == "task_started" and self._replays and self._is_own_turn(at):
                self._replays = False
                transcript.inherit()
        elif kind == "turn_context":
            self._model = str(payload.get("model") or self._model)
            transcript.briefing.shows(effort=payload.get("effort"))
            if limit := as_count(lookup(payload, "truncation_policy.limit")):
                in_bytes = lookup(payload, "truncation_policy.mode") == "bytes"
                self._output_limit = round(limit * LIMIT_MARGIN / (4 if in_bytes else 1))
        elif kind == "compacted":
            self._compact(transcript, payload)
        elif kind == "response_item" or (kind and payload is row):
            limit = as_count(lookup(row, "metadata.fallback_token_limit_override")) or self._output_limit
            self._item(transcript, payload, at, limit)
        return transcript.take()

    def finish(self) -> list[Record]:
        if self._transcript is None:
            return []
        # In a log that is still being written, the last call waits for its usage.
        if self._recorded and self._replied:
            spent = _counters(self._recorded["usage"]) or ()
            # The id is the one that it will have when the `token_count` follows.
            self._total = tuple(map(sum, zip(spent, self._total or (0,) * len(spent), strict=True)))
            self._end_reply(self._transcript, spent, "billed")
        elif not self._may_grow_usage:
            self._end_reply(self._transcript)
        return self._transcript.finish()

    def _begin(self) -> Transcript:
        transcript = Transcript(
            self._source,
            self._root,
            service="codex",
            at=self._at,
            context="" if self._root == self._id else f"thread-{self._id}",
            guessed=self._guessed,
        )
        transcript.set_system_prompt(self._system_tokens)
        transcript.briefing.shows(version=self._version)
        return transcript

    def _is_own_turn(self, at: int | None) -> bool:
        """Of a fork. Version 7 UUIDs sort by their time, and a replayed turn began before the fork did."""
        if self._root == self._id:
            return False
        if self._turn[14:15] == self._id[14:15] == "7":
            return self._turn > self._id
        return bool(at and self._at and at > self._at + _REPLAY_NS)

    def _compact(self, transcript: Transcript, payload: dict[str, Any]) -> None:
        self._end_turn(transcript)
        if self._last_answer:
            transcript.keep(replace(self._last_answer, writes_summary=True))
            transcript.briefing.shows(compacted_at=self._last_answer.input_tokens)
        self._last_answer = None
        transcript.compact()
        transcript.set_system_prompt(self._system_tokens)
        summary = text_of(payload.get("message") or "")
        for item in payload.get("replacement_history") or ():
            for part in self._parts(transcript, item):
                if isinstance(part, MessageText) and part.text != summary:
                    self._add_text(transcript, part, restated=True)
        if summary:
            transcript.tell(Said("summaries", "", summary), restated=True)

    def _parts(self, transcript: Transcript, item: dict[str, Any]) -> list[Part]:
        if item.get("type") == "additional_tools":
            added = tool_definitions(item["tools"], self._source.measurer)
            transcript.briefing.definitions = tuple(dict((*transcript.briefing.definitions, *added)).items())
        return list(parts_of(item))

    def _add_text(self, transcript: Transcript, text: MessageText, *, restated: bool = False) -> None:
        """Newer releases send the system prompt of the header as the first message."""
        if text is COMPACTION or (text.role == "developer" and identity_hash(text.text) == self._system_hash):
            return
        for said in said_in(text):
            transcript.tell(said, restated=restated)
            if (said.part, said.name) == ("listings", "skills"):
                count = self._source.measurer.repeated
                entries = [(name, line) for name, line in listed_entries(said.text) if "SKILL.md" in line]
                transcript.briefing.lists(
                    "skills", ((name, count(line.partition("\n")[0])) for name, line in entries)
                )

    def _item(self, transcript: Transcript, item: dict[str, Any], at: int | None, limit: int | None) -> None:
        kind, role = item["type"], item.get("role")
        parts = self._parts(transcript, item)
        if role == "user":
            self._end_turn(transcript)
        elif (kind == "reasoning" or kind.endswith("_call") or role == "assistant") and not self._counts_lead:
            if self._answered:
                self._end_reply(transcript)
            self._reply = self._reply or transcript.draft_call(at)
        self._searches += is_billed_search(item)
        for part in parts:
            returned = None
            if part is COMPACTION:
                transcript.compact()
            if isinstance(part, MessageText):
                self._add_text(transcript, part)
                continue
            if isinstance(part, ToolRequest):
                self._asks, self._last_answer = True, None
                for skill in _SKILL_FILE.findall(str(part.arguments)):
                    transcript.briefing.uses("skills", skill)
                part = part._replace(tool=qualified(item.get("namespace"), part.tool))
                if part.tool == "exec":
                    self._script, self._inner = part, []
                    transcript.briefing.calls(part.tool)
            else:
                self._answered = self._reply is not None
                inner: list[dict[str, Any]] = []
                if self._script and self._script.call_id == part.call_id:
                    transcript.restate(inner_request(self._script, inner := self._inner))
                    self._script = None
                part = part._replace(error=part.error or failed(item.get("output"), inner))
                if limit:
                    transcript.briefing.shows(tool_output_token_limit=round(limit / LIMIT_MARGIN))
                    if (sent := as_sent(item.get("output"), limit)) is not item.get("output"):
                        returned, part = (
                            self._source.measurer.result(part.content),
                            part._replace(content=sent),
                        )
            transcript.add(part, at, returned, part.call_id and self._identity(part.call_id))

    def _record(self, transcript: Transcript, payload: dict[str, Any], at: int | None) -> None:
        response = payload.get("response_id")
        if not _counters(payload.get("usage")) or (response and response == self._last_response):
            return
        if self._recorded:
            self._end_reply(transcript)
        self._recorded, self._last_response, self._replied = payload, response, self._reply is not None
        self._reply = self._reply or transcript.draft_call(at)

    def _count(self, transcript: Transcript, info: dict[str, Any], at: int | None) -> None:
        total, last = _counters(info.get("total_token_usage")), _counters(info.get("last_token_usage"))
        before = self._total
        if total is not None and before is not None and total[0] == before[0]:
            return  # said again, as it is whenever the rate limits change
        spent = last or total
        # The running total is the bill, unless it has started again or was inherited.
        if total and before and total[0] > before[0] and total != last:
            spent = tuple(max(0, now - then) for now, then in zip(total, before, strict=True))
        if self._recorded:  # the total may since have taken in calls that their own records have billed
            spent = _counters(self._recorded["usage"])
        self._total = total or before
        if not spent or not spent[0]:
            return
        if self._counts_lead is None:
            self._counts_lead = self._reply is None
        self._reply = self._reply or transcript.draft_call(at)
        self._end_reply(transcript, spent, "billed" if total else "")

    def _end_turn(self, transcript: Transcript) -> None:
        self._end_reply(transcript)
        self._counts_lead = None

    def _end_reply(self, transcript: Transcript, spent: Counters | None = None, name: str = "") -> None:
        recorded = self._recorded or {}
        if self._reply is not None:
            self._unbilled = 0 if name else self._unbilled + 1
            spent = spent or _counters(recorded.get("usage"))
            stated = {
                "usage": dict(zip(_COUNTERS, spent or (), strict=False)),
                "model": recorded.get("model") or self._model,
                "id": recorded.get("response_id"),
                "service_tier": "priority" if self._tier == "fast" else self._tier,
            }
            record_id = self._identity(name or self._unbilled)
            call = replace(self._reply, id=record_id, provider=self._provider, web_searches=self._searches)
            transcript.keep(call := replace(call, **read_usage(stated)))
            self._last_answer = None if self._asks else call
            self._searches, self._asks = 0, False
        self._reply, self._answered, self._recorded = None, False, None

    def _identity(self, name: object) -> str:
        total = self._total and self._total[:_COUNTERS_IN_ID]
        return f"{identity_hash(f'{self._turn}/{total}/{name}'):016x}"


def _counters(usage: Any) -> Counters | None:
    if not usage or as_count(usage.get("input_tokens")) is None:
        return None
    return tuple(as_count(usage.get(name)) or 0 for name in _COUNTERS)
