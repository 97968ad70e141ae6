"""Two variants, two periods or the arms of an experiment, side by side."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypedDict

from toolscope.errors import ToolscopeError
from toolscope.figures import variant_name
from toolscope.labels import EXPERIMENT_PREFIX, TREATED, UNTREATED, experiment_label
from toolscope.report.changes import GROUPS, UNPRICED, Changes
from toolscope.report.compare import Change, Verdict
from toolscope.report.conclusion import Conclusion, conclude, tasks_needed
from toolscope.report.data import Cache, Headline, Note
from toolscope.report.notes import notes_for
from toolscope.report.summary import Summary, summarise
from toolscope.report.tool_changes import ToolChange, part_changes, tool_changes
from toolscope.settings import Settings, parse_duration
from toolscope.store.queries import Selection, changes, groups, tasks
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.filters import Time, describe_filter, no_match, parse_time, show_time

# A few failed requests have no usage either, and cost nothing.
_MISSING_SHARE = 0.05
_MISSING = Change(None, None, None, "missing_usage")


ConclusionBasis = Literal["cost_per_task", "cost_at_equal_length", "input_tokens_per_task"]


class ChangeFigures(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict


class Side(Headline):
    name: str
    variant: str | None
    cache: Cache
    notes: list[Note]


class Diff(TypedDict):
    a: Side
    b: Side
    compared: str
    paired_tasks: int
    conclusion: Conclusion
    conclusion_basis: ConclusionBasis
    tasks_needed: int | None
    basis: Literal["resolved_task", "task"]  # what `verdict` is about: input tokens per one of these
    verdict: Verdict
    input_tokens_per_resolved_task_change: ChangeFigures
    resolve_rate_change: ChangeFigures
    input_tokens_per_task_change: ChangeFigures
    cost_per_task_change: ChangeFigures
    cost_at_equal_length_change: ChangeFigures
    model_calls_per_task_change: ChangeFigures
    input_parts_per_task_change: dict[str, int]
    tools: list[ToolChange]


class _Chosen(NamedTuple):
    name: str
    selection: Selection


def choose_diff(
    selection: Selection,
    settings: Settings,
    a: str | None,
    b: str | None,
    *,
    at: Time | None,
    last: str | timedelta | None,
    experiment: str | None = None,
) -> Diff:
    """The comparison that a user's arguments ask for."""
    if experiment is not None:
        if (a, b, at, last) != (None, None, None, None):
            raise ToolscopeError(
                "An experiment's two arms are the two sides. To narrow it, use --variant, --since or --until."
            )
        return experiment_diff(selection, settings, experiment)
    if a is None and b is None and (at is not None or last is not None):
        period = timedelta(seconds=parse_duration(last)) if isinstance(last, str) else last
        return _period_diff(selection, settings, None if at is None else parse_time(at), period)
    if a is None or b is None or at is not None or last is not None:
        raise ToolscopeError(
            "Name either two variants, as in `diff v1 v2`, or a time, as in `diff --at 2026-03-01T14:30` or "
            "`diff --last 7d`, or an experiment, as in `diff --experiment NAME`. "
            "To compare two periods of one variant, add --variant."
        )
    return build_diff(selection, a, b, settings)


def build_diff(selection: Selection, a: str, b: str, settings: Settings) -> Diff:
    first, second = (_Chosen(variant_name(name), selection.narrowed(variant=name)) for name in (a, b))
    compared = _compare(first, second, settings)
    paired = first.selection.narrowed(decided=compared["basis"] == "resolved_task")
    return {**compared, "paired_tasks": changes.shared_ids(paired, b)}


def experiments(selection: Selection) -> list[str]:
    keys = groups.label_keys(selection)
    return [key.removeprefix(EXPERIMENT_PREFIX) for key in keys if key.startswith(EXPERIMENT_PREFIX)]


def experiment_diff(selection: Selection, settings: Settings, name: str) -> Diff:
    key, known = experiment_label(name), experiments(selection)
    if name not in known:
        narrowed = f" with {described}" if (described := describe_filter(selection.filter)) else ""
        raise ToolscopeError(
            f"No task{narrowed} is in the experiment {name!r}. "
            f"Experiments: {', '.join(map(repr, known)) or 'none'}."
        )
    untreated, treated = (
        _Chosen(arm, selection.narrowed(labels=(*selection.filter.labels, (key, arm))))
        for arm in (UNTREATED, TREATED)
    )
    return {**_compare(untreated, treated, settings), "compared": f"the untreated and treated arms of {name}"}


