"""What each applied change was promised to save, beside what the runs since then show."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, TypedDict

from toolscope.figures import dollars, percent
from toolscope.plural import count
from toolscope.report.changes import Changes
from toolscope.report.compare import MIN_TASKS
from toolscope.report.conclusion import CLEAR, conclude
from toolscope.settings import Settings
from toolscope.store.applied import AppliedChange, history
from toolscope.store.queries import Selection
from toolscope.store.queries.applied import spending
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.filters import show_time


class Saved(TypedDict):
    """A loss is negative. `low` and `high` bound the 95% interval, and are None while there are too few tasks."""

    value: float | None
    low: float | None
    high: float | None


class Realised(TypedDict):
    ids: list[str]
    stack: str
    applied_at: str
    promised_usd: float | None  # on the runs that were stored then
    promised_share: float | None
    tasks_before: int
    tasks_after: int
    basis: Literal["equal_length", "task"]  # which of `diff`'s changes in cost was taken
    realised_share: Saved
    realised_usd: Saved  # on the tasks after
    model_calls_per_task_change: float | None
    undo: bool
    sentence: str


class _Trial(NamedTuple):
    """Changes with no task between them, which can only be judged together."""

    changes: list[AppliedChange]
    before: Selection
    after: Selection


def realised(selection: Selection, settings: Settings) -> list[Realised]:
    """A row for each change that is in force, the newest first."""
    changes, costs = history(selection.reader), Costs(settings.prices)
    scopes = sorted({(change.stack, change.folders) for change in changes})
    narrowed = (selection.narrowed(stack=stack, folders=folders) for stack, folders in scopes)
    trials = [trial for tasks in narrowed for trial in _trials(tasks, changes, costs)]
    trials.sort(key=lambda trial: trial.changes[0].applied_at, reverse=True)
    newest = max((change.applied_at for change in changes if not change.undone_at), default=None)
    rows = (_judge(trial, costs, is_last=trial.changes[-1].applied_at == newest) for trial in trials)
    return [row for row in rows if row["tasks_before"] or row["tasks_after"]]  # a filter may leave none


def _trials(selection: Selection, changes: Sequence[AppliedChange], costs: Costs) -> Iterator[_Trial]:
    """Each side of a trial has only tasks that ran from start to end under one state of the settings."""

    def between(start: datetime | None, end: datetime | None) -> Selection:
        # The report's own period is left aside, since it would leave nothing to compare with.
        return selection.narrowed(since=None, started_since=start, until=end)

    stack, folders = selection.filter.stack, selection.filter.folders
    own = [one for one in changes if one.stack == stack and (not folders or one.folders in ((), folders))]
    moments = sorted({moment for change in own for moment in (change.applied_at, change.undone_at) if moment})
    periods = list(zip([None, *moments], [*moments, None], strict=True))
    # The newest period counts even while it is empty, so that a change shows at once.
    periods = [period for period in periods[:-1] if spending(between(*period), costs).tasks] + periods[-1:]
    for index, (start, end) in enumerate(periods):
        earlier = periods[index - 1] if index else (None, moments[0])
        begun = [
            change
            for change in own
            if not change.undone_at and start and (earlier[0] or datetime.min) < change.applied_at <= start
        ]
        if begun and begun[-1].folders == folders:
            yield _Trial(begun, between(*earlier), between(start, end))


def _judge(trial: _Trial, costs: Costs, *, is_last: bool) -> Realised:
    before, after = spending(trial.before, costs), spending(trial.after, costs)
    evidence = Changes(trial.before, trial.after).evidence(
        costs if before.is_whole and after.is_whole else None
    )
    # Extra calls are how a cut backfires, and a comparison at equal length is blind to them.
    by_task = (
        evidence.model_calls.verdict in CLEAR
        or (evidence.cost.verdict == "higher" and evidence.at_equal_length.verdict != "higher")
        or evidence.at_equal_length.low is None
    )
    cost = evidence.cost if by_task else evidence.at_equal_length
    is_dearer = cost.verdict == "higher" and evidence.resolve_rate.verdict != "higher"
    ends = (cost.value, cost.high, cost.low)
    promised_usd, promised_share = _promised(trial.changes)
    row: Realised = {
        "ids": [name for change in trial.changes for name in change.ids],
        "stack": trial.changes[0].stack,
        "applied_at": f"{trial.changes[0].applied_at.isoformat()}Z",
        "promised_usd": promised_usd,
        "promised_share": promised_share,
        "tasks_before": before.tasks,
        "tasks_after": after.tasks,
        "basis": "task" if by_task else "equal_length",
        "realised_share": _saved([None if end is None else -end for end in ends]),
        "realised_usd": _saved([_saved_usd(after.usd, end) for end in ends]),
        "model_calls_per_task_change": evidence.model_calls.value,
        "undo": conclude(evidence) == "worse" or is_dearer,
        "sentence": "",
    }
    said = [_promise_sentence(row, trial.changes[0].applied_at), *_result_sentences(row)]
    if cost.verdict == "lower" and evidence.deciding_cost.verdict != "lower":
        said.append("There are too few tasks yet to rule out that extra model calls cancel the saving.")
    if evidence.resolve_rate.verdict == "lower":
        said.append("Clearly fewer tasks have been resolved since.")
    if row["undo"]:
        command = f"`toolscope apply --undo{' --user' * trial.changes[-1].for_user}`"
        alone = is_last and len(trial.changes) == 1
        order = "" if alone else ", which takes back the newest change first"
        said.append(f"Undo it with {command}{order}.")
    return {**row, "sentence": " ".join(said)}


def _promised(changes: Sequence[AppliedChange]) -> tuple[float | None, float | None]:
    """Each was promised on the same runs, so a later one saves its share of what the others leave."""
    usd, shares = changes[0].promised_usd, [change.promised_share or 0 for change in changes]
    if usd is None or not shares[0]:
        return None, None
    together = 1 - math.prod(1 - share for share in shares)
    return round(usd * together / shares[0], 6), round(together, 4)


def _saved_usd(paid: float | None, change: float | None) -> float | None:
    """What the same tasks would have cost without the change, less what was paid."""
    return None if paid is None or change is None or change <= -1 else paid / (1 + change) - paid


def _saved(figures: Sequence[float | None]) -> Saved:
    value, low, high = (None if figure is None else round(figure, 6) + 0.0 for figure in figures)
    return {"value": value, "low": low, "high": high}


def _promise_sentence(row: Realised, applied_at: datetime) -> str:
    share = row["promised_share"]
    promise = "" if share is None else f", and promised to save {percent(share)}"
    return f"{' with '.join(row['ids'])} was applied at {show_time(applied_at)}{promise}."


def _result_sentences(row: Realised) -> Iterator[str]:
    share, usd = row["realised_share"], row["realised_usd"]["value"]
    if not row["tasks_after"]:
        yield "None of these tasks began after that."
        return
    if share["value"] is None or usd is None:
        yield "What it has saved is unknown, because the tasks before or after it lack usage or a price."
        return
    sign, tasks = math.copysign(1, usd), count(row["tasks_after"], "task")
    size = percent(sign * share["value"])
    said = f"It has {f'saved {size}' if sign > 0 else f'cost {size} more'} ({dollars(abs(usd))}) over {tasks}"
    if row["basis"] == "equal_length":
        said += " against earlier ones of equal length"
    if share["low"] is None or share["high"] is None:
        yield f"{said}, but that may be chance: an interval needs {MIN_TASKS} tasks before and as many after."
        return
    low, high = sorted((sign * share["low"], sign * share["high"]))
    yield f"{said}, with a 95% interval of {percent(low)} to {percent(high)}."
    if calls := row["model_calls_per_task_change"]:
        yield f"Model calls per task changed by {percent(calls, signed=True)}."
