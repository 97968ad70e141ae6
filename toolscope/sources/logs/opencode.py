"""opencode's sessions: from its database, from `opencode export`, or from the `storage` folder of older releases."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count
from toolscope.records import Record
from toolscope.sources.files import folder_from
from toolscope.sources.log_values import run_name, text_of, usage_of
from toolscope.sources.logs.opencode_storage import MAGIC, side_files, unpack, with_messages
from toolscope.sources.marks import Mark
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

__all__ = ["MAGIC", "NAME", "read", "recognises", "side_files", "unpack"]

NAME = "opencode databases and exports"


def recognises(value: Any) -> bool:
    session = value.get("info") if isinstance(value.get("messages"), list) else value
    return bool(session["id"].startswith("ses_") and "time" in session)


def usual_paths() -> list[Path]:
    data = folder_from("XDG_DATA_HOME", "~/.local/share") / "opencode"
    if named := os.environ.get("OPENCODE_DB", "").strip():
        return [data / named]
    return [*(sorted(data.glob("opencode*.db")) or [data / "opencode.db"]), data / "storage/session"]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for value in values:
        with source.part():
            export = value if "messages" in value else with_messages(value, source)
            session = _OpencodeSession(source, export["info"])
            for number, message in enumerate(export["messages"], 1):
                with source.part(f"session {export['info']['id']}, message {number}"):
                    session.add(message["info"], message["parts"])
                yield from session.transcript.take()


class _OpencodeSession:
    def __init__(self, source: Source, info: dict[str, Any]) -> None:
        root = lookup(info, "rootID", "parentID")
        self.transcript = Transcript(
            source,
            str(root or info["id"]),
            service="opencode",
            at=nanoseconds(lookup(info, "time.created")),
            context=f"agent-{info['id']}" if root else "",
            copied=True,
        )
        self._id, self._opening = str(info["id"]), ""
        self._names: Counter[str] = Counter()
        self._before: dict[str, Mark] = {}  # by message
        self._kept_by_summary: Mark | None = None
        self._pruned: dict[int, list[Mark]] = {}  # results, by the time at which opencode cleared them

    def add(self, info: dict[str, Any], parts: list[dict[str, Any]]) -> None:
        transcript, at = self.transcript, nanoseconds(lookup(info, "time.created"))
        self._before[str(info.get("id"))] = transcript.mark
        self._opening = self._opening or run_name([at or self._id, _text(parts)])
        if info["role"] == "user":
            transcript.add(MessageText("user", _text(parts)))
            for part in parts:
                if part["type"] == "compaction":
                    self._kept_by_summary = self._before.get(part.get("tail_start_id", ""))
            return
        if info["role"] != "assistant":
            raise UnknownRole(info["role"])
        if due := [time for time in self._pruned if at and time <= at]:
            transcript.drop([mark for time in due for mark in self._pruned.pop(time)])
        is_summary = info.get("summary") is True
        for number, (finish, step) in enumerate(_steps(info, parts)):
            # A fork gives its copies new ids, but keeps their times.
            name = self._unique(f"{self._opening}/{at}/{number}")
            if finish is not None:
                model, provider = str(info.get("modelID") or ""), str(info.get("providerID") or "")
                usage = _usage(finish.get("tokens") or {})
                transcript.model_call(
                    usage,
                    at,
                    usd=finish.get("cost"),
                    id=name,
                    model=model,
                    provider=provider,
                    thought=any(part["type"] == "reasoning" for part in step),
                    writes_summary=is_summary,
                )
            transcript.add(MessageText("assistant", _text(step)))
            for position, part in enumerate(part for part in step if part["type"] == "tool"):
                self._tool_call(part, f"{name}/{position}")
        if is_summary and not info.get("error"):
            transcript.compact(self._kept_by_summary)

    def _tool_call(self, part: dict[str, Any], record_id: str) -> None:
        transcript, state = self.transcript, part["state"]
        # Some providers count from 0 in each turn.
        call_id = self._unique(str(part.get("callID") or record_id))
        request = ToolRequest(call_id, str(part["tool"]), state.get("input"))
        transcript.add(request, nanoseconds(lookup(state, "time.start")), record_id=record_id)
        if state["status"] not in ("completed", "error"):
            return
        content = lookup(state, "output", "error") or ""
        if files := state.get("attachments"):
            content = [content, *({"type": "file", "url": file["url"]} for file in files)]
        failed = state["status"] == "error" or lookup(state, "metadata.exit") not in (None, 0, "0", "")
        transcript.add(ToolResult(call_id, content, failed), nanoseconds(lookup(state, "time.end")))
        if cleared_at := nanoseconds(lookup(state, "time.compacted")):
            self._pruned.setdefault(cleared_at, []).append(transcript.mark)

    def _unique(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"


def _steps(info: dict[str, Any], parts: list[dict[str, Any]]) -> list[tuple[Any, list[dict[str, Any]]]]:
    """Each request of a message: the part with its usage, if it finished, and its other parts."""
    steps: list[list[dict[str, Any]]] = []
    for part in parts:
        if not steps or (
            part["type"] == "step-start" and any(earlier["type"] == "step-start" for earlier in steps[-1])
        ):
            steps.append([])
        steps[-1].append(part)
    found = [(next((part for part in step if part["type"] == "step-finish"), None), step) for step in steps]
    if all(finish is None for finish, _ in found) and _usage(info.get("tokens") or {}):
        return [(info, parts)]  # the first releases kept the usage only with the message
    return found


def _usage(tokens: dict[str, Any]) -> Usage:
    sent, output, reasoning = (as_count(tokens.get(name)) or 0 for name in ("input", "output", "reasoning"))
    read, written = (as_count(lookup(tokens, name)) or 0 for name in ("cache.read", "cache.write"))
    # Some releases left the reasoning inside the output, as their totals show.
    counted_twice = as_count(tokens.get("total")) == sent + read + written + output
    return usage_of(
        input_tokens=sent,
        output_tokens=output if counted_twice else output + reasoning,
        cache_read=read,
        cache_write=written,
        thinking=reasoning,
        cache_apart=True,
    )


def _text(parts: list[dict[str, Any]]) -> str:
    return text_of([part for part in parts if part["type"] == "text" and not part.get("ignored")])
