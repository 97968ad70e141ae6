"""Which policies are worth the reader's while, and how to adopt them."""

from __future__ import annotations

from dataclasses import replace

from toolscope.analysis.tables.stacks import policies_of
from toolscope.findings.advice import policy_advice
from toolscope.findings.harnesses import HARNESSES
from toolscope.replay.candidates import NOTABLE_SHARE, is_modest, unstated_cache_share
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Sample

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
