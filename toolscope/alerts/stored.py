"""The incidents of a store's recent tasks."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, get_args, get_type_hints

import msgspec
from msgspec.structs import replace

from toolscope.alerts.incidents import Cost, Facts, Incident, find_incidents
from toolscope.settings import Settings
from toolscope.store import StoreReader
from toolscope.store.queries.alerts import AlertCandidates, task_costs
from toolscope.store.queries.costs import Costs

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_COLUMNS = {
    table: [
        name for name in get_args(rows)[0].__struct_fields__ if name != "task_key"
    ]  # every query has that
    for table, rows in get_type_hints(Facts).items()
}
_TASKS_PER_QUERY = 2000


class StoredIncidents:
    """Reads a task's other rows again only when its own has changed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[int, tuple[dict[str, Any], list[Incident]]] = {}

    def read(self, reader: StoreReader, since: float) -> list[Incident]:
        return self._read(reader, since, None)

    def _read(self, reader: StoreReader, since: float, grown: Collection[int] | None) -> list[Incident]:
        settings = self._settings
        candidates = AlertCandidates(
            _EPOCH + timedelta(seconds=since),
            ceiling=settings.alerts.task_tokens or 2**62,
            lowest_budget=min([settings.budget, *map(settings.budget_for, settings.tools)]),
            grown=grown,
        )
        tasks = candidates.tasks(reader, _COLUMNS["tasks"])
        known = {key: entry for key, entry in self._known.items() if tasks.get(key) == entry[0]}
        changed = sorted(tasks.keys() - known.keys(), key=lambda key: tasks[key]["ended_at"])
        for start in range(0, len(changed), _TASKS_PER_QUERY):
            keys = changed[start : start + _TASKS_PER_QUERY]
            tables = {
                table: candidates.rows(reader, table, columns, keys)
                for table, columns in _COLUMNS.items()
                if table != "tasks"
            }
            tables["tasks"] = {key: [tasks[key]] for key in keys}
            costs = task_costs(reader, keys, Costs(settings.prices))
            for key in keys:
                rows = {table: list(map(_timed, by_task[key])) for table, by_task in tables.items()}
                facts, cost = msgspec.convert(rows, Facts, strict=False), costs.get(key)
                found = find_incidents(facts, settings, logs=grown is not None)
                known[key] = tasks[key], [replace(one, cost=Cost(*cost) if cost else None) for one in found]
        self._known = known
        return [incident for _, incidents in known.values() for incident in incidents]


def _timed(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: (value - _EPOCH) // _MICROSECOND if isinstance(value, datetime) else value
        for name, value in row.items()
    }
