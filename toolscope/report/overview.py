"""What an overview needs besides the report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toolscope.records import TaskKey
from toolscope.report.headline import Figures
from toolscope.report.picture import Picture, analyse_stored, build_picture
from toolscope.report.trend import Trend, headline_change, headline_trend
from toolscope.settings import Settings
from toolscope.store.queries import Selection, lists


@dataclass(frozen=True, slots=True)
class Overview:
    trend: Trend
    change: Figures | None
    costliest: Sequence[tuple[Figures, Picture]]


def build_overview(selection: Selection, settings: Settings, pictures: int) -> Overview:
    costliest = [
        (task, _picture(selection, task, settings))
        for task in lists.costliest_tasks(selection, pictures, settings.prices)
    ]
    drawable = [(task, picture) for task, picture in costliest if picture.blocks]
    return Overview(headline_trend(selection), headline_change(selection), drawable)


def tasks_named(report: Figures | None, rows: Iterable[Figures] = ()) -> list[TaskKey]:
    """The tasks that a report gives as examples, and those of these rows."""
    examples = (*report["findings"], *report["symptoms"]) if report else ()
    keys = {(row["example_variant"], row["example_task_id"]) for row in examples}
    return sorted(keys | {(row["variant"], row["task_id"]) for row in rows})


def _picture(selection: Selection, task: Figures, settings: Settings) -> Picture:
    analysis = analyse_stored(selection.reader, (task["variant"], task["task_id"]))
    return build_picture(analysis, prices=settings.prices)
