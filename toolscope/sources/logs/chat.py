"""OpenAI and Anthropic message lists: bare, under `messages`, one a line, or as tau-bench's trials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import identity_hash
from toolscope.measure.content import encode
from toolscope.measure.usage import read_usage
from toolscope.records import Record
from toolscope.sources.log_values import opening_of, run_name, with_plain_role
from toolscope.sources.messages import ToolRequest, definitions_of, has_thinking, parts_of
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.runs import RunMarks, telling
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "chat transcripts (OpenAI, Anthropic, tau-bench)"
STATES_USAGE = False

_PROMPTING = ("system", "developer", "user", "human")
_ITEM_ENDINGS = ("_call", "_call_output", "reasoning")
_USAGE_KEYS = ("usage", "metrics", "tokens", "token_usage", "usage_metadata", "usageMetadata")


def recognises(value: Any) -> bool:
    return any(_is_message(found) for entry in _split(value)[:5] for found in (entry, *_messages(entry)[:5]))


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    log = source.resumable(_RunsSeen)
    entries = chain.from_iterable(map(_split, values))
    following: list[Any] = []

    def one_a_line(first: Any) -> Iterator[Any]:
        yield first
        for entry in entries:
            if _messages(entry):
                following.append(entry)
                return
            yield entry

    for entry in entries:
        following.append(entry)
        while following:
            run = following.pop()
            if _is_message(run):
                log.runs += 1
                source.state = None  # this run has no end but the file's, so it cannot be taken up again
                yield from _ChatRun({}, log.runs, source).read(one_a_line(run), numbered_by_line=True)
            elif messages := _messages(run):
                log.runs += 1
                whole = identity_hash(encode(run, sort_keys=True))
                log.listed[whole] += 1
                fields = run if isinstance(run, dict) else {}
                yield from _ChatRun(fields, log.runs, source).read(messages, repeat=log.listed[whole] - 1)
            else:
                task = lookup(run, "task_id")
                source.skipped.append(
                    f"{f'line {source.line}' if task is None else f'task {task}'}: it has no messages"
                )


class _RunsSeen:
    def __init__(self) -> None:
        self.runs = 0
        self.listed: Counter[int] = Counter()  # by the hash of each run


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or isinstance(lookup(value, "messages", "traj"), list):
        return False
    return isinstance(value.get("role"), str) or (
        str(value.get("type")).endswith(_ITEM_ENDINGS)
        and not value.keys().isdisjoint(("id", "call_id", "summary"))
    )


def _messages(value: Any) -> list[Any]:
    messages = lookup(value, "messages", "traj") if isinstance(value, dict) else value
    return messages if isinstance(messages, list) else []


def _split(value: Any) -> list[Any]:
    """A list is one run if it holds messages, and otherwise a list of runs."""
    return value if isinstance(value, list) and not any(map(_is_message, value[:5])) else [value]


def _is_reply_item(message: dict[str, Any]) -> bool:
    """The Responses API spreads one reply over several items."""
    if "role" not in message:
        return not message["type"].endswith("_output")
    return message["role"] == "assistant" and message.get("type") == "message" and "usage" not in message


def _is_past_prompt(message: Any) -> bool:
    return _is_message(message) and str(message.get("role")).strip().lower() not in _PROMPTING


class _ChatRun:
    def __init__(self, fields: dict[str, Any], number: int, source: Source) -> None:
        self._fields, self._number, self._source = fields, number, source
        self._definitions = definitions_of(fields.get("tools"), source.measurer)
        self._in_items = False

    def read(
        self, listed: Iterable[Any], *, repeat: int = 0, numbered_by_line: bool = False
    ) -> Iterator[Record]:
        messages = iter(listed)
        opening = opening_of(messages, _is_past_prompt)
        transcript, marks = self._begin(opening), RunMarks(self._source, repeat)
        for position, message in enumerate(chain(opening, messages), 1):
            by_line = numbered_by_line and position >= len(opening)
            with self._source.part("" if by_line else f"run {self._number}, message {position}"):
                self._add(transcript, with_plain_role(message))
                marks.add(telling(message), transcript.take())
        outcome = outcome_of(lookup(self._fields, "outcome", "reward", "resolved"), self._source)
        yield from marks.finish(transcript.finish(outcome))

    def _begin(self, opening: list[Any]) -> Transcript:
        source, run = self._source, self._fields
        # A trial is written once it is over, so all of it can tell it from another run's.
        name = run_name(run.get("traj") or opening)
        stated = lookup(run, "task_id", "instance_id", "id", "conversation_id", "session_id")
        if stated is None:
            return Transcript(source, f"{source.stem}-{self._number}-{name}", guessed=True)
        task_id = f"{stated}/{run['trial']}" if "trial" in run else str(stated)
        return Transcript(source, task_id, context=f"run-{name}")

    def _add(self, transcript: Transcript, message: dict[str, Any]) -> None:
        if not _is_message(message):
            raise ValueError("not a message")
        at = nanoseconds(lookup(message, "timestamp", "created_at", "created"))
        parts = list(parts_of(message))
        is_item = _is_reply_item(message)
        starts_reply = not self._in_items if is_item else message.get("role") == "assistant"
        if starts_reply:
            usage = read_usage(message)
            usage["model"] = usage["model"] or str(self._fields.get("model") or "")
            issued = tuple((part.call_id, part.tool) for part in parts if isinstance(part, ToolRequest))
            usd = lookup(message, "usage.cost")
            transcript.model_call(
                usage,
                at,
                usd=usd,
                definitions=self._definitions,
                issued=issued,
                thought=has_thinking(message),
            )
            if not usage["input_tokens"] and any(map(message.get, _USAGE_KEYS)):
                self._source.warn("some replies state their usage in a form that is not understood")
        self._in_items = is_item or message.get("role") == "assistant"
        for part in parts:
            transcript.add(part, at)
