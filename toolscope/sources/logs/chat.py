"""OpenAI and Anthropic message lists: bare, under `messages`, one a line, or as tau-bench's trials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from toolscope.measure import digest
from toolscope.measure.content import encode
from toolscope.measure.usage import lookup, read_usage
from toolscope.records import Outcome, Record
from toolscope.sources.files import Source
from toolscope.sources.messages import Asked, definitions_of, parts_of
from toolscope.sources.transcript import Transcript, nanoseconds

NAME = "chat transcripts (OpenAI, Anthropic, tau-bench)"

_RESPONSE_ITEMS = ("function_call", "function_call_output", "reasoning")


def recognises(value: Any) -> bool:
    if isinstance(value, list):
        return any(recognises(member) for member in value[:5] if not _is_nested_list(member))
    return _is_message(value) or any(map(_is_message, _messages(value)[:5]))


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    number = 0
    for is_message, group in groupby(chain.from_iterable(map(_split, values)), _is_message):
        for run in [group] if is_message else group:
            number += 1
            if is_message or isinstance(run, list):
                yield from _read_run({}, run, number, source)
            elif messages := _messages(run):
                yield from _read_run(run, messages, number, source)  # type: ignore[arg-type]
            else:
                source.skipped.append(f"entry {number}: it has no messages")


def outcome_of(reward: Any) -> Outcome:
    if not isinstance(reward, (int, float)):
        return "unknown"
    return "resolved" if reward >= 1 - 1e-6 else "failed"


def _is_nested_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(member, list) for member in value[:5])


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        isinstance(value.get("role"), str) or value.get("type") in _RESPONSE_ITEMS
    )


def _messages(value: Any) -> list[Any]:
    messages = lookup(value, "messages", "traj") if isinstance(value, dict) else None
    return messages if isinstance(messages, list) else []


def _split(value: Any) -> list[Any]:
    """A list is one run if it holds messages, and otherwise a list of runs."""
    return value if isinstance(value, list) and not any(map(_is_message, value[:5])) else [value]


def _read_run(run: dict[str, Any], messages: Iterable[Any], number: int, source: Source) -> Iterator[Record]:
    messages = iter(messages)
    opening = []
    for message in messages:
        opening.append(message)
        if lookup(message, "role") not in ("system", "developer", "user"):
            break
    # The opening tells apart files of one name, and stays the same while a log grows.
    mark = f"{digest(encode(opening, sort_keys=True)):016x}"[-6:]
    stated = lookup(run, "task_id", "id", "conversation_id", "session_id")
    task_id = f"{source.stem}-{number}-{mark}" if stated is None else str(stated)
    if stated is not None and "trial" in run:
        task_id = f"{stated}/{run['trial']}"
    transcript = Transcript(
        source.meter, task_id=task_id, variant=source.variant or "", service="", at=source.modified_at
    )
    transcript.prefix = "" if stated is None else mark
    definitions = definitions_of(run.get("tools"), source.meter)
    replying = False
    for message in filter(_is_message, chain(opening, messages)):
        at = nanoseconds(lookup(message, "timestamp", "created_at", "created"))
        parts = list(parts_of(message))
        role = message.get("role")
        # The Responses API spreads one reply over several items.
        is_item = role is None and (message["type"] == "reasoning" or isinstance(parts[0], Asked))
        is_item = is_item or (
            role == "assistant" and message.get("type") == "message" and "usage" not in message
        )
        if (is_item and not replying) or (role == "assistant" and not is_item):
            usage = read_usage(message)
            usage["model"] = usage["model"] or str(run.get("model") or "")
            transcript.model_call(usage, at, definitions=definitions)
        replying = is_item or role == "assistant"
        for part in parts:
            transcript.add(part, at)
        yield from transcript.take()
    stated_outcome = run.get("outcome")
    yield from transcript.finish(
        stated_outcome
        if stated_outcome in ("resolved", "failed")
        else outcome_of(lookup(run, "reward", "resolved"))
    )
