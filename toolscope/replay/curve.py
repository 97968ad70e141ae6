"""Cost against a policy's threshold, and the costliest task before and after."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

from toolscope.errors import ToolscopeError
from toolscope.replay.build import Cost, PolicyFigures, cost_of, policy_figures
from toolscope.replay.engine import replay
from toolscope.replay.notes import assumptions, notes_for
from toolscope.replay.policy import Policy
from toolscope.replay.reasons import check_names
from toolscope.replay.sample import Sample, draw_sample
from toolscope.replay.timeline import Timeline
from toolscope.settings import Settings
from toolscope.store.queries import Selection, tasks

# Small enough for a page to draw in under two seconds.
SAMPLE_CALLS = 10_000

_TOKENS = (10_000, 20_000, 30_000, 50_000, 75_000, 100_000, 125_000, 150_000, 200_000, 300_000, 500_000)
THRESHOLDS = {
    "compact": _TOKENS,
    "over": _TOKENS,
    "after": _TOKENS,
    "every": (1, 2, 3, 5, 10, 15, 20, 30, 50, 75, 100),
    "mask": (1, 2, 3, 5, 10, 15, 20, 30, 50, 75, 100),
    "cap": (250, 500, 1000, 2000, 3000, 5000, 7500, 10_000, 15_000, 25_000),
}


class Point(Cost):
    value: int
    policy: str


class CallFigures(TypedDict):
    context: str
    turn: int
    recorded_tokens: int
    recorded_usd: float | None
    input_tokens: int
    cache_read_tokens: int
    input_usd: float | None  # with the call that wrote a summary just before it
    edited: bool  # the policy masked or compacted just before it


class TaskFigures(TypedDict):
    task_id: str
    variant: str
    calls: list[CallFigures]  # by context, and then in order


class Curve(TypedDict):
    recorded: Cost
    policy: PolicyFigures
    threshold: str | None  # the number that the points vary; None for a policy that has none
    points: list[Point]
    task: TaskFigures | None
    sampled: bool
    assumptions: list[str]
    notes: list[dict[str, str]]


def build_curve(
    selection: Selection, settings: Settings, spec: str, threshold: str | None = None, *, seed: int = 0
) -> Curve:
    """`threshold` is a key of `THRESHOLDS`. By default it is the one that matters most to this policy."""
    policy = Policy.parse(spec)
    usable = thresholds_of(policy)
    if threshold is not None and threshold not in usable:
        raise ToolscopeError(
            f"{spec} has no {threshold!r} to vary. It has: {', '.join(usable) or 'nothing'}."
        )
    threshold = threshold or next(iter(usable), None)
    sample = draw_sample(selection, settings, SAMPLE_CALLS, seed)
    if sample.extent["tasks"]:
        check_names(selection, policy.what_ifs)
    return {
        "recorded": cost_of(sample, sample.estimate(Policy())),
        "policy": policy_figures(selection, sample, policy, spec),
        "threshold": threshold,
        "points": _points(sample, policy, threshold) if threshold and sample.tasks else [],
        "task": _costliest(selection, sample, policy),
        "sampled": sample.partial,
        "assumptions": assumptions([policy]),
        "notes": notes_for(sample, [policy], seed),
    }


def thresholds_of(policy: Policy) -> list[str]:
    """The numbers of this policy that a curve can vary, the most telling first."""
    masks = policy.mask is not None
    has = {"compact": policy.compact is not None, "over": policy.over, "after": policy.after}
    return [name for name in THRESHOLDS if has.get(name, policy.cap is not None if name == "cap" else masks)]


def _points(sample: Sample, policy: Policy, threshold: str) -> list[Point]:
    points: list[Point] = []
    own = getattr(policy, threshold)
    for value in sorted({*THRESHOLDS[threshold], own}):
        changes: dict[str, Any] = {threshold: value}
        varied = replace(policy, **changes)
        # Below this, a compaction would be due again at once. Its cost would flatten the rest of the curve.
        if threshold == "compact" and value < min(own, _least_useful(sample, policy)):
            continue
        estimate = sample.estimate(varied)
        points.append({"value": value, "policy": str(varied), **cost_of(sample, estimate)})
        if value >= own and not estimate.saving_tokens and not estimate.totals.edits:
            break  # the policy no longer acts, so the curve is flat from here on
    return points


def _least_useful(sample: Sample, policy: Policy) -> int:
    longest = max(sample.timelines(), key=lambda line: len(line.steps))
    return longest.opening + 2 * policy.summary


def _costliest(selection: Selection, sample: Sample, policy: Policy) -> TaskFigures | None:
    if not sample.tasks:
        return None
    task = max(sample.tasks, key=lambda it: (it.recorded.usd, it.recorded.input_tokens))
    variant, task_id = tasks.names(selection, [task.key])[task.key]
    return {"task_id": task_id, "variant": variant, "calls": _calls(task.timelines, policy)}


def _calls(timelines: Sequence[Timeline], policy: Policy) -> list[CallFigures]:
    calls: list[CallFigures] = []
    for timeline in timelines:
        recorded, summary_usd = replay(timeline, Policy()), 0.0
        for billed in replay(timeline, policy):
            if billed.summary_usd is not None:
                summary_usd = billed.usd or 0
                continue
            calls.append(
                {
                    "context": timeline.context.name,
                    "turn": billed.step.turn,
                    "recorded_tokens": billed.step.input,
                    "recorded_usd": next(recorded).usd,
                    "input_tokens": round(billed.input),
                    "cache_read_tokens": round(billed.read),
                    "input_usd": None if billed.usd is None else billed.usd + summary_usd,
                    "edited": billed.edited,
                }
            )
            summary_usd = 0.0
    return calls
