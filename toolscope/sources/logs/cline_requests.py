"""The usage of each reply in a Cline or Roo history, from `ui_messages.json` or else from the reply itself."""

from __future__ import annotations

import json
from bisect import bisect_right
from typing import Any, NamedTuple

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count
from toolscope.sources.log_values import usage_of
from toolscope.sources.source import Source
from toolscope.times import nanoseconds


class Request(NamedTuple):
    usage: Usage = Usage()
    usd: Any = None
    at: int | None = None
    deleted_up_to: int = -1  # the last of the early messages that Cline had stopped sending


def requests_of(messages: list[Any], shown: Any, source: Source) -> tuple[dict[int, Request], list[Request]]:
    """The request of each reply, by its position; and the billed requests whose reply is not in the history."""
    replies = [position for position, message in enumerate(messages) if _is_reply(message)]
    rows = []
    for number, row in enumerate(shown if isinstance(shown, list) else (), 1):
        with source.part(f"row {number} of ui_messages.json"):
            if row.get("say") in ("api_req_started", "deleted_api_reqs"):
                rows.append(_with_numbers({**row, **json.loads(row["text"])}))
    rows = [row for row in rows if row.get("tokensIn") or row.get("cacheReads")]
    placed = _place(replies, messages, [row for row in rows if row["say"] == "api_req_started"])
    own = {reply: _own_counts(messages[reply]) for reply in replies if reply not in placed}
    if any(counts.get("cached") and "cacheReads" not in counts for counts in own.values()):
        source.warn(
            "without ui_messages.json, its cache reads cannot be told from writes, so its cost is too high"
        )
    # Whether the input leaves the cache out depends on the provider and the release. When it does, some request
    # soon has less input than cache.
    apart = any((counts.get("tokensIn") or 0) < _cached(counts) for counts in (*rows, *own.values()))
    taken = {id(row) for row in placed.values()}
    return (
        {reply: _request(counts, messages[reply], apart) for reply, counts in (placed | own).items()},
        [_request(row, row, apart) for row in rows if id(row) not in taken],
    )


def _is_reply(message: Any) -> bool:
    is_models = lookup(message, "role") == "assistant"
    return is_models and not message.get("isSummary") and message.get("type") != "reasoning"


def _place(replies: list[int], messages: list[Any], rows: list[dict[str, Any]]) -> dict[int, dict[str, Any]]:
    if rows and all("conversationHistoryIndex" in row for row in rows):
        # A request is announced before its own message joins the history, so its reply is two further on.
        indexed = {row["conversationHistoryIndex"] + 2: row for row in rows}
        if found := {reply: indexed[reply] for reply in replies if reply in indexed}:
            return found
    if all("ts" in messages[reply] for reply in replies):
        times = [row["ts"] for row in rows]
        latest = {bisect_right(times, messages[reply]["ts"]) - 1: reply for reply in reversed(replies)}
        return {reply: rows[number] for number, reply in latest.items() if number >= 0}
    return dict(zip(replies, rows, strict=False))


def _own_counts(message: dict[str, Any]) -> dict[str, Any]:
    tokens = lookup(message, "metrics.tokens") or {}
    counts = {
        "tokensIn": tokens.get("prompt"),
        "tokensOut": tokens.get("completion"),
        "cached": tokens.get("cached"),
    }
    counts = _with_numbers(counts)
    if "claude" not in str(lookup(message, "modelInfo.modelId")):  # others bill no writes
        counts["cacheReads"] = counts["cached"]
    return {**counts, "cost": lookup(message, "metrics.cost")}


def _with_numbers(counts: dict[str, Any]) -> dict[str, Any]:
    """Counts may have been saved as text."""
    names = ("tokensIn", "tokensOut", "cached", "cacheReads", "cacheWrites")
    return counts | {name: as_count(counts[name]) for name in names if name in counts}


def _cached(counts: dict[str, Any]) -> int:
    return int(counts.get("cached") or (counts.get("cacheReads") or 0) + (counts.get("cacheWrites") or 0))


def _request(counts: dict[str, Any], message: dict[str, Any], apart: bool) -> Request:
    usage = usage_of(
        input_tokens=(counts.get("tokensIn") or 0) + (_cached(counts) if apart else 0),
        output_tokens=counts.get("tokensOut"),
        cache_read=counts.get("cacheReads"),
        cache_write=counts.get("cacheWrites"),
    )
    usage["model"] = str(lookup(message, "modelInfo.modelId") or lookup(counts, "modelInfo.modelId") or "")
    if apart and _cached(counts):
        usage["mended"] = "cache"
    deleted = counts.get("conversationHistoryDeletedRange") or [-1]
    return Request(usage, counts.get("cost"), nanoseconds(counts.get("ts")), deleted[-1])
