"""The background threads, and the bounded queue that keeps measuring off the agent's threads."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from itertools import takewhile
from typing import cast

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
# A job that has waited this long is saved with estimates, so that it is on disk within half a second.
_LATE_SECONDS = 0.2
# A longer queue is overload, where estimating would only slow the measuring down.
_OVERLOAD_JOBS = 5000


class MeasuringQueue:
    """One thread measures. Another saves estimates of whatever the first is late with, whatever holds it up.

    `record(jobs, durable)` measures and writes the first few jobs, and says how many. It gets none on an idle tick.
    `save_estimates(jobs)` writes the first few without waiting for anything slow.

    The agent's side takes no lock, so it is safe in signal handlers and cannot be left locked by a fork.
    """

    def __init__(
        self, record: Callable[[list[Job], bool], int], save_estimates: Callable[[list[Job]], None]
    ) -> None:
        self._record, self._save_estimates = record, save_estimates
        # A job stays here until it is wholly done. An event stands for a flush.
        self._queue: list[Job | threading.Event] = []
        # Each side adds to a total of its own. `_queued` is exact whenever the queue runs empty.
        self._queued = self._finished = 0
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._last_step: Callable[[list[Job]], None] | None = None
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._measure, name="toolscope", daemon=True)
        self._thread.start()
        threading.Thread(target=self._watch, name="toolscope-estimates", daemon=True).start()

    def submit(self, job: Job) -> bool:
        """Queue a job; False when there is no room for it."""
        used = self._queued - self._finished + _JOB_BYTES
        if used + job.weight > QUEUE_BYTES:
            job.lighten()
            if used + job.weight > QUEUE_BYTES + _RESERVE_BYTES:
                return False
        job.queued_at = time.monotonic()
        self._queued += job.weight + _JOB_BYTES
        self._queue.append(job)
        return True

    def flush(self, timeout: float) -> bool:
        if threading.current_thread() is self._thread or not self._thread.is_alive():
            return False
        done = threading.Event()
        self._queue.append(done)
        self._wake.set()
        return done.wait(timeout) and not self._stopped.is_set()

    def stop(self, last_step: Callable[[list[Job]], None] | None = None) -> None:
        """`last_step` gets the jobs that are left. It runs in the thread that is least likely to be stuck."""
        self._last_step = last_step
        self._stopped.set()
        self._wake.set()

    def is_awaited(self) -> bool:
        return any(isinstance(entry, threading.Event) for entry in self._queue[:])

    def waiting(self) -> list[Job]:
        return [job for job in self._queue[:] if isinstance(job, Job)]

    def _running(self) -> bool:
        # Under gevent these threads are greenlets, which live on in a forked child.
        return not self._stopped.is_set() and self._pid == os.getpid()

    def _measure(self) -> None:
        try:
            self._measure_until_stopped()
        except Exception:  # only TOOLSCOPE_STRICT lets one through
            self._stopped.set()
            for entry in self._queue[:]:
                if isinstance(entry, threading.Event):
                    entry.set()
            raise

    def _measure_until_stopped(self) -> None:
        while self._running():
            window = self._queue[:_BATCH_JOBS]
            jobs = cast("list[Job]", list(takewhile(lambda entry: isinstance(entry, Job), window)))
            done = len(jobs)
            with shield:
                done = self._record(jobs, len(jobs) < len(window))
            del self._queue[:done]
            self._finished += sum(job.weight + _JOB_BYTES for job in jobs[:done])
            if done < len(window) and isinstance(flushed := window[done], threading.Event):
                del self._queue[0]
                flushed.set()
            del window, jobs
            if not self._queue:
                self._finished = self._queued
                # Polling spares the agent's thread the cost of waking this one.
                self._wake.wait(_TICK_SECONDS)
                self._wake.clear()

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS / 2 if self._queue else _TICK_SECONDS) and self._running():
            if 0 < len(self._queue) < _OVERLOAD_JOBS:
                due = time.monotonic() - _LATE_SECONDS
                with shield:
                    self._save_estimates([job for job in self.waiting() if job.queued_at < due])
        if self._last_step is not None:
            with shield:
                self._last_step(self.waiting())
