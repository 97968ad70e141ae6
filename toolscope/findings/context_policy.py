"""The best modest way to mask or compact, as a finding of the report."""

from __future__ import annotations

from toolscope.figures import dollars, percent
from toolscope.findings.detectors import Finding, Saving
from toolscope.plural import count
from toolscope.replay.advice import advice_for, gain, is_advisable
from toolscope.replay.candidates import MODEST, with_real_summary
from toolscope.replay.harnesses import policies_of
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Sample

# A policy hides things from the model, which is not worth the risk for a smaller share of the bill.
_LEAST_GAIN = 0.05
# What most people try first.
_PLAIN_MASKING = Policy(mask=10)


def context_policy(sample: Sample, stack: str) -> list[Finding]:
    settable = (it for it in MODEST if ("compact" if it.compact else "mask") in policies_of(stack))
    advisable = (it for it in with_real_summary(sample, settable) if is_advisable(stack, sample, it))
    if (best := max(advisable, key=lambda it: gain(sample, it), default=None)) is None:
        return []
    if gain(sample, best) < _LEAST_GAIN:
        return []
    estimate = sample.estimate(best)
    tokens = max(0, round(estimate.saving_tokens))
    finding = Finding(
        kind="context_policy",
        tool="",
        title="The context grows too long before it is compacted"
        if best.compact
        else "Old results stay in the context for good",
        evidence=_evidence(sample, best),
        advice=advice_for(stack, sample, best),
        saving=Saving(tokens, estimate.saving_usd if sample.priced else None, tokens),
        lossless=False,
        scope="context",
        example=estimate.example,
    )
    return [finding]


def _evidence(sample: Sample, policy: Policy) -> str:
    recorded, estimate = sample.estimate(Policy()).totals, sample.estimate(policy)
    tokens = percent(estimate.saving_tokens / recorded.input_tokens)
    cost = f" and {percent(estimate.saving_usd / recorded.usd)} of their cost" if recorded.usd else ""
    said = [f"`toolscope replay {policy}` removes {tokens} of the input tokens{cost}."]
    if policy.mask is not None and (loss := -sample.estimate(_PLAIN_MASKING).saving_usd) > 0:
        said.append(f"Masking before every call would instead cost {dollars(loss)} more than today.")
    if sample.partial:
        margin = f", give or take {dollars(estimate.margin_usd)}" if estimate.margin_usd else ""
        said.append(f"This is estimated from a sample of {count(len(sample.tasks), 'task')}{margin}.")
    return " ".join(said)
