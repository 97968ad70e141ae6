"""When the records that wait for a task are analysed: once it finishes, goes quiet, has doubled or is read.

Analysing a task takes all of its records. Doing that at every step would cost the square of its length.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from toolscope.records import OWN_ORIGIN, Record, TaskEvent
from toolscope.store.interface import Tasks, Waiting

# How urgent a parcel of records is.
ROUTINE, FINISHED, SUSPECT = range(3)

# A fold takes no further task once it has this many earlier records to analyse, since alerts wait meanwhile.
RECORDS_A_FOLD = 2500
# A task of more records takes over a second, so it is analysed while the store is free for others.
LONG_TASK = 8000
QUIET_SECONDS = 20
LONGEST_WAIT_SECONDS = 120
# A task of fewer records does not count as having doubled.
DOUBLING_FROM = 200
# A running agent sends a few records at a time. This many at once are a run that is over, or nearly.
WHOLE_RUN_FROM = 32
# A long task rests this long for each of its records, which is ten times what its analysis takes.
REST_SECONDS_A_RECORD = 0.001


@dataclass(slots=True)
class Group:
    """Tasks whose waiting records share traces. Those may turn out to be one task, so they go together."""

    parts: list[Waiting]
    stored: int = 0  # how many records have been analysed
    analysed_at: int = 0
    longest: int = 0  # how many records its longest task has in all
    keys: set[int] = field(default_factory=set)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def is_long(self) -> bool:
        return self.longest > LONG_TASK

    @property
    def urgency(self) -> int:
        return max(part.urgency for part in self.parts)

    @property
    def first_at(self) -> int:
        return min(part.first_at for part in self.parts)

    def is_due(self) -> bool:
        at_once = len({moment for part in self.parts for moment in (part.first_at, part.last_at)}) == 1
        if self.size >= max(self.stored, WHOLE_RUN_FROM if at_once else DOUBLING_FROM):
            return True
        if self.is_long and _seconds_since(self.analysed_at) < REST_SECONDS_A_RECORD * self.stored:
            return False
        return (
            self.urgency != ROUTINE
            or _seconds_since(self.first_at) >= LONGEST_WAIT_SECONDS
            or _seconds_since(max(part.last_at for part in self.parts)) >= QUIET_SECONDS
        )


def microseconds_now() -> int:
    return time.time_ns() // 1000


def finishes(record: Record) -> bool:
    """Whether it may be the last of its task. A call that is a whole trace is, until its task is found."""
    if not isinstance(record, TaskEvent):
        return record.named_by == "trace" and not record.parent_id
    is_root = not record.parent_id or (record.origin == OWN_ORIGIN and not record.agent)
    return bool(record.decided_at) or (is_root and record.ended_at > record.started_at)


def waiting_groups(tasks: Tasks) -> list[Group]:
    return grouped(tasks, tasks.waiting())


def has_due_tasks(tasks: Tasks, *, thorough: bool) -> bool:
    """Whether a fold would analyse something even with no new record."""
    return any(not group.is_long and (thorough or group.is_due()) for group in waiting_groups(tasks))


def grouped(tasks: Tasks, waiting: Sequence[Waiting]) -> list[Group]:
    """The most urgent first, and then the oldest."""
    entries = tasks.entries({part.task_key for part in waiting})
    sizes = Counter({key: entry.size for key, entry in entries.items()})
    for part in waiting:
        sizes[part.task_key] += part.size
    groups = [Group(parts, keys={part.task_key for part in parts}) for parts in _connected(waiting)]
    for group in groups:
        for key in group.keys:
            group.longest = max(group.longest, sizes[key])
            if entry := entries.get(key):
                group.stored += entry.size
                group.analysed_at = max(group.analysed_at, entry.stored_at)
    return sorted(groups, key=lambda group: (-group.urgency, group.first_at))


def _connected(waiting: Sequence[Waiting]) -> Iterable[list[Waiting]]:
    """The parts, in sets that are joined by a task or a trace."""
    by_task, by_trace = defaultdict(list), defaultdict(list)
    for part in waiting:
        by_task[part.task_key].append(part)
        if part.trace:
            by_trace[part.trace].append(part.task_key)
    while by_task:
        _, parts = by_task.popitem()
        for part in parts:  # which grows meanwhile
            for key in by_trace.pop(part.trace, ()):
                parts += by_task.pop(key, ())
        yield parts


def _seconds_since(microseconds: int) -> float:
    return abs(time.time() - microseconds / 1e6)  # the clock may have been set back
