"""The incidents of a store's recent tasks, read with SQL that every kind of store takes."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from toolscope.alerts.incidents import CallFacts, Facts, Incident, LoopFacts, TaskFacts, find_incidents
from toolscope.settings import Settings
from toolscope.store import Reader

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
# These conditions only spare us rows that cannot matter. `find_incidents` decides.
_SUSPECT_CALL = "(truncation = 'silent' OR tokens > $lowest_budget OR tokens > budget)"
_SUSPECT_TASK = f"""ended_at > $since AND traced AND (loops > 0 OR input_tokens > $ceiling
    OR task_key IN (SELECT task_key FROM tool_calls WHERE started_at > $calls_since AND {_SUSPECT_CALL}))"""
# An incident on a result closes a day after it, even if its task still runs. That bounds the search.
_CALL_REACH = timedelta(days=1)
_TASKS_PER_QUERY = 2000


class StoredIncidents:
    """Reads a task's calls again only when its row has changed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[int, tuple[dict[str, Any], list[Incident]]] = {}

    def read(self, reader: Reader, since: float) -> list[Incident]:
        settings, start = self._settings, _EPOCH + timedelta(seconds=since)
        parameters = {
            "since": start,
            "calls_since": start - _CALL_REACH,
            "ceiling": settings.alerts.task_tokens or 2**62,
            "lowest_budget": min([settings.budget, *map(settings.budget_for, settings.tools)]),
        }
        changing = "model_calls, tool_calls, carried_tokens, wasted_tokens, loops"
        found = reader.query(
            f"SELECT {changing}, {_columns(TaskFacts)} FROM tasks WHERE {_SUSPECT_TASK}", parameters
        )
        tasks = {row["task_key"]: row for row in found}
        known = {key: entry for key, entry in self._known.items() if tasks.get(key) == entry[0]}
        changed = sorted(tasks.keys() - known.keys(), key=lambda key: tasks[key]["ended_at"])
        for at in range(0, len(changed), _TASKS_PER_QUERY):
            keys = changed[at : at + _TASKS_PER_QUERY]
            among = f"task_key IN ({', '.join(map(str, keys))})"
            loops = _by_task(reader.query(f"SELECT {_columns(LoopFacts)} FROM loops WHERE {among}"))
            sql = f"""SELECT {_columns(CallFacts)} FROM tool_calls
                WHERE started_at > $calls_since AND {_SUSPECT_CALL} AND {among}"""
            calls = _by_task(reader.query(sql, parameters))
            for key in keys:
                rows = {"tasks": [_timed(tasks[key])], "loops": loops[key], "tool_calls": calls[key]}
                facts = msgspec.convert(rows, Facts, strict=False)
                known[key] = (tasks[key], find_incidents(facts, settings))
        self._known = known
        return [incident for _, incidents in known.values() for incident in incidents]


def _columns(facts: type[msgspec.Struct]) -> str:
    return ", ".join(("task_key", *facts.__struct_fields__))


def _by_task(rows: list[dict[str, Any]]) -> dict[int, list[dict[str, Any]]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["task_key"]].append(_timed(row))
    return grouped


def _timed(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _microseconds(value) if isinstance(value, datetime) else value for name, value in row.items()
    }


def _microseconds(moment: datetime) -> int:
    naive = moment.astimezone(timezone.utc).replace(tzinfo=None) if moment.tzinfo else moment
    return (naive - _EPOCH) // _MICROSECOND
