"""How an agent's user adopts a way to compact, mask or cache: by a harness's settings, or in their own code."""

from __future__ import annotations

from typing import NamedTuple

from toolscope.analysis.cost.terms import cache_terms
from toolscope.replay.harnesses import SettingChange, change, describe_changes
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Sample
from toolscope.settings_files.places import satisfies, value_in_force
from toolscope.store import applied

UNTRIED = "toolscope has not run this setting, so it promises no saving."

# Where an agent's own code can edit the history before a model call.
_PLACES = {
    "langchain": "In a middleware's `before_model`",
    "pydantic-ai": "In a history processor",
    "openai-agents": "In the `call_model_input_filter` of `RunConfig`",
    "vercel-ai": "In `prepareStep`",
    "mini-swe-agent": "In an override of `DefaultAgent.query`",
}
# What makes a framework ask Claude for a cache of five minutes, and of an hour.
_CACHING_LINES = {
    "langchain": (
        "add `AnthropicPromptCachingMiddleware()` to the agent",
        'add `AnthropicPromptCachingMiddleware(ttl="1h")` to the agent',
    ),
    "pydantic-ai": ("set `anthropic_cache=True` for the model", 'set `anthropic_cache="1h"` for the model'),
}
_BREAKPOINT = (
    "Also put `cache_control` on the newest placeholder, as Claude looks only 20 blocks back for a cache."
)


class Adoption(NamedTuple):
    advice: str
    changes: tuple[SettingChange, ...] = ()
    tried: bool = True  # False for a setting that was only read about, for which nothing is promised


def by_settings(*changes: SettingChange) -> Adoption:
    return Adoption(describe_changes(list(changes)), changes)


def of_context_policy(sample: Sample, policy: Policy) -> Adoption:
    harness, stack = sample.harness, sample.agent.stack
    where = _PLACES.get(stack, "Before a model call")
    if policy.compact is None:
        said = (
            f"{where}, replace all but the newest {policy.mask} tool results with a placeholder. Do it only once "
            f"in {policy.every} results, and keep the edit, since each edit breaks the cache."
        )
        marks_cache = any(
            row["cache_write_usd"] and cache_terms(row["model"]).on_request for row in sample.usage
        )
        return Adoption(f"{said} {_BREAKPOINT}" if marks_cache else said)
    if harness.is_own_code:
        return Adoption(
            f"{where}, replace the history with a summary when the input passes {policy.compact:,} tokens."
        )
    if (facts := harness.compaction).key:
        return by_settings(change(stack, facts.key, policy.compact + facts.buffer_tokens))
    return Adoption(f"{harness.untried_compaction.format(at=policy.compact)} {UNTRIED}", tried=False)


def of_cache_policy(sample: Sample, policy: Policy) -> Adoption:
    harness, stack = sample.harness, sample.agent.stack
    for_an_hour = "1h" in (policy.cache, policy.main_cache)
    if not for_an_hour and harness.start_caching:
        tried = bool(harness.version)
        return Adoption(harness.start_caching + ("" if tried else f" {UNTRIED}"), tried=tried)
    if for_an_hour and harness.main_cache_key:
        keys = [harness.main_cache_key, *([harness.subagent_cache_key] if policy.cache else [])]
        return by_settings(*(change(stack, key, "1h") for key in keys))
    if not harness.is_own_code:
        return Adoption("Check that the provider, and any gateway in between, caches prompts.", tried=False)
    line = _CACHING_LINES.get(stack, ("", ""))[for_an_hour]
    how = line and f" In this framework, {line}."
    ttl = ', "ttl": "1h"' if for_an_hour else ""
    return Adoption(f'Send `cache_control={{"type": "ephemeral"{ttl}}}` with each request to Claude.{how}')


def risk_of_context_policy(policy: Policy) -> str:
    if policy.compact is None:
        return (
            "The model may fetch a masked result again. In published paired runs, masking changed the steps by "
            "-11% to +127%."
        )
    return (
        "A summary loses detail, so the model may read files again or repeat work. The saving is for summaries "
        f"of {policy.summary:,} tokens."
    )


def is_open(adoption: Adoption, sample: Sample) -> bool:
    """Whether it can be promised, and was neither applied nor set by hand already."""
    history = applied.history(sample.agent.selection.reader)
    edits = [
        (file.harness, edit)
        for one in history
        if not one.undone_at
        for file in one.files
        for edit in file.edits
    ]

    def is_made(wanted: SettingChange) -> bool:
        values = [
            edit.value for harness, edit in edits if (harness, edit.key) == (wanted["harness"], wanted["key"])
        ]
        return bool(values) or satisfies(value_in_force(wanted["harness"], wanted["key"]), wanted["value"])

    return adoption.tried and not (adoption.changes and all(map(is_made, adoption.changes)))
