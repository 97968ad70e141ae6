"""Sessions of Cline 3. A session's folder has a file of messages for the lead agent, and one for each other."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.log_values import usage_of
from toolscope.sources.messages import ToolResult, parts_of
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Cline sessions"

_SUFFIX = ".messages.json"
# Cline saves a result as the tool returned it. By default, it cuts each string to these sizes as it sends it.
_SENT_CHARS = 8000
_SENT_FILE_CHARS = 50_000
_READERS = ("read", "read_files")


def recognises(value: Any) -> bool:
    return {"sessionId", "agent", "updated_at"} <= value.keys() and isinstance(value["messages"], list)


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    sessions = {path.parent for path in paths if path.name.endswith(_SUFFIX)}
    sessions = {folder for folder in sessions if folder.parent.name == "sessions"}
    around = {folder.parent.parent / name for folder in sessions for name in ("logs", "settings", "db")}
    folders = sessions | around
    return (path for path in paths if path.parent in folders and not path.name.endswith(_SUFFIX))


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for session in values:
        own, leads = str(session["sessionId"]), session["agent"] == "lead"
        task = own if leads else source.path.resolve().parent.name
        transcript = Transcript(source, task, service="cline", context="" if leads else f"agent-{own}")
        for number, message in enumerate(session["messages"], 1):
            with source.part(f"message {number}"):
                _add(transcript, message, source)
            yield from transcript.take()


def _add(transcript: Transcript, message: dict[str, Any], source: Source) -> None:
    at, content = nanoseconds(message.get("ts")), message["content"]
    if message["role"] == "assistant":
        counts = message.get("metrics") or {}
        usage = usage_of(
            input_tokens=counts.get("inputTokens"),
            output_tokens=counts.get("outputTokens"),
            cache_read=counts.get("cacheReadTokens"),
            cache_write=counts.get("cacheWriteTokens"),
        )
        model, provider = (str(lookup(message, f"modelInfo.{name}") or "") for name in ("id", "provider"))
        transcript.model_call(usage, at, usd=counts.get("cost") or None, model=model, provider=provider)
    elif message["role"] != "user":
        raise UnknownRole(message["role"])
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] != "tool_result":
            for part in parts_of({"role": message["role"], "content": [block]}):
                transcript.add(part, at)
            continue
        returned, tool = block["content"], str(block.get("name") or "")
        sent = _cut(returned, _SENT_FILE_CHARS if tool in _READERS else _SENT_CHARS)
        entries = returned if isinstance(returned, list) else ()
        failed = bool(block.get("is_error")) or any(lookup(entry, "success") is False for entry in entries)
        result = ToolResult(str(block["tool_use_id"]), _as_text(sent), failed, tool)
        transcript.add(result, at, None if sent == returned else source.measurer.result(_as_text(returned)))


def _cut(value: Any, limit: int) -> Any:
    if isinstance(value, str) and len(value) > limit:
        notice = f"\n\n...[truncated {len(value) - limit} chars]...\n\n"
        half = (limit - len(notice)) // 2
        return value[:half] + notice + value[-half:]
    if isinstance(value, list):
        return [_cut(item, limit) for item in value]
    is_rows = isinstance(value, dict) and value.get("type") != "image"
    return {name: _cut(item, limit) for name, item in value.items()} if is_rows else value


def _as_text(content: Any) -> Any:
    """Its own tools return rows, which the model gets as compact JSON. Others return blocks or text."""
    has_rows = isinstance(content, list) and all(isinstance(lookup(row, "result"), str) for row in content)
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False) if has_rows else content
