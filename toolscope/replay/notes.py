"""What a reader must know before trusting a replay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.figures import percent
from toolscope.plural import count
from toolscope.replay.choose import NOTABLE_SHARE, offers_an_hour, unstated_cache_share
from toolscope.replay.policy import PLACEHOLDER_TOKENS, SUMMARY_TOKENS, Policy
from toolscope.replay.samples import Samples
from toolscope.replay.task import real_summary


def assumptions(policies: Sequence[Policy]) -> list[str]:
    said = [
        "The agent takes the same steps. One that has lost a result may fetch it again or fail, so try a policy "
        "that changes what the model sees on real tasks, and compare with `toolscope diff`.",
        "The cache holds a prefix: a call reads up to the first changed token. Misses and compactions that "
        "really happened stay.",
    ]
    if any(policy.moves_compactions for policy in policies):
        said.append(
            "Claude Code and Codex compact at a size, so their settings, minify, refill and a shorter opening move "
            "the compactions that they made by themselves."
        )
    if any(policy.mask is not None for policy in policies):
        said.append(f"A masked result becomes a placeholder of {PLACEHOLDER_TOKENS} tokens, for good.")
    if sizes := sorted({policy.summary for policy in policies if policy.compact is not None}):
        tokens = " or ".join(f"{size:,}" for size in sizes)
        said.append(f"A summary has {tokens} tokens. The cost includes its own call, input and output.")
    return said


def notes_for(samples: Samples, policies: Sequence[Policy], seed: int) -> list[dict[str, str]]:
    notes = (*_coverage(samples, policies, seed), *_prices(samples, policies), *_summaries(samples, policies))
    return [{"kind": kind, "text": text} for kind, text in notes]


def _coverage(samples: Samples, policies: Sequence[Policy], seed: int) -> Iterator[tuple[str, str]]:
    agents = [sample.agent for sample in samples.each]
    measured = sum(agent.measured_tasks for agent in agents)
    if sampled := max((samples.estimate(policy).sampled_tasks for policy in policies), default=0):
        yield (
            "sampled",
            f"The recorded figures are exact. Savings are estimated from a sample of up to {sampled:,} of the "
            f"{count(measured, 'task')}, drawn with seed {seed}. `toolscope replay --sample CALLS` sets its size.",
        )
    unmeasured = sum(agent.tasks for agent in agents) - measured
    without_usage = sum(agent.calls_without_usage for agent in agents)
    if unmeasured or without_usage:
        missing = {"task": unmeasured, "model call": without_usage}
        yield (
            "missing_usage",
            "A replay needs the provider's token counts. Left out for having none: "
            f"{' and '.join(count(number, noun) for noun, number in missing.items() if number)}.",
        )
    if unsized := sum(stay.tokens is None for line in samples.timelines() for stay in line.stays):
        yield "unsized", f"No cap or mask is applied to {count(unsized, 'result')} of unknown size."


def _prices(samples: Samples, policies: Sequence[Policy]) -> Iterator[tuple[str, str]]:
    usage = [row for sample in samples.each for row in sample.usage if not row["usage_gap"]]
    if models := {row["model"] or "unnamed model" for row in usage if row["output_usd"] is None}:
        effect = (
            "The tokens count them, but the dollars do not" if samples.priced else "Only tokens are shown"
        )
        yield (
            "unpriced",
            f"There is no price for the calls to {', '.join(sorted(models))}. {effect}. "
            'Give one under [prices."MODEL"] in the settings.',
        )
    if (share := unstated_cache_share(usage)) >= NOTABLE_SHARE:
        yield (
            "cache_unstated",
            f"For {percent(share)} of the priced input, the source does not say whether it was cached, so it is "
            "priced as uncached. If the provider does cache it, the real bill is near that of cache=5m, and "
            "POLICY+cache=5m shows what a policy would do to it.",
        )
    if samples.priced and any(policy.cache == "1h" for policy in policies) and not offers_an_hour(usage):
        yield (
            "no_hour_rate",
            "The providers of these models offer no one-hour cache, so cache=1h keeps the lifetime that they have.",
        )


def _summaries(samples: Samples, policies: Sequence[Policy]) -> Iterator[tuple[str, str]]:
    real = real_summary(samples.tasks())
    if real not in (0, SUMMARY_TOKENS) and any(
        policy.compact and policy.summary == SUMMARY_TOKENS for policy in policies
    ):
        yield (
            "summary_size",
            f"The compactions that really happened left about {real:,} tokens beyond the opening prompt. Write "
            f"compact=T,summary={real} to assume as much.",
        )
