"""Which tasks are too old to keep, and when the `retention` setting next removes them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from toolscope.errors import StoreError, warn_once
from toolscope.records import Record
from toolscope.settings import Settings, parse_duration
from toolscope.store.codec import unpack
from toolscope.store.interface import Pruned, Store, StoreReader

# A task with records that wait to be analysed has been active since its rows were made.
EXPIRED = "ended_at < $before AND task_key NOT IN (SELECT waits_for FROM {}_records WHERE waits_for <> 0)"

_EPOCH = datetime(1970, 1, 1)
_HOUR, _DAY = 3600, 86_400
_TASKS_AT_ONCE = 1000


def cutoff(age: str) -> datetime:
    """The time, in UTC, that lies a duration such as `30d` back."""
    return _EPOCH + timedelta(seconds=max(0, time.time() - parse_duration(age, deletes=True)))


def count_expired(reader: StoreReader, before: datetime) -> Pruned:
    (row,) = reader.query(
        """SELECT sum(CASE WHEN ended_at < $before THEN 1 ELSE 0 END) AS expired,
            sum(CASE WHEN ended_at < $before THEN model_calls + tool_calls ELSE 0 END) AS calls,
            sum(CASE WHEN ended_at >= $before THEN 1 ELSE 0 END) AS recent,
            sum(CASE WHEN ended_at IS NULL THEN 1 ELSE 0 END) AS undated
        FROM tasks""",
        {"before": before},
    )
    return Pruned(*(count or 0 for count in row.values()))


def expired_strays(reader: StoreReader, before: datetime) -> list[int]:
    """The keys of old records that never made a task, such as a lone parent span or outcome."""
    rows = reader.query(
        "SELECT task_key FROM _records WHERE waits_for = 0 AND task_key NOT IN (SELECT task_key FROM tasks)"
    )
    limit = (before - _EPOCH).total_seconds() * 1e9
    return [
        key
        for key, records in stored_tasks(reader, [row["task_key"] for row in rows])
        if 0 < max(map(_last_time, records)) < limit
    ]


def _last_time(record: Record) -> int:
    return max(record.started_at, record.ended_at, getattr(record, "decided_at", 0))


def stored_tasks(reader: StoreReader, keys: Sequence[int]) -> Iterator[tuple[int, list[Record]]]:
    for start in range(0, len(keys), _TASKS_AT_ONCE):
        for key, packed in reader.packed_tasks(keys[start : start + _TASKS_AT_ONCE]).items():
            yield key, unpack(packed)


class Schedule:
    """Lets one of a store's processes prune it, every tenth of the retention: from hourly to daily."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._retention = store, settings.retention
        self._next_look = 0.0

    def apply(self, prune: Callable[[datetime], object]) -> None:
        if self._retention is None or (now := time.time()) < self._next_look:
            return
        interval = min(max(parse_duration(self._retention) / 10, _HOUR), _DAY)
        try:
            # The time is noted first, so that a prune that fails is not tried at every fold.
            with self._store.shared_state("retention") as state:
                last = int(state.data) if state.data.isdigit() else 0
                if due := abs(now - last) >= interval:
                    state.data = b"%d" % now
            self._next_look = (now if due else last) + interval
            if due:
                prune(cutoff(self._retention))
        except (StoreError, OSError) as error:
            warn_once("retention", f"old tasks could not be removed. {error}")
