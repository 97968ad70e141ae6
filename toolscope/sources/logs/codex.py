"""Codex rollouts. A conversation is a task; its forks and sub-agents are contexts of it.

A fork replays its parent's rows under new times. So a record's id is made of what the replay keeps, and the
store keeps the earlier of the two.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolscope.measure import identity_hash
from toolscope.measure.usage import as_count
from toolscope.readers import (
    Record,
    Source,
    ToolRequest,
    ToolResult,
    Transcript,
    folder_from,
    lookup,
    nanoseconds,
    parts_of,
    read_usage,
)
from toolscope.records import ModelCall
from toolscope.sources.logs.codex_tools import failed, inner_request, qualified
from toolscope.sources.transcript import TICK_NS

NAME = "Codex rollouts"
ROWS = True

Counters = tuple[int, ...]
_COUNTERS = ("input_tokens", "cached_input_tokens", "output_tokens", "cache_write_input_tokens")
_COUNTERS_IN_ID = 3  # stores hold ids that were made before Codex counted cache writes
_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_ANCESTORS = ("forked_from_id", "parent_thread_id", "source.subagent.thread_spawn.parent_thread_id")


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
        transcript = self._transcript = self._transcript or Transcript(
            self._source,
            self._root,
            service="codex",
            at=self._at,
            context="" if self._root == self._id else f"thread-{self._id}",
            guessed=self._guessed,
        )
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
            self._turn = str(payload.get("turn_id") or self._turn)
        elif kind == "turn_context":
            self._model = str(payload.get("model") or self._model)
        elif kind == "compacted":
            self._end_turn(transcript)
            transcript.compact()
        elif kind == "response_item" or (kind and payload is row):
            self._item(transcript, payload, at)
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

    def _item(self, transcript: Transcript, item: dict[str, Any], at: int | None) -> None:
        kind, role = item["type"], item.get("role")
        parts = list(parts_of(item))
        if role == "user":
            self._end_turn(transcript)
        elif (kind == "reasoning" or kind.endswith("_call") or role == "assistant") and not self._counts_lead:
            if self._answered:
                self._end_reply(transcript)
            self._reply = self._reply or transcript.draft_call(at)
        for part in parts:
            if isinstance(part, ToolRequest):
                part = part._replace(tool=qualified(item.get("namespace"), part.tool))
                if part.tool == "exec":
                    self._script, self._inner = part, []
            elif isinstance(part, ToolResult):
                self._answered = self._reply is not None
                inner: list[dict[str, Any]] = []
                if self._script and self._script.call_id == part.call_id:
                    transcript.restate(inner_request(self._script, inner := self._inner))
                    self._script = None
                part = part._replace(error=part.error or failed(item.get("output"), inner))
            named = part.call_id if isinstance(part, (ToolRequest, ToolResult)) else ""
            transcript.add(part, at, record_id=named and self._identity(named))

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
            transcript.keep(replace(self._reply, id=record_id, provider=self._provider, **read_usage(stated)))
        self._reply, self._answered, self._recorded = None, False, None

    def _identity(self, name: object) -> str:
        total = self._total and self._total[:_COUNTERS_IN_ID]
        return f"{identity_hash(f'{self._turn}/{total}/{name}'):016x}"


def _counters(usage: Any) -> Counters | None:
    if not usage or as_count(usage.get("input_tokens")) is None:
        return None
    return tuple(as_count(usage.get(name)) or 0 for name in _COUNTERS)
