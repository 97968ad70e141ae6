"""The two forms of OpenHands' events: the older app's actions and observations, and the SDK's events."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count, read_usage
from toolscope.sources.history import Mark
from toolscope.sources.log_values import text_of, usage_of, with_images
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, parts_of
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript

_COUNTS = ("prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens")
_NO_FAILURE = (None, 0, -1, "0", "-1")  # exit codes; -1 is a command that still runs
_SIDE_JOBS = ("condens", "title", "critic", "ask-agent", "delegate", "subagent", "task:")
# By default OpenHands sends the two ends of a longer text, with a notice between them.
_MOST_CHARS = 30_000
_CUT = "\n[... Observation truncated due to length ...]\n"


class AppEvents:
    def __init__(self, transcript: Transcript, source: Source, final_total: dict[str, Any] | None) -> None:
        self._source, self._final_total = source, final_total
        self._agents = [transcript]  # the last is the one at work, and the others have delegated
        self._response: object = None
        self._asked: dict[Any, str] = {}  # the call id of each action that waits for its observation
        self._after: dict[int, Mark] = {}  # by the id of each observation
        self._total = dict.fromkeys(_COUNTS, 0)

    def add(self, event: dict[str, Any], at: int | None) -> None:
        transcript, action, arguments = self._agents[-1], event.get("action"), event.get("args") or {}
        if "observation" in event:
            self._observe(event, at)
        elif action == "condensation":
            first, last = (arguments.get(f"forgotten_events_{end}_id") or 0 for end in ("start", "end"))
            listed = set(arguments.get("forgotten_event_ids") or ())
            gone = [name for name in self._after if name in listed or first <= name <= last]
            transcript.drop([self._after.pop(name) for name in gone])
            self._rise(event, transcript.aside("condenser"), at)
        elif event.get("tool_call_metadata"):
            self._act(event, at)
        elif action == "message" and event["source"] == "agent":
            if not self._rise(event, transcript, at) and not self._final_total:
                self._source.warn("replies that call no tool have no usage there, and are not counted")
            transcript.add(MessageText("assistant", arguments["content"]))
        elif action == "message":
            transcript.add(MessageText("user", arguments["content"]))
        if action == "delegate":
            self._agents.append(transcript.aside(f"agent-{event['id']}"))

    def finish(self) -> None:
        self._agents[0].total([_usage(self._final_total or {})])

    def _act(self, event: dict[str, Any], at: int | None) -> None:
        transcript, metadata = self._agents[-1], event["tool_call_metadata"]
        response, call_id = metadata.get("model_response") or {}, str(metadata["tool_call_id"])
        parts = list(parts_of(response["choices"][0]["message"])) if response.get("choices") else []
        # Each action of a reply carries the whole reply.
        if (identity := (response.get("id"), response.get("usage"))) != self._response or not response:
            self._response = identity
            transcript.model_call(read_usage(response), at)
            for part in parts:
                if isinstance(part, MessageText):
                    transcript.add(part)
        self._total = lookup(event, "llm_metrics.accumulated_token_usage") or self._total
        asked = (part for part in parts if isinstance(part, ToolRequest) and part.call_id == call_id)
        if event["action"] != "finish":
            transcript.add(
                next(asked, ToolRequest(call_id, str(metadata["function_name"]), event.get("args"))), at
            )
            self._asked[event.get("id")] = call_id

    def _rise(self, event: dict[str, Any], transcript: Transcript, at: int | None) -> bool:
        """Newer releases put a running total on each action, which gives the usage of one without a reply."""
        total = lookup(event, "llm_metrics.accumulated_token_usage") or self._total
        if usage := _difference(total, self._total):
            transcript.model_call(usage, at)
        self._total = total
        return bool(usage)

    def _observe(self, event: dict[str, Any], at: int | None) -> None:
        kind, extras = event["observation"], event.get("extras") or {}
        if kind == "delegate" and len(self._agents) > 1:
            self._agents.pop()
        call_id = self._asked.get(event.get("cause")) or lookup(event, "tool_call_metadata.tool_call_id")
        if not call_id or kind in ("null", "agent_state_changed"):
            return
        text = extras.get("formatted_output_and_error") or event["content"]
        exit_code = lookup(extras, "metadata.exit_code", "exit_code")
        if kind == "run":
            text = _as_terminal_output(text, extras.get("metadata") or {})
        failed = kind in ("error", "user_rejected") or exit_code not in _NO_FAILURE
        tool = str(lookup(event, "tool_call_metadata.function_name") or "")
        _answer(self._agents[-1], ToolResult(str(call_id), text, failed, tool), at, self._source)
        self._after[event.get("id", -1)] = self._agents[-1].mark


class SdkEvents:
    """Its events have no usage. That is in the saved state, by call, or in `stats` events, as a running total."""

    def __init__(self, transcript: Transcript, source: Source, stated: dict[str, list[Any]]) -> None:
        self._transcript, self._source = transcript, source
        self._stated: dict[Any, deque[tuple[str, Any]]] = defaultdict(deque)  # by response
        for job, calls in stated.items():
            for counts in calls:
                self._stated[counts.get("response_id")].append((job, counts))
        self._has_state = bool(self._stated)
        self._totals: dict[str, Any] = {}
        self._response: object = None
        self._counted = False  # a `stats` event has already told of the reply that comes next
        self._after: dict[str, Mark] = {}  # by the id of each observation

    def add(self, event: dict[str, Any], at: int | None) -> None:
        transcript, kind = self._transcript, event["kind"]
        if event.get("key") == "stats" and not self._has_state:
            self._count(lookup(event, "value.usage_to_metrics", "value.service_to_metrics"), at)
        elif kind == "ActionEvent":
            self._reply(event, at)
            transcript.add(MessageText("assistant", text_of(event.get("thought"))))
            arguments = event.get("action") or lookup(
                event, "tool_call.arguments", "tool_call.function.arguments"
            )
            if isinstance(arguments, dict):
                arguments = {name: value for name, value in arguments.items() if name != "kind"}
            transcript.add(ToolRequest(str(event["tool_call_id"]), str(event["tool_name"]), arguments), at)
        elif kind == "MessageEvent":
            if is_reply := event["source"] == "agent":
                self._reply(event, at)
            transcript.add(
                MessageText("assistant" if is_reply else "user", text_of(event["llm_message"]["content"]))
            )
        elif kind == "Condensation":
            transcript.drop(
                [self._after.pop(name) for name in event["forgotten_event_ids"] if name in self._after]
            )
            for job, counts in self._stated.pop(event.get("llm_response_id") or object(), ()):
                transcript.aside(job).model_call(_usage(counts), at)
        elif kind in ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation"):
            self._observe(event, at)

    def finish(self) -> None:
        """Calls that left no event, such as the one that wrote the title, were billed too."""
        for response, calls in self._stated.items():
            for number, (job, counts) in enumerate(calls):
                aside = self._transcript.aside(f"{job}, other calls")
                aside.model_call(_usage(counts), id=self._identity(response, number))

    def _identity(self, response: object, number: int) -> str:
        return f"{self._transcript.prefix}{response}/{number}"

    def _reply(self, event: dict[str, Any], at: int | None) -> None:
        response = event.get("llm_response_id")
        if (response is None or response != self._response) and not self._counted:
            if stated := self._stated.get(response):
                usage = _usage(stated.popleft()[1])
                self._transcript.model_call(usage, at, id=self._identity(response, len(stated)))
            else:
                named = {"id": self._identity(response, 0)} if response else {}
                self._transcript.model_call(Usage(), at, **named)
        self._response, self._counted = response, False

    def _count(self, by_job: dict[str, Any], at: int | None) -> None:
        for job, metrics in by_job.items():
            total = metrics.get("accumulated_token_usage") or {}
            if usage := _difference(total, self._totals.get(job, {})):
                is_side = any(word in job for word in _SIDE_JOBS)
                (self._transcript.aside(job) if is_side else self._transcript).model_call(usage, at)
                self._counted |= not is_side
            self._totals[job] = total

    def _observe(self, event: dict[str, Any], at: int | None) -> None:
        seen = event.get("observation") or {}
        content = (
            lookup(seen, "content", "output", "text") or lookup(event, "error", "rejection_reason") or ""
        )
        if isinstance(content, list):
            images = [url for block in content for url in block.get("image_urls", ())]
            content = with_images(text_of(content), images) if images else text_of(content)
        if isinstance(content, str) and "exit_code" in (seen.get("metadata") or ()):
            content = _as_terminal_output(content, seen["metadata"])
        failed = not seen or bool(seen.get("is_error")) or seen.get("exit_code") not in _NO_FAILURE
        result = ToolResult(str(event["tool_call_id"]), content, failed, str(event["tool_name"]))
        if "metadata" in seen:
            _answer(self._transcript, result, at, self._source)
        else:
            self._transcript.add(result, at)
        self._after[event["id"]] = self._transcript.mark


def _answer(transcript: Transcript, result: ToolResult, at: int | None, source: Source) -> None:
    text = result.content
    # Some releases store it already cut.
    if isinstance(text, str) and len(text) > _MOST_CHARS + len(_CUT) + 1000:
        sent = text[: _MOST_CHARS // 2] + _CUT + text[-_MOST_CHARS // 2 :]
        transcript.add(result._replace(content=sent), at, source.measurer.text(text))
    else:
        transcript.add(result, at)


def _as_terminal_output(text: str, metadata: dict[str, Any]) -> str:
    """The model also reads where the command ran, and how it ended."""
    exit_code = metadata.get("exit_code")
    facts = {
        "Current working directory:": metadata.get("working_dir"),
        "Python interpreter:": metadata.get("py_interpreter_path"),
        "Command finished with exit code": None if exit_code == -1 else exit_code,
    }
    stated = "".join(f"\n[{name} {fact}]" for name, fact in facts.items() if fact is not None)
    return f"{metadata.get('prefix') or ''}{text}{metadata.get('suffix') or ''}{stated}"


def _difference(total: dict[str, Any], before: dict[str, Any]) -> Usage:
    risen = {name: (as_count(total.get(name)) or 0) - (as_count(before.get(name)) or 0) for name in _COUNTS}
    return _usage(total | risen)


def _usage(counts: dict[str, Any]) -> Usage:
    sent, output, read, written = (counts.get(name) for name in _COUNTS)
    usage = usage_of(input_tokens=sent, output_tokens=output, cache_read=read, cache_write=written)
    return usage and {**usage, "model": str(counts.get("model") or "").removeprefix("litellm_proxy/")}
