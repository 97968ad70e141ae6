"""What a reader must know before trusting a replay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.figures import percent
from toolscope.plural import count
from toolscope.replay.candidates import (
    NOTABLE_SHARE,
    has_hour_rate,
    real_summary,
    unstated_cache_share,
)
from toolscope.replay.policy import PLACEHOLDER_TOKENS, SUMMARY_TOKENS, Policy
from toolscope.replay.sample import Sample


def assumptions(policies: Sequence[Policy]) -> list[str]:
    said = [
        "The agent takes the same steps. One that has lost a result may fetch it again or fail, so try a policy "
        "that changes what the model sees on real tasks, and compare with `toolscope diff`.",
        "The cache holds a prefix: a call reads up to the first changed token. Misses and compactions that "
        "really happened stay.",
    ]
    if any(policy.mask is not None for policy in policies):
        said.append(f"A masked result becomes a placeholder of {PLACEHOLDER_TOKENS} tokens, for good.")
    if sizes := sorted({policy.summary for policy in policies if policy.compact is not None}):
        tokens = " or ".join(f"{size:,}" for size in sizes)
        said.append(f"A summary has {tokens} tokens. The cost includes its own call, input and output.")
    return said


def notes_for(sample: Sample, policies: Sequence[Policy], seed: int) -> list[dict[str, str]]:
    notes = (
        *_coverage(sample, seed),
        *_prices(sample, policies),
        *_summaries(sample, policies),
    )
    return [{"kind": kind, "text": text} for kind, text in notes]


def _coverage(sample: Sample, seed: int) -> Iterator[tuple[str, str]]:
    extent = sample.extent
    if sample.partial and sample.tasks:
        yield (
            "sampled",
            f"These figures are estimated from a sample of {len(sample.tasks):,} of the "
            f"{count(extent['measured_tasks'], 'task')}, drawn with seed {seed}. `toolscope replay --sample CALLS` "
            "sets its size.",
        )
    if extent["long_tasks"]:
        yield (
            "too_long",
            f"Not replayed, for having more calls than the whole sample: {count(extent['long_tasks'], 'task')}. "
            "Raise `toolscope replay --sample CALLS` to include them.",
        )
    unmeasured = extent["tasks"] - extent["measured_tasks"]
    if unmeasured or extent["calls_without_usage"]:
        missing = {"task": unmeasured, "model call": extent["calls_without_usage"]}
        yield (
            "missing_usage",
            "A replay needs the provider's token counts. Left out for having none: "
            f"{' and '.join(count(number, noun) for noun, number in missing.items() if number)}.",
        )
    if unsized := sum(stay.tokens is None for line in sample.timelines() for stay in line.stays):
        yield "unsized", f"No cap or mask is applied to {count(unsized, 'result')} of unknown size."


def _prices(sample: Sample, policies: Sequence[Policy]) -> Iterator[tuple[str, str]]:
    if models := {step.call.model or "unnamed model" for _, step in sample.steps() if step.rates is None}:
        effect = "The tokens count them, but the dollars do not" if sample.priced else "Only tokens are shown"
        yield (
            "unpriced",
            f"There is no price for the calls to {', '.join(sorted(models))}. {effect}. "
            'Give one under [prices."MODEL"] in the settings.',
        )
    if (share := unstated_cache_share(sample)) >= NOTABLE_SHARE:
        yield (
            "cache_unstated",
            f"For {percent(share)} of the priced input, the source does not say whether it was cached, so it is "
            "priced as uncached. If the provider does cache it, the real bill is near that of cache=5m, and "
            "POLICY+cache=5m shows what a policy would do to it.",
        )
    if sample.priced and any(policy.cache == "1h" for policy in policies) and not has_hour_rate(sample):
        yield (
            "no_hour_rate",
            "These models have no separate price for a one-hour cache, so cache=1h is priced as if it cost nothing "
            "extra. Check that the provider offers it.",
        )


def _summaries(sample: Sample, policies: Sequence[Policy]) -> Iterator[tuple[str, str]]:
    real = real_summary(sample)
    if real not in (None, SUMMARY_TOKENS) and any(
        it.compact and it.summary == SUMMARY_TOKENS for it in policies
    ):
        yield (
            "summary_size",
            f"The compactions that really happened left about {real:,} tokens beyond the opening prompt. Write "
            f"compact=T,summary={real} to assume as much.",
        )
