"""The figures of `toolscope replay`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypedDict

from toolscope.replay import adopt, choose
from toolscope.replay.notes import assumptions, notes_for
from toolscope.replay.policy import Policy
from toolscope.replay.reasons import check_names, explain
from toolscope.replay.sample import Recorded, Sample, break_even
from toolscope.replay.samples import Samples
from toolscope.replay.task import Saving
from toolscope.settings import Settings
from toolscope.store.queries import Filter, Selection
from toolscope.store.queries.filters import no_match

SAMPLE_CALLS = 100_000

# A trap costs more than the recorded runs did. Without a price, the verdict goes by tokens.
Verdict = Literal["saves", "trap", "no_change"]


class InputCost(TypedDict):
    input_tokens: int | None
    input_usd: float | None  # with the output of the summaries that a policy asks for
    cache_read_share: float | None  # among the calls that say how much of their input was cached


class PolicyFigures(InputCost):
    policy: str
    description: str
    saving_tokens: int | None  # savings are negative for a loss
    saving_usd: float | None
    saving_usd_margin: float | None  # for a sample: the saving is within this much, 19 times in 20
    tokens_change: float | None  # as shares of the recorded figures
    cost_change: float | None
    summary_output_usd: float | None
    break_even_calls: float | None  # the share of extra model calls that would cancel the saving
    sampled: bool
    edits: int  # how often it masked or compacted
    lossless: bool
    modest: bool
    verdict: Verdict | None
    reason: str  # why it is a trap, changes nothing, or would save another sum on the real harness


class Recommendation(TypedDict):
    """For one agent. The figures are of that agent's runs."""

    policy: str
    advice: str
    stack: str
    service: str
    lossless: bool
    saving_tokens: int
    saving_usd: float | None
    saving_usd_margin: float | None
    saving_share: float  # of the input's cost, or of its tokens where they have no price
    break_even_calls: float | None


class Replay(TypedDict):
    tasks: int  # those with usage, which the figures cover
    replayed_tasks: int
    sampled: bool
    seed: int
    recorded: InputCost
    policies: list[PolicyFigures]  # as given, or else the cheapest first
    recommended: list[
        Recommendation
    ]  # only when no policy is given: for each agent, a lossless and a gentle one
    assumptions: list[str]
    notes: list[dict[str, str]]


def build_replay(
    selection: Selection,
    settings: Settings,
    policies: Sequence[str] = (),
    *,
    seed: int = 0,
    sample_calls: int | None = None,
    parse: Callable[[str], Policy] = Policy.parse,
) -> Replay:
    """Replay these policies, or with none a small grid.

    An agent with more calls than `sample_calls` is sampled. By default the samples are those of the report.
    """
    tried = [(spec, parse(spec)) for spec in policies]
    samples = Samples(selection, settings, sample_calls, seed)
    if samples.each:
        check_names(selection, [change for _, policy in tried for change in policy.what_ifs])
    recommended: list[Recommendation] = []
    if not policies and samples.recorded.input_tokens:
        recommended = [one for sample in samples.each for one in _recommend(sample)]
        specs = dict.fromkeys((*map(str, choose.grid(samples)), *(one["policy"] for one in recommended)))
        tried = [(spec, Policy.parse(spec)) for spec in specs]
    rows = [policy_figures(samples, policy, spec) for spec, policy in tried]
    rules = [policy for _, policy in tried]
    notes = notes_for(samples, rules, seed)
    if not samples.each and selection.filter != Filter():
        notes.append({"kind": "no_match", "text": no_match(selection.filter)})
    return {
        "tasks": sum(sample.agent.measured_tasks for sample in samples.each),
        "replayed_tasks": sum(sample.replayed_tasks for sample in samples.each),
        "sampled": any(row["sampled"] for row in rows),
        "seed": seed,
        "recorded": cost_of(samples.recorded, Saving()),
        "policies": rows if policies else sorted(rows, key=change_of),
        "recommended": sorted(recommended, key=lambda one: (not one["lossless"], -(one["saving_usd"] or 0))),
        "assumptions": assumptions(rules),
        "notes": notes,
    }


