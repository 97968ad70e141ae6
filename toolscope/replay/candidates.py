"""The policies to try when none is named, and which of them to recommend."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from statistics import median

from toolscope.analysis.cost.cache import states_cache
from toolscope.replay.policy import SUMMARY_TOKENS, Policy
from toolscope.replay.sample import Sample

# These leave the model its recent work whole, and edit seldom, so they also hold up under a cache.
MODEST = tuple(
    map(
        Policy.parse,
        ("compact=150000", "compact=100000", "mask=20,every=40", "mask=10,every=30", "mask=10,every=10"),
    )
)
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
# A saving or a loss below this share of the cost is not worth a word.
NOTABLE_SHARE = 0.01


def grid(sample: Sample) -> list[Policy]:
    caches = [Policy(cache="5m"), *([Policy(cache="1h")] if has_hour_rate(sample) else [])]
    return [*(caches if sample.priced else ()), *with_real_summary(sample, (*MODEST, *_OTHERS))]


def with_real_summary(sample: Sample, policies: Iterable[Policy]) -> list[Policy]:
    """The policies, with summaries as long as those that the agent itself has written."""
    summary = real_summary(sample) or SUMMARY_TOKENS
    return [replace(it, summary=summary) if (it.compact or 0) > summary else it for it in policies]


def real_summary(sample: Sample) -> int | None:
    """What the compactions that really happened typically left beyond the opening prompt, in round thousands."""
    sizes = [line.summary for line in sample.timelines() if line.summary > 0]
    return max(1000, int(round(median(sizes), -3))) if sizes else None


def is_modest(policy: Policy) -> bool:
    """Whether it takes away no more than one of `MODEST`, or a cap that few results reach."""
    masks_gently = policy.mask is None or (policy.mask >= 10 and policy.every >= 10)
    compacts_late = policy.compact is None or policy.compact >= 100_000
    caps_high = policy.cap is None or policy.cap >= 10_000
    return masks_gently and compacts_late and caps_high and all(it.lossless for it in policy.what_ifs)


def has_hour_rate(sample: Sample) -> bool:
    return any(
        step.rates and step.rates.cache_write_1h > step.rates.cache_write for _, step in sample.steps()
    )


def unstated_cache_share(sample: Sample) -> float:
    """The share of the priced input whose source does not say whether it was cached."""
    priced = [(line, step) for line, step in sample.steps() if step.rates is not None]
    unstated = sum(step.input for line, step in priced if not line.cached and not states_cache(step.call))
    return unstated / (sum(step.input for _, step in priced) or 1)
