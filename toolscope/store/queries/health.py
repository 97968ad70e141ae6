"""What the store holds but its tables do not show."""

from __future__ import annotations

from typing import NamedTuple

from toolscope.settings import Settings
from toolscope.store.fold.version import stamp
from toolscope.store.interface import Reader


class FailedTask(NamedTuple):
    variant: str
    task_id: str
    failure: str  # the type of the error


def failed_tasks(reader: Reader) -> list[FailedTask]:
    sql = "SELECT variant, task_id, failure FROM _records WHERE failure <> '' ORDER BY variant, task_id"
    return [FailedTask(**row) for row in reader.query(sql)]


def differently_analysed(reader: Reader, settings: Settings) -> int:
    """How many tasks have rows from another version or other settings."""
    sql = f"SELECT count(*) AS tasks FROM _records WHERE waits_for = 0 AND analysis <> {stamp(settings)}"
    return int(reader.query(sql)[0]["tasks"])
