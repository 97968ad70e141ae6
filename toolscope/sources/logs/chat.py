"""OpenAI and Anthropic message lists: bare, under `messages`, one a line, or as tau-bench's trials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import identity_hash
from toolscope.measure.content import encode
from toolscope.measure.usage import read_usage
from toolscope.records import Record
from toolscope.sources.files import Source, UnreadableFile, json_values, open_utf8
from toolscope.sources.messages import definitions_of, parts_of
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.runs import Fingerprint, RunKey
from toolscope.sources.transcript import Transcript, run_name, with_plain_role
from toolscope.times import nanoseconds

NAME = "chat transcripts (OpenAI, Anthropic, tau-bench)"
STATES_USAGE = False

_PROMPTING = ("system", "developer", "user", "human")
_ITEM_ENDINGS = ("_call", "_call_output", "reasoning")
_USAGE_KEYS = ("usage", "metrics", "tokens", "token_usage", "usage_metadata", "usageMetadata")


def recognises(value: Any) -> bool:
    return any(_is_message(found) for entry in _split(value)[:5] for found in (entry, *_messages(entry)[:5]))


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    runs: Counter[RunKey] = Counter()
    entries = chain.from_iterable(map(_split, values))
    following: list[Any] = []

    def one_a_line(first: Any) -> Iterator[Any]:
        yield first
        for entry in entries:
            if _messages(entry):
                following.append(entry)
                return
            yield entry

    number = 0
    for entry in entries:
        following.append(entry)
        while following:
            run = following.pop()
            if _is_message(run):
                number += 1
                yield from _Run({}, number, source, runs).read(one_a_line(run), numbered_by_line=True)
            elif messages := _messages(run):
                number += 1
                yield from _Run(run if isinstance(run, dict) else {}, number, source, runs).read(messages)
            else:
                task = lookup(run, "task_id")
                source.skipped.append(
                    f"{f'line {source.line}' if task is None else f'task {task}'}: it has no messages"
                )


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


def _opening(messages: Iterator[Any]) -> list[Any]:
    """The messages up to the first reply."""
    opening = []
    for message in messages:
        opening.append(message)
        if _is_message(message) and str(message.get("role")).strip().lower() not in _PROMPTING:
            break
    return opening


def _key(run: Any, runs: Counter[RunKey]) -> RunKey | None:
    """The task and context of a run that states an id. `runs` counts the file's earlier ones."""
    stated = lookup(run, "task_id", "instance_id", "id", "conversation_id", "session_id")
    if stated is None:
        return None
    task_id = f"{stated}/{run['trial']}" if "trial" in run else str(stated)
    # A trial is written once it is over, so all of it can tell it from another run's.
    context = f"run-{run_name(run.get('traj') or _opening(iter(_messages(run))))}"
    runs[task_id, context] += 1
    return task_id, context + (f"-{again}" if (again := runs[task_id, context]) > 1 else "")


def _fingerprint(run: Any) -> Fingerprint:
    return [identity_hash(encode(message, sort_keys=True)) for message in _messages(run)]


def _runs_in(path: Path) -> dict[RunKey, Fingerprint]:
    """The runs in a file that was imported before. If it is gone, it may have been moved, and none is known."""
    found: dict[RunKey, Fingerprint] = {}
    runs: Counter[RunKey] = Counter()
    if not path.is_file():
        return found
    with suppress(UnreadableFile), open_utf8(path) as lines:
        for _, value in json_values(lines, []):
            for run in filter(_messages, _split(value)):
                if key := _key(run, runs):
                    found[key] = _fingerprint(run)
    return found


class _Run:
    def __init__(self, fields: dict[str, Any], number: int, source: Source, runs: Counter[RunKey]):
        self._fields, self._number, self._source, self._runs = fields, number, source, runs
        self._definitions = definitions_of(fields.get("tools"), source.measurer)
        self._in_items = False

    def read(self, listed: Iterable[Any], *, numbered_by_line: bool = False) -> Iterator[Record]:
        messages = iter(listed)
        opening = _opening(messages)
        transcript = self._begin(opening)
        for position, message in enumerate(chain(opening, messages), 1):
            by_line = numbered_by_line and position >= len(opening)
            with self._source.part("" if by_line else f"run {self._number}, message {position}"):
                self._add(transcript, with_plain_role(message))
            yield from transcript.take()
        yield from transcript.finish(
            outcome_of(lookup(self._fields, "outcome", "reward", "resolved"), self._source)
        )

    def _begin(self, opening: list[Any]) -> Transcript:
        source = self._source
        if (key := _key(self._fields, self._runs)) is None:
            # The last part tells apart files of one name.
            name = run_name(self._fields.get("traj") or opening)
            return Transcript(source, f"{source.stem}-{self._number}-{name}")
        context = source.runs.context(key, _fingerprint(self._fields), source.name, _runs_in)
        return Transcript(source, key[0], context=context)

    def _add(self, transcript: Transcript, message: dict[str, Any]) -> None:
        if not _is_message(message):
            raise ValueError("not a message")
        at = nanoseconds(lookup(message, "timestamp", "created_at", "created"))
        parts = list(parts_of(message))
        is_item = _is_reply_item(message)
        if not self._in_items if is_item else message.get("role") == "assistant":
            usage = read_usage(message)
            usage["model"] = usage["model"] or str(self._fields.get("model") or "")
            transcript.model_call(usage, at, usd=lookup(message, "usage.cost"), definitions=self._definitions)
            if not usage["input_tokens"] and any(map(message.get, _USAGE_KEYS)):
                self._source.warn("some replies state their usage in a form that is not understood")
        self._in_items = is_item or message.get("role") == "assistant"
        for part in parts:
            transcript.add(part, at)
