"""Qwen Code's chats: Gemini's parts in an envelope like Claude Code's, with rows of telemetry between them.

Only the telemetry has the requests for summaries and other asides. It also has sub-agents' calls, which newer
releases write again in files of their own, so both give such a call the same id.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count, read_usage
from toolscope.records import Record, Size
from toolscope.sources.files import folder_from
from toolscope.sources.history import Mark
from toolscope.sources.log_values import text_of
from toolscope.sources.messages import ToolRequest, ToolResult, parts_of
from toolscope.sources.pieces import Said
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Qwen Code chats"
ROWS = True

_COUNTS = {
    "input_token_count": "promptTokenCount",
    "cached_content_token_count": "cachedContentTokenCount",
    "output_token_count": "candidatesTokenCount",
    "thoughts_token_count": "thoughtsTokenCount",
    "total_token_count": "totalTokenCount",
}
_CHARS_PER_TOKEN = 3.5
# Of two records with one id, the store keeps the earlier. So the one that must give way is dated this much later.
_LATER_NS = 10**6


def recognises(value: Any) -> bool:
    has_parts = isinstance(lookup(value, "message.parts"), list)
    return "sessionId" in value and "uuid" in value and (has_parts or "systemPayload" in value)


def usual_paths() -> list[Path]:
    home = folder_from("QWEN_RUNTIME_DIR", os.fspath(folder_from("QWEN_HOME", "~/.qwen")))
    found = [path for name in ("chats", "subagents") for path in sorted(home.glob(f"projects/*/{name}"))]
    return found or [home / "projects/*/chats"]


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Notes on a session or a sub-agent lie beside its log, as `NAME.meta.json` or the like."""
    logs = {path.with_suffix("") for path in paths if path.suffix == ".jsonl"}
    ours = (path for path in paths if "chats" in path.parts[-2:] or "subagents" in path.parts[-3:])
    return (
        path for path in ours if path.suffix == ".json" and path.with_name(path.name.split(".")[0]) in logs
    )


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    chats: dict[str, _QwenChat] = source.resumable(dict)
    for row in values:
        with source.part():
            if (name := str(row["sessionId"])) not in chats:
                chats[name] = _QwenChat(source, name, nanoseconds(row.get("timestamp")))
            yield from chats[name].add(row)
    for chat in chats.values():
        yield from chat.finish()


class _Response(NamedTuple):
    """A request that the telemetry has reported, and that may yet get a row with its reply."""

    id: str
    usage: Usage
    at: int | None


