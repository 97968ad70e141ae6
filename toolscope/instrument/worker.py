"""The background thread, and the bounded queue that keeps measuring off the agent's threads."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable

from toolscope.errors import shield
from toolscope.instrument.jobs import Job

# Results waiting to be measured may hold this much of the agent's memory.
QUEUE_BYTES = 32 * 2**20
# Beyond that, a job keeps only an excerpt of its result. When this fills too, the job is dropped.
_RESERVE_BYTES = 8 * 2**20
# A span, a job and what they refer to.
_JOB_BYTES = 2000
_TICK_SECONDS = 0.1
_BATCH_JOBS = 1000


class Worker:
    """Calls `run` for each job, and `settle(durable)` after each batch and on every idle tick.

    The agent's side takes no lock, so it is safe in signal handlers and cannot be left locked by a fork.
    """

    def __init__(self, run: Callable[[Job], None], settle: Callable[[bool], None]) -> None:
        self._run, self._settle = run, settle
        self._jobs: deque[tuple[Job | threading.Event, int]] = deque()
        # Each side adds to a total of its own. `_queued` is exact whenever the queue runs empty.
        self._queued = self._finished = 0
        self._wake = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._loop, name="toolscope", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> bool:
        """Queue a job; False when there is no room for it."""
        used = self._queued - self._finished + _JOB_BYTES
        if used + job.weight > QUEUE_BYTES:
            job.lighten()
            if used + job.weight > QUEUE_BYTES + _RESERVE_BYTES:
                return False
        weight = job.weight + _JOB_BYTES
        self._queued += weight
        self._jobs.append((job, weight))
        return True

    def flush(self, timeout: float) -> bool:
        if threading.current_thread() is self._thread or not self._thread.is_alive():
            return False
        done = threading.Event()
        self._jobs.append((done, 0))
        self._wake.set()
        return done.wait(timeout)

    def abandon(self) -> list[Job]:
        """Stop, and hand back the jobs that were not started."""
        self._stopped = True
        self._wake.set()
        left = []
        while (entry := self._next()) is not None:
            if not isinstance(entry[0], threading.Event):
                left.append(entry[0])
        return left

    def _next(self) -> tuple[Job | threading.Event, int] | None:
        try:
            return self._jobs.popleft()
        except IndexError:
            return None

    def _loop(self) -> None:
        while not self._stopped:
            if not self._jobs:
                self._finished = self._queued
                # Polling spares the agent's thread the cost of waking this one.
                self._wake.wait(_TICK_SECONDS)
                self._wake.clear()
            flushed = self._run_batch()
            with shield:
                self._settle(flushed is not None)
            if flushed is not None:
                flushed.set()

    def _run_batch(self) -> threading.Event | None:
        deadline = time.monotonic() + 2 * _TICK_SECONDS
        for _ in range(_BATCH_JOBS):
            if time.monotonic() > deadline or (entry := self._next()) is None:
                break
            job, weight = entry
            if isinstance(job, threading.Event):
                return job
            with shield:
                self._run(job)
            self._finished += weight
        return None
