"""The demo's model. It is a script, not a language model: it reads the transcript and follows fixed rules."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any, NamedTuple

from toolscope.measure.tsv import from_tsv

# The script goes by a real name, so that its calls have a listed price.
NAME = "claude-sonnet-4-5"
STATUS = "payment_failed"

Message = dict[str, Any]


class ScriptedStep(NamedTuple):
    """A tool call, or with no tool the final answer."""

    tool: str | None
    arguments: dict[str, Any]


def answer(orders: int, amount: float) -> str:
    return f"{orders} orders failed payment, worth EUR {amount:,.2f}. (This reply comes from a script.)"


def next_step(messages: list[Message], tools: dict[str, list[str]]) -> ScriptedStep:
    """`tools` has each tool's parameters. The first tool is the one that lists orders."""
    calls = [ScriptedStep(one["tool"], one["arguments"]) for one in messages if one["role"] == "assistant"]
    results = [one["content"] for one in messages if one["role"] == "tool"]
    if not calls:
        return ScriptedStep(next(iter(tools)), {})
    last, result = calls[-1], results[-1]
    if last.tool == "send_reply":
        return ScriptedStep(None, last.arguments)
    if named := [name for name in tools if name != last.tool and name in result]:
        return ScriptedStep(named[0], {})

    document = _parse(result)
    if isinstance(document, dict) and STATUS in document:
        return ScriptedStep("send_reply", {"text": answer(**document[STATUS])})
    told_of_more = "truncated" in result.lower() or (isinstance(document, dict) and document.get("has_more"))
    parameters = tools[last.tool or ""]
    if told_of_more and "status" in parameters and "status" not in last.arguments:
        return ScriptedStep(last.tool, {"status": STATUS})
    read = [row for call, text in zip(calls, results, strict=True) if call.arguments for row in _rows(text)]
    if told_of_more and "offset" in parameters:
        return ScriptedStep(last.tool, {"status": STATUS, "offset": len(read)})
    if told_of_more:
        return ScriptedStep(None, {"text": "I cannot get the whole list, so I am passing this ticket on."})
    if document is None:
        return last  # it looks like a glitch, and nothing says what else to try
    failed = [row["amount"] for row in read or _rows(result) if row["status"] == STATUS]
    return ScriptedStep("send_reply", {"text": answer(len(failed), sum(failed))})


def _parse(result: str) -> Any:
    with contextlib.suppress(ValueError):
        return from_tsv(result) if "\t" in result else json.loads(result)
    return None


def _rows(result: str) -> list[dict[str, Any]]:
    """The rows that can be read whole, even from a cut result."""
    if "\t" in result:
        return from_tsv(result)
    return [json.loads(row) for row in re.findall(r"\{[^{}]*\}", result)]
