"""Cache misses, with one finding for each cause."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.findings.evidence import Evidence
from toolscope.findings.finding import (
    Finding,
    Saving,
)
from toolscope.plural import count
from toolscope.replay.harnesses import HARNESSES
from toolscope.store.queries.sums import CacheLoss

# A miss costs about ten times what carrying does, so a tenth of the tokens are worth a finding.
_MIN_SHARE_OF_INPUT = 0.001
_MIN_SHARE_OF_COST = 0.005
_LAST_TURNS_TOKENS = 4000

# For each cause: when it happens, and the fix for someone who builds the requests.
_CAUSES = {
    "idle": (
        "after a pause",
        'Use the longer lifetime: `"ttl": "1h"` in Anthropic\'s `cache_control`, or OpenAI\'s '
        '`prompt_cache_retention="24h"`. One-hour writes cost more, so check with `toolscope replay cache=1h`.',
    ),
    "model_changed": (
        "when the model changes",
        "Each model has its own cache. Keep one model for a conversation, or switch just after a compaction.",
    ),
    "compaction": (
        "at compactions",
        "When you compact, leave the system prompt and the tools as they are, so that they stay in the cache.",
    ),
    "definitions_changed": (
        "when the tool definitions change",
        "Send the same tools in the same order with every request. To restrict them, use `tool_choice`.",
    ),
    "opening_changed": (
        "when the opening prompt changes",
        "Move whatever changes, such as a timestamp, out of the system prompt and into the newest message.",
    ),
    "history_edited": (
        "when earlier messages are edited",
        "Only append to the history. If you clear old results, clear many at once and keep the edit; "
        "`toolscope replay` compares batch sizes.",
    ),
    "unknown": (
        "for no visible reason",
        "Check that the start of the request stays the same, and that a conversation stays with one provider "
        "and region. With OpenAI, send a `prompt_cache_key`. A client hook shows which part changed.",
    ),
}
_IN_A_HARNESS = {
    "idle": "Before a break, finish the task or compact the conversation. After a long one, start a new session.",
    "compaction": "Start a new session for a new task, so that there is less to compact.",
    "definitions_changed": "Connect MCP servers before a session starts, and do not switch tools on or off in it.",
    "opening_changed": "Do not change the instructions, mode or output style in the middle of a session.",
    "history_edited": "Avoid rewinding or editing earlier messages late in a long session.",
    "unknown": "Keep the model, reasoning effort and MCP servers fixed during a session. If the misses go on, "
    "update the harness, since its log does not show what changed.",
}


def _advice(loss: CacheLoss) -> str:
    cause, stack = loss["cause"], loss["stack"]
    if cause == "idle" and stack in HARNESSES and (setting := HARNESSES[stack].keep_cache):
        return (
            f"{_IN_A_HARNESS[cause]} For pauses under an hour, {setting}, "
            "if `toolscope replay cache=1h` shows a gain."
        )
    # The user of mini-swe-agent passes the provider's options through its YAML.
    closed = stack in HARNESSES and stack != "mini-swe-agent"
    return _IN_A_HARNESS[cause] if closed and cause in _IN_A_HARNESS else _CAUSES[cause][1]


def _evidence(loss: CacheLoss) -> str:
    said = (
        f"{count(loss['calls'], 'model call')} paid again for {loss['tokens']:,} tokens that the call before had "
        f"left in the cache (cause: {loss['cause']})."
    )
    if loss["cause"] == "unknown" and loss["tokens"] < _LAST_TURNS_TOKENS * loss["calls"]:
        said += " Misses this small can also mean that the provider had not yet stored the last turns."
    return said


def is_costly(loss: CacheLoss, evidence: Evidence) -> bool:
    if loss["cost_usd"] is None:
        return loss["tokens"] >= _MIN_SHARE_OF_INPUT * (evidence.input_tokens or 0)
    return loss["cost_usd"] > _MIN_SHARE_OF_COST * (evidence.input_usd or 0)


def find(evidence: Evidence) -> Iterator[Finding]:
    for loss in evidence.cache:
        if loss["cause"] in _CAUSES and is_costly(loss, evidence):
            yield Finding(
                kind="cache_miss",
                tool="",
                title=f"The cache is missed {_CAUSES[loss['cause']][0]}",
                evidence=_evidence(loss),
                advice=_advice(loss),
                saving=Saving(usd=loss["cost_usd"]),
                lossless=True,
                scope="misses",
                cause=loss["cause"],
                example=loss["example"],
            )
