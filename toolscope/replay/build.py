"""The figures of `toolscope replay`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypedDict

from toolscope.analysis.cost.cache import states_cache
from toolscope.replay import candidates
from toolscope.replay.advice import advice_for, gain, is_advisable
from toolscope.replay.notes import assumptions, notes_for
from toolscope.replay.policy import Policy
from toolscope.replay.reasons import check_names, explain
from toolscope.replay.sample import Estimate, Sample, draw_sample
from toolscope.settings import Settings
from toolscope.store.queries import Filter, Selection, tasks
from toolscope.store.queries.filters import no_match

SAMPLE_CALLS = 100_000

# A trap costs more than the recorded runs did. Without a price, the verdict goes by tokens.
Verdict = Literal["saves", "trap", "no_change"]


class Cost(TypedDict):
    input_tokens: int | None
    input_usd: float | None  # with the output of the summaries that a policy asks for
    cache_read_share: float | None


class PolicyFigures(Cost):
    policy: str
    description: str
    saving_tokens: int | None  # savings are negative for a loss
    saving_usd: float | None
    saving_usd_margin: float | None  # for a sample: the saving is within this much, 19 times in 20
    tokens_change: float | None  # as shares of the recorded figures
    cost_change: float | None
    summary_output_usd: float | None
    edits: int  # how often it masked or compacted
    lossless: bool
    modest: bool
    verdict: Verdict | None
    reason: str  # why it is a trap, or changes nothing


class Recommendation(TypedDict):
    policy: str
    advice: str


class Replay(TypedDict):
    tasks: int  # those with usage, which the figures cover
    replayed_tasks: int
    sampled: bool
    seed: int
    recorded: Cost
    policies: list[PolicyFigures]  # as given, or else the cheapest first
    recommended: list[Recommendation]  # only when no policy is given: the best lossless and modest ones
    assumptions: list[str]
    notes: list[dict[str, str]]


def build_replay(
    selection: Selection,
    settings: Settings,
    policies: Sequence[str] = (),
    *,
    seed: int = 0,
    sample_calls: int = SAMPLE_CALLS,
) -> Replay:
    """Replay these policies, or with none a small grid. More calls than `sample_calls` are sampled."""
    named = [(spec, Policy.parse(spec)) for spec in policies]
    sample = draw_sample(selection, settings, sample_calls, seed)
    if sample.extent["tasks"]:
        check_names(selection, [change for _, policy in named for change in policy.what_ifs])
    tried = named or [(str(policy), policy) for policy in (candidates.grid(sample) if sample.tasks else ())]
    rows = [policy_figures(selection, sample, policy, spec) for spec, policy in tried]
    recommended: list[Recommendation] = []
    if not named:
        recommended = _recommend(selection, sample, rows)
        rows.sort(key=change_of)
    rules = [policy for _, policy in tried]
    notes = notes_for(sample, rules, seed)
    if not sample.extent["tasks"] and selection.filter != Filter():
        notes.append({"kind": "no_match", "text": no_match(selection.filter)})
    return {
        "tasks": sample.extent["measured_tasks"],
        "replayed_tasks": len(sample.tasks),
        "sampled": sample.partial,
        "seed": seed,
        "recorded": cost_of(sample, sample.estimate(Policy())),
        "policies": rows,
        "recommended": recommended,
        "assumptions": assumptions(rules),
        "notes": notes,
    }


def policy_figures(selection: Selection, sample: Sample, policy: Policy, spec: str = "") -> PolicyFigures:
    recorded, estimate, priced = sample.estimate(Policy()).totals, sample.estimate(policy), sample.priced
    tokens_change = _change(estimate.saving_tokens, recorded.input_tokens)
    cost_change = _change(estimate.saving_usd, recorded.usd)
    change = tokens_change if cost_change is None else cost_change
    verdict: Verdict | None = None
    if change is not None:
        verdict = "no_change" if change == 0 else "saves" if change < 0 else "trap"
    return {
        "policy": spec or str(policy),
        **cost_of(sample, estimate),
        "description": policy.describe(),
        "saving_tokens": round(estimate.saving_tokens) if sample.tasks else None,
        "saving_usd": _usd(estimate.saving_usd) if priced else None,
        "saving_usd_margin": _usd(estimate.margin_usd) if priced and sample.partial else None,
        "tokens_change": tokens_change,
        "cost_change": cost_change,
        "summary_output_usd": _usd(estimate.totals.summary_usd) if priced else None,
        "edits": round(estimate.totals.edits),
        "lossless": policy.lossless,
        "modest": candidates.is_modest(policy),
        "verdict": verdict,
        "reason": explain(selection, sample, policy, estimate, verdict),
    }


def cost_of(sample: Sample, estimate: Estimate) -> Cost:
    totals = estimate.totals
    stated = totals.read_tokens or any(states_cache(step.call) for _, step in sample.steps())
    read_share = (
        round(totals.read_tokens / totals.input_tokens, 4) if stated and totals.input_tokens else None
    )
    return {
        "input_tokens": round(totals.input_tokens) if sample.tasks else None,
        "input_usd": _usd(totals.usd) if sample.priced else None,
        "cache_read_share": read_share,
    }


def _recommend(selection: Selection, sample: Sample, rows: list[PolicyFigures]) -> list[Recommendation]:
    """The best lossless policy, and the best modest one on top of it. That pair is added to `rows`."""
    stack = tasks.main_stack(selection)

    def best(policies: Iterable[Policy]) -> Policy | None:
        advisable = (policy for policy in policies if is_advisable(stack, sample, policy))
        return max(advisable, key=lambda policy: gain(sample, policy), default=None)

    tried = [Policy.parse(row["policy"]) for row in rows]
    lossless = best(policy for policy in tried if policy.lossless)
    cache, floor = (lossless.cache, gain(sample, lossless)) if lossless else (None, 0.0)
    lossy = best(replace(policy, cache=cache) for policy in tried if not policy.lossless)
    chosen = [lossless] if lossless else []
    if lossy and gain(sample, lossy) >= floor + candidates.NOTABLE_SHARE:
        rows += [policy_figures(selection, sample, lossy)] if lossless else []
        chosen.append(lossy)
    return [{"policy": str(policy), "advice": advice_for(stack, sample, policy)} for policy in chosen]


def change_of(row: PolicyFigures) -> float:
    """In the cost, or in the tokens where they have no price."""
    return (row["tokens_change"] if row["cost_change"] is None else row["cost_change"]) or 0


def _change(saving: float, recorded: float) -> float | None:
    return round(-saving / recorded, 6) + 0.0 if recorded else None  # adding 0.0 makes -0.0 plain


def _usd(amount: float) -> float:
    return round(amount, 6) + 0.0
