"""GitHub Copilot CLI's events. Newer releases log each call's usage, and older ones only a total at the exit."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count
from toolscope.records import ModelCall, Record
from toolscope.sources.files import folder_from
from toolscope.sources.history import Mark
from toolscope.sources.log_values import usage_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult
from toolscope.sources.pieces import Said
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Copilot CLI sessions"
ROWS = True
STATES_USAGE = False

_EVENT = re.compile(r"(?:session|user|assistant|system|tool|subagent)\.\w+")
_ASIDE = re.compile("background|sampling")
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


def recognises(value: Any) -> bool:
    return bool(_EVENT.fullmatch(value["type"])) and isinstance(value["data"], dict) and "parentId" in value


def usual_paths() -> list[Path]:
    folder = folder_from("COPILOT_HOME", "~/.copilot") / "session-state"
    return sorted([*folder.glob("*/events.jsonl"), *folder.glob("*.jsonl")]) or [folder / "*/events.jsonl"]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    session: _CopilotSession | None = source.state
    for row in values:
        with source.part():
            if session is None or row["type"] == "session.start":
                session = source.state = _CopilotSession(source, row)
            yield from session.add(row)
    if session and session.lacks_input:
        source.warn(
            "its release of Copilot CLI logs the input only as a total when it exits, so carried tokens are "
            "estimates, and the input of a session that is still open is unknown"
        )


class _CopilotSession:
    def __init__(self, source: Source, first: dict[str, Any]) -> None:
        self._source, stated = source, lookup(first, "data.sessionId")
        name = stated or (source.path.resolve().parent.name if source.stem == "events" else source.stem)
        at = nanoseconds(first.get("timestamp"))
        self._main = Transcript(source, str(name), service="copilot", at=at, guessed=not stated)
        self._models: dict[str, str] = {}  # by agent, as are the next three
        self._without_model: dict[str, list[ModelCall]] = defaultdict(list)
        self._latest_call: dict[str, object] = {}
        self._before_summary: dict[str, Mark] = {}
        self._totals: dict[str, Counter[str]] = {}  # by model, at the last exit
        self._calls = 0  # since then
        self.lacks_input = False

    def add(self, row: dict[str, Any]) -> list[Record]:
        kind, data, at = row["type"], row["data"], nanoseconds(row.get("timestamp"))
        agent = str(row.get("agentId") or data.get("parentToolCallId") or "")
        transcript = self._main.aside(f"agent-{agent}") if agent else self._main
        if model := lookup(data, "newModel", "selectedModel"):
            self._models[agent] = str(model)
        elif kind == "tool.execution_complete" and data.get("model"):
            # Older releases name a model that the user did not choose only beside the results.
            self._models[agent] = str(data["model"])
            for call in self._without_model.pop(agent, ()):
                transcript.keep(replace(call, model=self._models[agent]))
        if kind == "user.message":
            transcript.add(MessageText("user", data.get("transformedContent") or data["content"]))
        elif kind == "system.message":
            transcript.set_system_prompt(self._source.measurer.count(data["content"]))
        elif kind == "session.usage_record":
            self._usage_record(transcript, agent, row, at)
        elif kind == "assistant.message":
            self._reply(transcript, agent, row, at)
        elif kind == "tool.execution_complete" and not data.get("isUserRequested"):
            failed = data.get("success") is False or bool(lookup(data, "shellExecution.exitCode"))
            content = lookup(data, "result.content", "error.message")
            transcript.add(ToolResult(str(data["toolCallId"]), content, failed), at)
        elif kind == "session.compaction_start":
            self._before_summary[agent] = transcript.mark
        elif kind == "session.compaction_complete":
            self._compact(transcript, agent, row, at)
        elif kind == "session.context_cleared":
            transcript.compact()
        elif kind == "session.shutdown":
            self._exit(data.get("modelMetrics") or {})
        return self._main.take()

    def _call(
        self, transcript: Transcript, usage: Usage, row: dict[str, Any], at: int | None, **fields: Any
    ) -> ModelCall:
        self._calls += 1
        return transcript.model_call(usage, at, id=str(row["id"]), **fields)

    def _usage_record(self, transcript: Transcript, agent: str, row: dict[str, Any], at: int | None) -> None:
        counts = row["data"]["usage"]
        purpose = str(counts.get("interactionType"))
        if _ASIDE.search(purpose):
            self._call(transcript.aside("side calls"), _usage(counts, counts.get("model")), row, at)
        elif "compaction" not in purpose:  # the end of the compaction states that one
            self._latest_call[agent] = counts.get("apiCallId") or True
            self._call(transcript, _usage(counts, counts.get("model")), row, at)

    def _reply(self, transcript: Transcript, agent: str, row: dict[str, Any], at: int | None) -> None:
        data, latest = row["data"], self._latest_call.get(agent)
        # A call may give several messages, and its usage comes before them.
        if latest is None or (latest is not True and latest != data.get("apiCallId", latest)):
            model = data.get("model") or self._models.get(agent) or self._models.get("", "")
            usage = Usage(model=model, output_tokens=as_count(data.get("outputTokens")))
            call = self._call(transcript, usage, row, at)
            if not model:
                self._without_model[agent].append(call)
            self.lacks_input = True
        self._latest_call[agent] = data.get("apiCallId")
        transcript.add(MessageText("assistant", data.get("content") or ""))
        for asked in data.get("toolRequests") or ():
            request = ToolRequest(str(asked["toolCallId"]), str(asked["name"]), asked.get("arguments"))
            transcript.add(request, at, record_id=f"{row['id']}/{request.call_id}")

    def _compact(self, transcript: Transcript, agent: str, row: dict[str, Any], at: int | None) -> None:
        data = row["data"]
        if counts := data.get("compactionTokensUsed"):
            usage = _usage(counts, counts.get("model") or self._models.get(agent))
            self._call(transcript, usage, row, at, writes_summary=True)
        if data.get("success"):
            # The agent goes on while the summary is written, and what it gets meanwhile is kept.
            transcript.compact(keep_after=self._before_summary.pop(agent, None))
            transcript.tell(Said("summaries", "", data.get("summaryContent") or ""), restated=True)

    def _exit(self, metrics: dict[str, Any]) -> None:
        stated: dict[str, Counter[str]] = defaultdict(Counter)
        for model, own in metrics.items():
            stated[model].update({name: as_count(own["usage"].get(name)) or 0 for name in _COUNTS})
            stated[model]["requests"] = as_count(lookup(own, "requests.count")) or 0
        now, before = (sum(own["requests"] for own in totals.values()) for totals in (stated, self._totals))
        # The number of requests shows whether a resumed session has counted on, or has started again.
        if abs(now - self._calls) < abs(now - before - self._calls):
            for model, counts in self._totals.items():
                stated[model].update(counts)
        self._totals, self._calls = stated, 0
        self._main.total(_usage(counts, model) for model, counts in stated.items())


def _usage(counts: dict[str, Any], model: Any) -> Usage:
    usage = usage_of(
        input_tokens=counts.get("inputTokens", counts.get("input")),
        output_tokens=counts.get("outputTokens", counts.get("output")),
        cache_read=counts.get("cacheReadTokens", counts.get("cachedInput")),
        cache_write=counts.get("cacheWriteTokens"),
        thinking=counts.get("reasoningTokens"),
    )
    usage["model"] = str(model or "")
    if counts.get("apiCallId"):
        usage["response_id"] = str(counts["apiCallId"])
    return usage
