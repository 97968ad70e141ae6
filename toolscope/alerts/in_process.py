"""Alerts inside the agent: its recent tasks are folded in memory, by the code that folds a store."""

from __future__ import annotations

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from toolscope.alerts.alerter import Alerter, in_memory
from toolscope.alerts.incidents import Facts, Incident, find_incidents, loops_and_stalls
from toolscope.alerts.targets import Target
from toolscope.errors import shield, warn_once
from toolscope.records import Record
from toolscope.settings import Settings
from toolscope.store.codec import pack, unpack
from toolscope.store.fold.merge import TASKS_PER_LINK, FoldedTask, Links, merge_records

MAX_TASKS = 2000
MAX_CALLS = 4000  # of one task; past this, its older half is forgotten
_MAX_BYTES = 8 * 2**20
_MAX_UNREAD = 50_000
_TICK_SECONDS = 0.2
_DRAIN_SECONDS = 2
# Analysis shares the GIL with the agent, so after a round the thread rests this many times as long.
_REST_FACTOR = 4


OnIncident = Callable[[Incident], None]


class _Kept(NamedTuple):
    packed: bytes
    links: Links
    incidents: list[Incident]


class RecentTasks:
    """A `fold.Tasks` that forgets the tasks it has not heard of for longest."""

    def __init__(self, settings: Settings, on_incident: OnIncident | None = None) -> None:
        self._settings, self._on_incident = settings, on_incident
        self._announced: LRUCache[tuple[str, float], bool] = LRUCache(4 * MAX_TASKS)
        self._tasks: dict[int, _Kept] = {}
        self._linked: dict[int, dict[int, bool]] = defaultdict(dict)
        self._bytes = 0

    def incidents(self, since: float) -> list[Incident]:
        found = (incident for task in self._tasks.values() for incident in task.incidents)
        return [incident for incident in found if incident.active_at > since]

    def linked_tasks(self, links: Links) -> set[int]:
        return {
            key
            for link, (_, moves) in links.items()
            for key, theirs in list(self._linked.get(link, {}).items())[-TASKS_PER_LINK:]
            if moves or theirs
        }

    def packed_tasks(self, keys: Collection[int]) -> dict[int, bytes]:
        return {key: self._tasks[key].packed for key in keys if key in self._tasks}

    def replace_tasks(self, old: Collection[int], new: Sequence[FoldedTask]) -> None:
        for key in old:
            self._forget(key)
        for key, packed, links, rows, *_ in new:
            if len(rows.tool_calls) + len(rows.model_calls) > MAX_CALLS:
                packed = pack(unpack(packed)[-MAX_CALLS // 2 :])
            facts = msgspec.convert(rows, Facts, from_attributes=True)
            self._tasks[key] = _Kept(packed, links, find_incidents(facts, self._settings))
            self._announce(facts)
            self._bytes += _weight(self._tasks[key])
            for link, (_, moves) in links.items():
                self._linked[link][key] = moves
        while len(self._tasks) > MAX_TASKS or (self._bytes > _MAX_BYTES and len(self._tasks) > 1):
            self._forget(next(iter(self._tasks)))

    def _announce(self, facts: Facts) -> None:
        if self._on_incident is None:
            return
        for incident in loops_and_stalls(facts):
            # Not by its task's id, which a late root span can change.
            if not self._announced.get(mark := (incident.kind, incident.started_at)):
                self._announced[mark] = True
                with shield:
                    self._on_incident(incident)

    def _forget(self, key: int) -> None:
        task = self._tasks.pop(key)
        self._bytes -= _weight(task)
        for link in task.links:
            del self._linked[link][key]
            if not self._linked[link]:
                del self._linked[link]


def _weight(task: _Kept) -> int:
    return len(task.packed) + 400 * len(task.links)


class InProcessAlerts:
    def __init__(
        self, targets: Sequence[Target], settings: Settings, on_incident: OnIncident | None = None
    ) -> None:
        """`on_incident` hears of each loop and stall once, in our thread, whatever the alert settings."""
        self._settings = settings
        self._alerter = Alerter(targets, settings.alerts, in_memory())
        self._tasks = RecentTasks(settings, on_incident)
        self._unread: deque[Record] = deque(maxlen=_MAX_UNREAD)
        self._flushes: deque[threading.Event] = deque()
        self._wake = threading.Event()
        self._stopped = False
        threading.Thread(target=self._loop, name="toolscope-incidents", daemon=True).start()

    def add(self, records: Sequence[Record]) -> None:
        if len(self._unread) + len(records) > _MAX_UNREAD:
            warn_once("alerts behind", "records arrive faster than alerts can follow; some may be missed.")
        self._unread += records

    def flush(self, timeout: float) -> None:
        """Wait for the alerts on what was added, though not long for a slow target."""
        deadline, done = time.monotonic() + timeout, threading.Event()
        self._flushes.append(done)
        self._wake.set()
        if done.wait(timeout):
            self._alerter.drain(min(_DRAIN_SECONDS, deadline - time.monotonic()))

    def close(self) -> None:
        self._stopped = True
        self._wake.set()
        self._alerter.close()

    def _loop(self) -> None:
        rest = _TICK_SECONDS
        while not self._stopped:
            self._wake.wait(rest)
            self._wake.clear()
            began = time.thread_time()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            with shield:
                if records := [self._unread.popleft() for _ in range(len(self._unread))]:
                    merge_records(self._tasks, records, self._settings)
                now = time.time()
                self._alerter.observe(self._tasks.incidents(self._alerter.horizon(now)), now)
            for done in flushes:
                done.set()
            rest = max(_TICK_SECONDS, _REST_FACTOR * (time.thread_time() - began))