class _QwenChat:
    def __init__(self, source: Source, session: str, at: int | None) -> None:
        self._main = Transcript(source, session, service="qwen-code", at=at, copied=True)
        # A sub-agent's own file does not name its model.
        self._model = lookup(source.beside(source.path.with_suffix(".meta.json")), "persistedCliFlags.model")
        self._source = source
        self._responses: list[_Response] = []
        self._marks: dict[str, Mark] = {}  # where each row left the transcript

    def add(self, row: dict[str, Any]) -> list[Record]:
        at, payload, subtype = nanoseconds(row.get("timestamp")), row.get("systemPayload"), row.get("subtype")
        if at and "forkedFrom" in row:
            at += _LATER_NS
        if subtype == "ui_telemetry":
            self._event(row["systemPayload"]["uiEvent"], str(row["uuid"]), at)
        elif subtype == "rewind":
            self._main.rewind(self._marks.get(row["parentUuid"], Mark()))
        elif history := lookup(payload, "compressedHistory"):
            self._compress(history)
        elif row["type"] != "system":
            self._message(row, at)
        self._marks[row["uuid"]] = self._main.mark
        return self._main.take()

    def finish(self) -> list[Record]:
        self._keep_asides()
        return self._main.finish()

    def _message(self, row: dict[str, Any], at: int | None) -> None:
        agent = row.get("agentId")
        transcript = self._main.aside(f"agent-{agent}") if agent else self._main
        if row["type"] == "assistant":
            usage = _usage(row.get("usageMetadata") or {}, row.get("model") or self._model)
            if usage["cache_read_tokens"] and "claude" in usage["model"]:
                self._source.warn("Qwen Code does not log Claude's cache writes, so its cost is too low")
            if not agent:
                self._reply(_Response(str(row["uuid"]), usage, at))
            elif "usageMetadata" in row:  # its tool calls follow in rows of their own
                transcript.model_call(usage, at, id=_sub_agents_call(agent, usage))
        failed = lookup(row, "toolCallResult.status") in ("error", "cancelled")
        for number, part in enumerate(parts_of(row["message"])):
            if isinstance(part, ToolResult):
                part = part._replace(error=part.error or failed)
            call_id = getattr(part, "call_id", "") or number
            transcript.add(part, at, record_id=f"{agent or row['uuid']}/{call_id}")

    def _reply(self, own: _Response) -> None:
        for response in reversed(self._responses):
            # For some providers the telemetry has no input.
            same_input = response.usage.get("input_tokens") in (None, own.usage.get("input_tokens"))
            if same_input and response.usage.get("output_tokens") == own.usage.get("output_tokens"):
                self._responses.remove(response)
                own.usage["response_id"] = response.usage["response_id"]
                own = response._replace(usage=own.usage)
                break
        self._keep_asides()
        self._responses.clear()
        self._main.model_call(own.usage, own.at, id=own.id)

    def _event(self, event: dict[str, Any], row_id: str, at: int | None) -> None:
        # A sub-agent's prompt is named SESSION#AGENT#ROUND.
        agent = "".join(str(event.get("prompt_id")).split("#")[1:2])
        if event.get("event.name") == "qwen-code.api_response":
            usage = _usage({name: event.get(key) for key, name in _COUNTS.items()}, event.get("model"))
            usage["response_id"] = str(event.get("response_id") or "")
            if agent:
                self._main.aside(f"agent-{agent}").model_call(usage, at, id=_sub_agents_call(agent, usage))
            else:
                self._responses.append(_Response(row_id, usage, at))
        elif event.get("event.name") == "qwen-code.tool_call" and agent:
            transcript, call_id = self._main.aside(f"agent-{agent}"), str(event.get("call_id") or row_id)
            request = ToolRequest(call_id, str(event["function_name"]), event.get("function_args"))
            transcript.add(request, at, record_id=f"{agent}/{call_id}")
            size = None
            if (chars := as_count(event.get("content_length"))) is not None:
                size = Size(chars=chars, tokens=round(chars / _CHARS_PER_TOKEN), basis="estimated")
            transcript.add(ToolResult(call_id, None, event.get("success") is False), at, returned=size)

    def _compress(self, history: list[Any]) -> None:
        for response in self._responses:
            self._main.model_call(response.usage, response.at, id=response.id, writes_summary=True)
        self._responses.clear()
        self._main.compact()
        kept = [part for message in history for part in parts_of(message)]
        self._main.holds(part for part in kept if isinstance(part, ToolResult))
        texts = (text_of(message.get("parts")) for message in history)
        self._main.tell(*(Said("summaries", "", text) for text in texts), restated=True)

    def _keep_asides(self) -> None:
        for name, usage, at in self._responses:
            # In a log that is still being written, its reply may yet come.
            self._main.aside("side calls").model_call(usage, at and at + _LATER_NS, id=name)


def _usage(counts: dict[str, Any], model: Any) -> Usage:
    usage = read_usage({"usage": counts, "model": model})
    # Qwen Code gives Gemini's names to every provider's counts, and most count thinking as output already.
    sent, total = usage["input_tokens"], as_count(counts.get("totalTokenCount"))
    if sent and total and total == sent + (as_count(counts.get("candidatesTokenCount")) or 0):
        usage["output_tokens"] = total - sent
    return usage


def _sub_agents_call(agent: object, usage: Usage) -> str:
    return f"{agent}/{usage['input_tokens']}/{usage['output_tokens']}"