def policy_figures(samples: Samples, policy: Policy, spec: str = "") -> PolicyFigures:
    recorded, estimate, priced = samples.recorded, samples.estimate(policy), samples.priced
    saved = estimate.saved
    tokens_change, cost_change = (
        _change(saved.tokens, recorded.input_tokens),
        _change(saved.usd, recorded.input_usd),
    )
    change = tokens_change if cost_change is None else cost_change
    verdict: Verdict | None = None
    if change is not None:
        verdict = "no_change" if change == 0 else "saves" if change < 0 else "trap"
    return {
        "policy": spec or str(policy),
        **cost_of(recorded, saved),
        "description": policy.describe(),
        "saving_tokens": round(saved.tokens) if recorded.input_tokens else None,
        "saving_usd": _usd(saved.usd) if priced else None,
        "saving_usd_margin": _usd(estimate.margin_usd) if priced and estimate.sampled_tasks else None,
        "tokens_change": tokens_change,
        "cost_change": cost_change,
        "summary_output_usd": _usd(saved.summary_usd) if priced else None,
        "break_even_calls": samples.break_even(policy),
        "sampled": estimate.sampled_tasks > 0,
        "edits": round(saved.edits),
        "lossless": policy.lossless,
        "modest": choose.is_modest(policy),
        "verdict": verdict,
        "reason": explain(samples, policy, saved, verdict),
    }


def cost_of(recorded: Recorded, saved: Saving) -> InputCost:
    tokens, read = recorded.input_tokens - saved.tokens, recorded.read_tokens - saved.read_tokens
    stated = min(tokens, max(read, recorded.stated_tokens - saved.stated_tokens))
    return {
        "input_tokens": round(tokens) if recorded.input_tokens else None,
        "input_usd": None if recorded.input_usd is None else _usd(recorded.input_usd - saved.usd),
        "cache_read_share": round(read / stated, 4) if stated > 0 else None,
    }


def _recommend(sample: Sample) -> Iterator[Recommendation]:
    """A better use of the cache, and then a gentle policy on top of it. The report's findings have the same."""
    advice, cache = [], choose.cache_policy(sample)
    if cache and adopt.is_open(adoption := adopt.of_cache_policy(sample, cache), sample):
        advice.append(adoption.advice)
        yield _recommendation(sample, cache, advice)
    context = choose.context_policy(sample, cache)
    if context and adopt.is_open(adoption := adopt.of_context_policy(sample, context), sample):
        policy = Policy.joined((context, cache)) if cache and advice else context
        yield _recommendation(sample, policy, [adoption.advice, *advice])


def _recommendation(sample: Sample, policy: Policy, advice: Sequence[str]) -> Recommendation:
    estimate, recorded = sample.estimate(policy), sample.recorded
    saved = estimate.saved
    share = saved.usd / recorded.input_usd if recorded.input_usd else saved.tokens / recorded.input_tokens
    return {
        "policy": str(policy),
        "advice": " ".join(advice),
        "stack": sample.agent.stack,
        "service": sample.agent.service,
        "lossless": policy.lossless,
        "saving_tokens": round(saved.tokens),
        "saving_usd": _usd(saved.usd) if recorded.usd else None,
        "saving_usd_margin": _usd(estimate.margin_usd) if recorded.usd and estimate.sampled_tasks else None,
        "saving_share": round(share, 6),
        "break_even_calls": break_even(policy, saved, recorded),
    }


def change_of(row: PolicyFigures) -> float:
    """In the cost, or in the tokens where they have no price."""
    return (row["tokens_change"] if row["cost_change"] is None else row["cost_change"]) or 0


def _change(saving: float, recorded: float | None) -> float | None:
    return round(-saving / recorded, 6) + 0.0 if recorded else None  # adding 0.0 makes -0.0 plain


def _usd(amount: float) -> float:
    return round(amount, 6) + 0.0
