"""What the store holds but its tables do not show."""

from __future__ import annotations

from typing import NamedTuple

from toolscope.store.interface import StoreReader


class FailedTask(NamedTuple):
    variant: str
    task_id: str
    failure: str  # the type of the error


def failed_tasks(reader: StoreReader) -> list[FailedTask]:
    sql = "SELECT variant, task_id, failure FROM _records WHERE failure <> '' ORDER BY variant, task_id"
    return [FailedTask(**row) for row in reader.query(sql)]
