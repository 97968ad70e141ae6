"""The headline figures for each value of a label, or for each service, model, day or week."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta

from toolscope.errors import ToolscopeError
from toolscope.report.data import GroupFigures
from toolscope.report.headline import per_resolved, total, usd_each
from toolscope.report.prices import bill
from toolscope.settings import Settings
from toolscope.store.queries import Selection, groups
from toolscope.store.queries.costs import Costs, UsageSums
from toolscope.store.queries.groups import GROUPINGS, GroupCounts

PERIODS = {"day": timedelta(days=1), "week": timedelta(weeks=1)}
# For a label that has the name of one of `GROUPINGS`.
_LABEL_PREFIX = "label:"
_KEYS_NAMED = 20


def build_groups(selection: Selection, key: str, settings: Settings) -> list[GroupFigures]:
    """Periods come in order of time, and other groups with the costliest first."""
    grouping = GROUPINGS.get(key) or groups.by_label(key.removeprefix(_LABEL_PREFIX))
    counts = groups.counts(selection, grouping)
    if key not in GROUPINGS and [row["value"] for row in counts] == [None]:
        known = ", ".join(group_keys(selection)[:_KEYS_NAMED])
        raise ToolscopeError(f"No task has the label {key!r}. You can group by: {known}.")
    usage = groups.usage_of(selection, Costs(settings.prices), grouping)
    built = [_group(row, usage.get(row["value"], ())) for row in counts]
    if key in PERIODS:
        _add_changes(built, PERIODS[key])
        return built
    return sorted(built, key=lambda group: (-(group["cost"]["usd"] or 0), -(group["input_tokens"] or 0)))


def group_keys(selection: Selection) -> list[str]:
    labels = (_LABEL_PREFIX * (key in GROUPINGS) + key for key in groups.label_keys(selection))
    return [*GROUPINGS, *labels]


def _group(counts: GroupCounts, usage: Sequence[UsageSums]) -> GroupFigures:
    known = [row for row in usage if not row["usage_gap"]]
    input_tokens, cost = total(known, "input_tokens"), bill(usage)
    tasks, measured, resolved, failed = (
        counts["total"],
        counts["measured"],
        counts["resolved"],
        counts["failed"],
    )
    decided_tokens = total((row for row in known if row["decided"]), "input_tokens")
    return {
        "value": counts["value"],
        "tasks": {
            "total": tasks,
            "resolved": resolved,
            "failed": failed,
            "unknown": tasks - resolved - failed,
        },
        "input_tokens": input_tokens,
        "input_tokens_per_task": round(input_tokens / measured)
        if input_tokens is not None and measured
        else None,
        "input_tokens_per_resolved_task": per_resolved(decided_tokens, resolved),
        "model_calls_without_usage": sum(row["calls"] for row in usage if row["usage_gap"]),
        "cost": cost,
        "cost_per_task_usd": usd_each(cost["usd"], measured),
        "input_tokens_per_task_change": None,
    }


def _add_changes(periods: Sequence[GroupFigures], length: timedelta) -> None:
    per_task = {group["value"]: group["input_tokens_per_task"] for group in periods}
    for period in periods:
        if period["value"] is None or (now := period["input_tokens_per_task"]) is None:
            continue
        if before := per_task.get(str(date.fromisoformat(period["value"]) - length)):
            period["input_tokens_per_task_change"] = round(now / before - 1, 4)
