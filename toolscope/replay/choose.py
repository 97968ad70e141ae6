"""Which policies to try on an agent, and which of them to advise. The report and `replay` both ask here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isclose

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.analysis.cost.terms import HOUR_NS, cache_terms
from toolscope.replay.policy import SUMMARY_TOKENS, Policy
from toolscope.replay.sample import Sample
from toolscope.replay.samples import Samples
from toolscope.replay.task import real_summary
from toolscope.store.queries import replay as queries
from toolscope.store.queries.costs import UsageSums

# A saving or a loss below this share of the cost is not worth a word.
NOTABLE_SHARE = 0.01
# Hiding history from the model is not worth the risk for a smaller share of the bill.
_LEAST_GAIN_OF_HIDING = 0.05
# A gentler policy is preferred while it gets this much of the best saving.
_MOST_OF_THE_SAVING = 0.6

# The gentlest first. They leave the model its recent work whole, and edit seldom, so they hold up under a cache.
_COMPACTIONS = tuple(Policy(compact=tokens) for tokens in (500_000, 300_000, 200_000, 150_000, 100_000))
_MASKS = (Policy(mask=20, every=40), Policy(mask=10, every=30), Policy(mask=10, every=10))
_OTHERS = tuple(
    map(
        Policy.parse,
        (
            *("compact=50000", "compact=25000", "cap=10000", "cap=2000"),
            *("mask=10", "mask=3", "mask=3,every=10", "mask=3,over=100000"),
            "mask=3,after=100000",  # LangChain's context editing, with its defaults
        ),
    )
)


def grid(samples: Samples) -> list[Policy]:
    """What `replay` tries when no policy is named."""
    usage = [row for sample in samples.each for row in sample.usage]
    caches = [Policy(cache="5m"), *([Policy(cache="1h")] if offers_an_hour(usage) else [])]
    largest = max(150_000, *(sample.largest_input for sample in samples.each))
    compactions = (policy for policy in _COMPACTIONS if (policy.compact or 0) <= largest)
    edits = _with_summary((*compactions, *_MASKS, *_OTHERS), real_summary(samples.tasks()))
    return [*(caches if samples.priced else ()), *edits]


def gentlest(sample: Sample, policies: Sequence[Policy], least_gain: float) -> Policy | None:
    """The first of these that saves enough, and gets most of what the best one saves."""
    best = max(map(sample.gain, policies), default=0)
    enough = max(least_gain, _MOST_OF_THE_SAVING * best)
    return next((policy for policy in policies if sample.gain(policy) >= enough), None)


def context_policy(sample: Sample, beside: Policy | None = None) -> Policy | None:
    """A way to compact or mask that the agent's user can set. It also saves on top of the cache policy `beside`."""
    harness = sample.harness
    policies: list[Policy] = []
    if harness.is_own_code or harness.compaction.key or harness.untried_compaction:
        highest = min(sample.largest_input, harness.compaction.usual_tokens)
        policies += (policy for policy in _COMPACTIONS if (policy.compact or 0) < highest)
    if policies:
        policies = _with_summary(policies, sample.real_summary(policies[-1]))
    if harness.is_own_code:
        policies += (mask for mask in _MASKS if (mask.mask or 0) + mask.every <= sample.agent.most_results)
    # A source that does not say whether it caches may do so, and the policy has to save either way.
    if unstated_cache_share(sample.usage) >= NOTABLE_SHARE:
        beside = Policy.joined((beside or Policy(), Policy(cache="5m")))
    if beside is not None:
        policies = [
            one for one in policies if sample.gain(Policy.joined((one, beside))) > sample.gain(beside)
        ]
    return gentlest(sample, policies, _LEAST_GAIN_OF_HIDING)


def cache_policy(sample: Sample) -> Policy | None:
    return first_cache(sample) or longer_cache(sample)


def first_cache(sample: Sample) -> Policy | None:
    """Caching, for an agent that caches nothing although its model would on request."""
    uncached = any(loss["cause"] == NOT_CACHING for loss in sample.cache_losses)
    policy, plain = Policy(mend=(NOT_CACHING,)), Policy(cache="5m")
    if not uncached or sample.gain(policy) < NOTABLE_SHARE:
        return None
    # The plain rule also reprices calls whose source does not say what was cached, which may be cached already.
    return plain if isclose(sample.gain(plain), sample.gain(policy)) else policy


def longer_cache(sample: Sample) -> Policy | None:
    """The one-hour cache, where the agent's user can ask for it, has not yet, and it pays."""
    if not any(loss["cause"] == "idle" for loss in sample.cache_losses) or why_no_longer_cache(sample):
        return None
    policies = [Policy(main_cache="1h")] if sample.harness.main_cache_key else []
    if sample.harness.is_own_code or sample.harness.subagent_cache_key:
        policies.append(Policy(cache="1h"))
    best = max(policies, key=sample.gain, default=None)
    return best if best is not None and sample.gain(best) >= NOTABLE_SHARE else None


def why_no_longer_cache(sample: Sample) -> str:
    """Empty where the one-hour cache can be asked for."""
    if not offers_an_hour(sample.usage):
        return "The provider offers no one-hour cache."
    return (
        "The cache lasts an hour already." if queries.last_cached_for_an_hour(sample.agent.selection) else ""
    )


def is_modest(policy: Policy) -> bool:
    """Whether it takes away no more than a context policy that may be advised, or a cap that few results reach."""
    masks_gently = policy.mask is None or (policy.mask >= 10 and policy.every >= 10)
    compacts_late = policy.compact is None or policy.compact >= 100_000
    caps_high = policy.cap is None or policy.cap >= 10_000
    keeps_results = not policy.limits and all(change.lossless for change in policy.what_ifs)
    return masks_gently and compacts_late and caps_high and keeps_results


def offers_an_hour(usage: Sequence[UsageSums]) -> bool:
    return any(
        cache_terms(row["model"]).longer_lifetime_ns == HOUR_NS for row in usage if row["input_tokens"]
    )


def unstated_cache_share(usage: Sequence[UsageSums]) -> float:
    """The share of the priced input whose source does not say whether it was cached."""
    priced = [row for row in usage if row["output_usd"] is not None]
    unstated = sum(
        row["input_tokens"] - row["cache_stated_tokens"] for row in priced if not row["cache_read_tokens"]
    )
    return unstated / (sum(row["input_tokens"] for row in priced) or 1)


def _with_summary(policies: Iterable[Policy], summary: int) -> list[Policy]:
    summary = summary or SUMMARY_TOKENS
    return [replace(one, summary=summary) if (one.compact or 0) > summary else one for one in policies]
