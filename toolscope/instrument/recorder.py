"""One process's recording: measures jobs in the background, hands on their records and ends their spans."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from itertools import chain

from cachetools import LRUCache
from msgspec.structs import replace

from toolscope.errors import logger, shield, warn_once
from toolscope.instrument import exits
from toolscope.instrument.drops import Drops
from toolscope.instrument.jobs import Job
from toolscope.instrument.outputs import Outgoing, Outputs
from toolscope.instrument.routes import Routes
from toolscope.instrument.worker import MeasuringQueue
from toolscope.measure.green import in_real_thread, threads_are_green
from toolscope.measure.measurer import EstimatingMeasurer, Measurer
from toolscope.measure.sealing import Sealer
from toolscope.records import Record, ToolCall
from toolscope.settings import Settings
from toolscope.sources.own_spans import to_attributes
from toolscope.store import open_store

_REMEMBERED_CALLS = 20_000
# Records are written after this much measuring, however many jobs wait.
_BATCH_SECONDS = 0.1
# Of the time allowed for closing, this share is kept for saving and sending what could not be measured.
_LAST_SHARE = 0.3
_SPANS_BETWEEN_YIELDS = 20

# A job with its records, or with None if measuring it failed.
_Done = tuple[Job, list[Outgoing] | None]


class Recorder:
    def __init__(self, settings: Settings, routes: Routes, at_start: Callable[[], None]) -> None:
        """`at_start` is called when a process begins to record, and when it finds a MeterProvider."""
        self.settings, self._routes, self._at_start = settings, routes, at_start
        self.store, self._sealer = open_store(settings), Sealer(settings)
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: the queue it inherits is its parent's to record."""
        self._pid = os.getpid()
        self._measurer, self._estimator = Measurer(self.settings), EstimatingMeasurer(self.settings)
        self._worker: MeasuringQueue | None = None
        self._outputs: Outputs | None = None
        self._starting = threading.RLock()
        self._unmeasured = Drops()
        self._repeats: LRUCache[tuple[object, ...], int] = LRUCache(_REMEMBERED_CALLS)
        self._write_ahead = self._lost = False

    def submit(self, job: Job) -> None:
        if self._pid != os.getpid():  # uWSGI forks without telling Python
            self.reset()
        if (worker := self._worker or self._start()) is None:
            with self._starting:
                self._outputs = self._outputs or self._open_outputs(threads=False)
                self._record([job], durable=False)
            return
        if self._write_ahead and self._routes.to_store:
            self._save(self._measure([job], Measurer(self.settings, rough=True)))
        if not worker.submit(job):
            warn_once(
                "queue", "records arrive faster than they can be measured; the report counts the drops."
            )
            self._lose(job)
            _end_spans([(job, None)])

    def flush(self, timeout: float) -> bool:
        worker, outputs = self._worker, self._outputs
        if worker is None or outputs is None or self._pid != os.getpid():
            return True
        deadline = time.monotonic() + timeout
        flushed = worker.flush(timeout) and outputs.flush(deadline)
        lost, self._lost = self._lost, False
        return flushed and not lost

    def close(self, timeout: float) -> None:
        """Flush and stop. What the time does not allow to be measured is estimated, or else counted."""
        worker, outputs = self._worker, self._outputs
        if worker is None or outputs is None or self._pid != os.getpid():
            return
        deadline, kept = time.monotonic() + timeout, timeout * _LAST_SHARE
        if worker.flush(timeout - kept):
            worker.stop()
        else:
            self._give_up(worker, outputs, kept)
        outputs.flush(deadline)
        outputs.close()
        self._worker = self._outputs = None

    def _start(self) -> MeasuringQueue | None:
        """None in an exit handler, as no flush will come after it."""
        # Early releases of Python 3.12 start no thread once the main one has ended.
        with self._starting, contextlib.suppress(RuntimeError):
            if self._worker is None and not exits.in_exit_handler():
                self._outputs = self._open_outputs(threads=True)
                # That write is in the agent's thread, so it never goes over a network.
                self._write_ahead = exits.is_killed_without_notice() and not self.settings.store_is_url
                self._worker = MeasuringQueue(self._record, self._save_estimates)
                self._at_start()
        return self._worker

    def _open_outputs(self, threads: bool) -> Outputs:
        return Outputs(self.settings, self._routes, self.store, self._at_start, threads)

    def _record(self, jobs: list[Job], durable: bool) -> int:
        if (outputs := self._outputs) is None:
            return len(jobs)
        if not self._measurer.is_ready() and any(job.needs_measurer for job in jobs):
            # Loading takes most of a second, and stops every thread for a part of that.
            if not self._routes.to_any_backend:
                self._save_estimates(jobs)
            self._measurer.prepare()
        done = in_real_thread(self._measure, jobs, self._measurer) if jobs else []
        for job, entries in done:
            if (on_measured := job.on_measured) is not None:
                with shield:
                    on_measured([entry.record for entry in entries or ()])
        self._deliver(outputs, done, durable)
        _end_spans(done)
        return len(done)

    def _save_estimates(self, jobs: list[Job]) -> None:
        if self._routes.to_any_backend and (worker := self._worker) and worker.is_awaited():
            return  # whoever flushes waits for the measured records, so one span will do for each
        if unsaved := [job for job in jobs if not job.saved]:
            self._save(in_real_thread(self._measure, unsaved, self._estimator))

    def _measure(self, jobs: list[Job], measurer: Measurer, seconds: float = _BATCH_SECONDS) -> list[_Done]:
        """Any measurer but the recorder's own gives estimates, which a measured record replaces."""
        done: list[_Done] = []
        deadline = time.monotonic() + seconds
        for job in jobs:
            if (records := self._records_of(job, measurer)) is None:
                done.append((job, None))
            elif measurer is self._measurer:
                done.append((job, [Outgoing(record, self._repeat_count(record)) for record in records]))
            else:
                estimates = (replace(record, provisional=job.needs_measurer) for record in records)
                done.append((job, list(map(Outgoing, estimates))))
            if time.monotonic() > deadline:
                break
        return done

    def _records_of(self, job: Job, measurer: Measurer) -> list[Record] | None:
        with shield:
            return list(map(self._sealer.seal, job.records(measurer)))
        with shield:
            return list(job.unmeasured()) or None
        return None

    def _save(self, done: list[_Done]) -> None:
        # Measuring may have caught up with a job meanwhile.
        unsaved = {job: entries for job, entries in done if entries is not None and not job.saved}
        if self._outputs is not None and self._outputs.save(list(chain.from_iterable(unsaved.values()))):
            for job in unsaved:
                job.saved = True

    def _deliver(self, outputs: Outputs, done: list[_Done], durable: bool) -> None:
        new: list[Outgoing] = []
        saved: list[Outgoing] = []
        for job, entries in done:
            if entries is None:
                self._lose(job)
            else:
                (saved if job.saved and not job.needs_measurer else new).extend(entries)
        outputs.deliver([*new, *map(Outgoing, self._unmeasured.take())], saved, durable)
        for job, _ in done:
            job.saved = job.delivered = True

    def _give_up(self, worker: MeasuringQueue, outputs: Outputs, seconds: float) -> None:
        """Estimates are all that the waiting jobs will get, unless the measuring thread still finishes one."""
        written, ended = threading.Event(), threading.Event()

        def last_step(jobs: list[Job]) -> None:
            # Those with nothing on disk go first.
            left = sorted((job for job in jobs if not job.delivered), key=lambda job: job.saved)
            done = self._measure(left, self._estimator, seconds / 4)
            for job in left[len(done) :]:
                self._lose(job)
            self._deliver(outputs, done, durable=False)
            written.set()
            _end_spans(done)
            ended.set()

        # Measuring may be stuck in an exporter or on the disk, and so might this thread if it helped.
        worker.stop(last_step)
        ended.wait(seconds * 3 / 4)
        if not written.is_set() and (unsaved := sum(not job.saved for job in worker.waiting())):
            logger.warning("toolscope: %d records could not be written before the exit.", unsaved)

    def _lose(self, job: Job) -> None:
        if not job.saved:
            self._lost = True
            self._unmeasured.add(job.common)

    def _repeat_count(self, call: Record) -> int:
        if not isinstance(call, ToolCall):
            return 0
        if call.arguments is None:
            return 1
        key = (call.variant, call.task_id, call.origin, call.tool, call.arguments.digest)
        count = self._repeats[key] = self._repeats.get(key, 0) + 1
        return count


def _end_spans(done: list[_Done]) -> None:
    for number, (job, entries) in enumerate(done, 1):
        span, job.span = job.span, None
        if span is not None:
            with shield:
                try:
                    for entry in entries if entries and span.is_recording() else ():
                        span.set_attributes(to_attributes(*entry))
                finally:
                    span.end(job.common["ended_at"])
        if number % _SPANS_BETWEEN_YIELDS == 0 and threads_are_green():
            time.sleep(0.001)