def _period_diff(
    selection: Selection, settings: Settings, at: datetime | None, last: timedelta | None
) -> Diff:
    """Before and after `at`, for `last` each way. Without `at`, the last period against the one before."""
    since, until = selection.filter.since, selection.filter.until
    if last is not None:
        if since or (at and until):
            raise ToolscopeError(
                "`last` sets where the periods begin and end, so leave out `since` and `until`."
            )
        if at is None:
            at = _shifted(until or parse_time(timedelta(0)), -last)
        else:
            until = _shifted(at, last)
        since = _shifted(at, -last)
    if at is None or (since and at <= since) or (until and at >= until):
        raise ToolscopeError("One of the periods would be empty. Choose a time between `since` and `until`.")
    before = _Chosen("before", selection.narrowed(since=since, until=at))
    after = _Chosen("after", selection.narrowed(since=at, until=until))
    return {**_compare(before, after, settings), "compared": f"before and after {show_time(at)}"}


def _shifted(moment: datetime, by: timedelta) -> datetime:
    """Within the years that a store can hold."""
    return moment + max(datetime(1970, 1, 1) - moment, min(by, datetime(2262, 1, 1) - moment))


def _compare(a: _Chosen, b: _Chosen, settings: Settings) -> Diff:
    summaries = [_summary(side.selection, settings) for side in (a, b)]
    wholes = [summary.headline for summary in summaries]
    many = max(whole["tasks"]["total"] for whole in wholes) > GROUPS
    changed = Changes(a.selection, b.selection, GROUPS if many else 2**31)
    if any(whole["model_calls_without_usage"] >= _MISSING_SHARE * whole["model_calls"] for whole in wholes):
        per_resolved = per_task = _MISSING
        changes_in = changed.evidence(None)._replace(cost=_MISSING, at_equal_length=_MISSING)
    else:
        per_resolved, per_task = changed.tokens_per_resolved_task(), changed.tokens_per_task()
        changes_in = changed.evidence(Costs(settings.prices) if _priced(wholes) else None)
    rests_on: ConclusionBasis = "cost_per_task"
    evidence = changes_in
    if changes_in.cost is UNPRICED:
        rests_on, evidence = "input_tokens_per_task", changes_in._replace(cost=per_task)
    if evidence.deciding_cost is not evidence.cost:
        rests_on = "cost_at_equal_length"
    lacks_outcomes = per_resolved.verdict == "too_few_tasks" and (
        per_task.verdict != "too_few_tasks" or per_resolved.value is None
    )
    return {
        "a": _side(a, summaries[0], settings),
        "b": _side(b, summaries[1], settings),
        "compared": f"{a.name} and {b.name}",
        "paired_tasks": 0,
        "conclusion": conclude(evidence),
        "conclusion_basis": rests_on,
        "tasks_needed": tasks_needed(evidence, (wholes[0]["measured_tasks"], wholes[1]["measured_tasks"])),
        "basis": "task" if lacks_outcomes else "resolved_task",
        "verdict": (per_task if lacks_outcomes else per_resolved).verdict,
        "input_tokens_per_resolved_task_change": _figures(per_resolved),
        "resolve_rate_change": _figures(evidence.resolve_rate),
        "input_tokens_per_task_change": _figures(per_task),
        "cost_per_task_change": _figures(changes_in.cost),
        "cost_at_equal_length_change": _figures(evidence.at_equal_length),
        "model_calls_per_task_change": _figures(evidence.model_calls),
        "input_parts_per_task_change": part_changes(*summaries),
        "tools": tool_changes(*summaries),
    }


def _priced(wholes: Iterable[Headline]) -> bool:
    return all(whole["cost"]["usd"] is not None and not whole["cost"]["unpriced_models"] for whole in wholes)


def _figures(change: Change) -> ChangeFigures:
    return {"value": change.value, "low": change.low, "high": change.high, "verdict": change.verdict}


def _summary(selection: Selection, settings: Settings) -> Summary:
    summary, name = summarise(selection, settings), selection.filter.variant
    if summary.variants:
        return summary
    known = [row["variant"] for row in tasks.by_variant(Selection(selection.reader))]
    if name is not None and name not in known:
        raise ToolscopeError(
            f"There are no tasks of variant {name!r}. Variants: {', '.join(map(repr, known)) or 'none'}."
        )
    raise ToolscopeError(f"{no_match(selection.filter)} A comparison needs tasks on both sides.")


def _side(chosen: _Chosen, summary: Summary, settings: Settings) -> Side:
    return {
        "name": chosen.name,
        "variant": chosen.selection.filter.variant,
        **summary.headline,
        "cache": summary.cache,
        "notes": notes_for(chosen.selection, summary, settings),
    }
