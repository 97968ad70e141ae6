"""Cost against a policy's threshold, and the costliest task before and after."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

from toolscope.errors import ToolscopeError
from toolscope.replay.build import InputCost, PolicyFigures, cost_of, policy_figures
from toolscope.replay.engine import replay, replay_in_turn
from toolscope.replay.notes import assumptions, notes_for
from toolscope.replay.policy import Policy
from toolscope.replay.reasons import check_names
from toolscope.replay.samples import Samples
from toolscope.replay.task import Saving
from toolscope.replay.timeline import Timeline
from toolscope.settings import Settings
from toolscope.store.queries import Selection, tasks

_TOKENS = (10_000, 20_000, 30_000, 50_000, 75_000, 100_000, 125_000, 150_000, 200_000, 300_000, 500_000)
THRESHOLDS = {
    "compact": _TOKENS,
    "over": _TOKENS,
    "after": _TOKENS,
    "every": (1, 2, 3, 5, 10, 15, 20, 30, 50, 75, 100),
    "mask": (1, 2, 3, 5, 10, 15, 20, 30, 50, 75, 100),
    "cap": (250, 500, 1000, 2000, 3000, 5000, 7500, 10_000, 15_000, 25_000),
}


class Point(InputCost):
    value: int
    policy: str


class CallFigures(TypedDict):
    context: str
    turn: int
    recorded_tokens: int
    recorded_usd: float | None
    input_tokens: int
    cache_read_tokens: int
    input_usd: float | None  # with the calls that the policy adds just before it
    edited: bool  # the policy masked or compacted just before it


class TaskFigures(TypedDict):
    task_id: str
    variant: str
    calls: list[CallFigures]  # by context, and then in order


class Curve(TypedDict):
    recorded: InputCost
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
    samples = Samples(selection, settings, seed=seed)
    if samples.each:
        check_names(selection, policy.what_ifs)
    figures = policy_figures(samples, policy, spec)
    return {
        "recorded": cost_of(samples.recorded, Saving()),
        "policy": figures,
        "threshold": threshold,
        "points": _points(samples, policy, threshold) if threshold and samples.tasks() else [],
        "task": _costliest(samples, policy),
        "sampled": figures["sampled"],
        "assumptions": assumptions([policy]),
        "notes": notes_for(samples, [policy], seed),
    }


def thresholds_of(policy: Policy) -> list[str]:
    """The numbers of this policy that a curve can vary, the most telling first."""
    masks = policy.mask is not None
    has = {"compact": policy.compact is not None, "over": policy.over, "after": policy.after}
    return [name for name in THRESHOLDS if has.get(name, policy.cap is not None if name == "cap" else masks)]


def _points(samples: Samples, policy: Policy, threshold: str) -> list[Point]:
    points: list[Point] = []
    own = getattr(policy, threshold)
    for value in sorted({*THRESHOLDS[threshold], own}):
        changes: dict[str, Any] = {threshold: value}
        varied = replace(policy, **changes)
        # Below this, a compaction would be due again at once. Its cost would flatten the rest of the curve.
        if threshold == "compact" and value < min(own, _least_useful(samples, policy)):
            continue
        saved = samples.estimate(varied).saved
        points.append({"value": value, "policy": str(varied), **cost_of(samples.recorded, saved)})
        if value >= own and not saved.tokens and not saved.edits:
            break  # the policy no longer acts, so the curve is flat from here on
    return points


def _least_useful(samples: Samples, policy: Policy) -> int:
    longest = max(samples.timelines(), key=lambda line: len(line.steps))
    return longest.setup.opening + 2 * policy.summary


def _costliest(samples: Samples, policy: Policy) -> TaskFigures | None:
    """Of the tasks that the policy changes, if there are any."""
    reached = [task for sample in samples.each for task in sample.tasks_under(policy) if task.timelines]
    changed = (task for task in reached if (saved := task.saved(policy)).tokens or saved.usd)
    if not (candidates := list(changed) or samples.tasks()):
        return None
    task = max(candidates, key=lambda task: task.size)
    variant, task_id = tasks.names(samples.selection, [task.key])[task.key]
    return {"task_id": task_id, "variant": variant, "calls": _calls(task.timelines, policy)}


def _calls(timelines: Sequence[Timeline], policy: Policy) -> list[CallFigures]:
    calls: list[CallFigures] = []
    for timeline, replayed in replay_in_turn(timelines, policy):
        recorded, added_usd = {one.step.turn: one.usd for one in replay(timeline, Policy())}, 0.0
        for billed in replayed:
            if billed.added:
                added_usd += billed.usd or 0
                continue
            calls.append(
                {
                    "context": timeline.setup.context.name,
                    "turn": billed.step.turn,
                    "recorded_tokens": billed.step.input,
                    "recorded_usd": recorded[billed.step.turn],
                    "input_tokens": round(billed.input),
                    "cache_read_tokens": round(billed.read),
                    "input_usd": None if billed.usd is None else billed.usd + added_usd,
                    "edited": billed.edited,
                }
            )
            added_usd = 0.0
    return calls
