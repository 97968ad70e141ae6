"""Which policies are worth the reader's while, and how to adopt them."""

from __future__ import annotations

from dataclasses import replace

from toolscope.replay.candidates import NOTABLE_SHARE, is_modest, unstated_cache_share
from toolscope.replay.harnesses import HARNESSES, policies_of
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Sample

_MASKING = {
    "langchain": "Add `ContextEditingMiddleware(edits=[ClearToolUsesEdit(keep={keep})])` to the agent, or do the "
    "same in middleware of your own.",
    "pydantic-ai": "Add a `ProcessHistory` capability that replaces all but the newest {keep} tool results with a "
    "placeholder.",
    "openai-agents": "Give `RunConfig` a `call_model_input_filter` that replaces all but the newest {keep} tool "
    "results with a placeholder.",
    "anthropic": "Send `context_management` with a `clear_tool_uses_20250919` edit that keeps {keep} tool uses, "
    "and set its `clear_at_least`.",
    "vercel-ai": "In `prepareStep`, replace all but the newest {keep} tool results with a placeholder.",
    "mini-swe-agent": "mini-swe-agent has no setting for this. Override `DefaultAgent.query` to replace all but the "
    "newest {keep} observations in `self.messages` with a placeholder.",
    "": "Before a model call, replace all but the newest {keep} tool results with a placeholder.",
}
_COMPACTING = {
    "langchain": 'Add `SummarizationMiddleware(model, trigger=("tokens", {at}))` to the agent.',
    "pydantic-ai": "Add the `CompactionThreshold` capability, set to {at:,} tokens.",
    "openai-agents": 'Set `ModelSettings(context_management=[{{"type": "compaction", "compact_threshold": {at}}}])`.',
    "google-adk": "Give the app an `EventsCompactionConfig` with `token_threshold={at}`.",
    "strands": "Use `SummarizingConversationManager`, and reduce the context when it passes {at:,} tokens.",
    "anthropic": "Send `context_management` with a `compact_20260112` edit whose trigger is {at:,} input tokens.",
    "": "When the input passes {at:,} tokens, replace the history with a summary of it.",
}
_CACHING = {
    "claude-code": 'Set `"promptCacheTtl": "{ttl}"` in .claude/settings.json.',
    "": 'For Claude, send `cache_control={{"type": "ephemeral", "ttl": "{ttl}"}}` with each request.',
}
_BREAKPOINT = (
    "For Claude, also put `cache_control` on the newest placeholder, "
    "as it looks only 20 blocks back for a cache."
)


def is_advisable(stack: str, sample: Sample, policy: Policy) -> bool:
    """Whether it is modest, the reader can set it, and it surely saves enough. Caps are for single tools."""
    settable = {*policies_of(stack), *(["cache"] if stack in _CACHING or stack not in HARNESSES else [])}
    used = {rule for rule in ("mask", "compact", "cap", "cache") if getattr(policy, rule) is not None}
    if not is_modest(policy) or not used <= settable or gain(sample, policy) < NOTABLE_SHARE:
        return False
    if unstated_cache_share(sample) < NOTABLE_SHARE:
        return True
    # The source does not say whether it caches, so the policy has to save either way.
    cached = replace(policy, cache="5m")
    return policy.cache is None and gain(sample, cached) > gain(sample, Policy(cache="5m"))


def gain(sample: Sample, policy: Policy) -> float:
    """The least share of the cost that it saves, or of the tokens where they have no price."""
    recorded, estimate = sample.estimate(Policy()).totals, sample.estimate(policy)
    if recorded.usd:
        return (estimate.saving_usd - estimate.margin_usd) / recorded.usd
    return estimate.saving_tokens / (recorded.input_tokens or 1)


def advice_for(stack: str, sample: Sample, policy: Policy) -> str:
    said = [policy_advice(stack, keep=policy.mask, every=policy.every, compact_at=policy.compact)]
    if policy.mask is not None and any(line.reports_writes for line in sample.timelines()):
        said.append(_BREAKPOINT)
    if policy.cache:
        said.append(_CACHING.get(stack, _CACHING[""]).format(ttl=policy.cache))
    return " ".join(filter(None, said))


def policy_advice(
    stack: str, *, keep: int | None = None, every: int = 1, compact_at: int | None = None
) -> str:
    """How a user of this stack masks old results, compacts the context, or both."""
    said = []
    if keep is not None:
        said.append(_MASKING.get(stack, _MASKING[""]).format(keep=keep))
        if every > 1:
            said.append(
                f"Do it only once in {every} results, and keep the edit, since each edit breaks the cache."
            )
    if compact_at is not None:
        how = HARNESSES[stack].compact if stack in HARNESSES else _COMPACTING.get(stack, _COMPACTING[""])
        said.append(how.format(at=compact_at))
    return " ".join(said)
