"""Notes on what the store could not take in or analyse. No filter hides them, since it could not see them."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.plural import count
from toolscope.settings import Settings
from toolscope.store import StoreReader, own_settings
from toolscope.store.queries.health import failed_tasks

_NAMES_SHOWN = 10


def store_notes(reader: StoreReader, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each note's kind and text."""
    if (damage := reader.damage()).records:
        yield (
            "damaged",
            f"At least {count(damage.records, 'record')} reached the store damaged and could not be stored, so "
            f"totals may be too low. What is left is in {damage.place}. Empty that to end this note.",
        )
    if failed := failed_tasks(reader):
        names = ", ".join(
            f"{task.task_id} ({f'variant {task.variant}, ' if task.variant else ''}{task.failure})"
            for task in failed[:_NAMES_SHOWN]
        )
        more = f" and {len(failed) - _NAMES_SHOWN:,} more" if len(failed) > _NAMES_SHOWN else ""
        yield (
            "analysis_failed",
            f"The figures leave out {count(len(failed), 'task')} whose analysis failed: {names}{more}. The records "
            "are kept, and the next version of toolscope will try again. For a traceback, run "
            "`TOOLSCOPE_STRICT=1 toolscope rebuild`.",
        )
    if differing := own_settings.differences(reader.settings, settings):
        yield "store_settings", own_settings.describe(differing)
