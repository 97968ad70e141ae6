"""One process's recording: measures jobs in the background, hands on their records and ends their spans."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable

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
_Done = tuple[Job, list[Record] | None]


class Recorder:
    def __init__(
        self, settings: Settings, routes: Routes, at_start: Callable[[], None] = lambda: None
    ) -> None:
        """`at_start` is called when a process begins to record, and when it finds a MeterProvider."""
        self.settings, self._routes, self._at_start = settings, routes, at_start
        self.store, self._sealer = open_store(settings), Sealer(settings)
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: the queue it inherits is its parent's to record."""
        self._pid = os.getpid()
        self._measurer, self._hurried = Measurer(self.settings), EstimatingMeasurer(self.settings)
        self._worker: MeasuringQueue | None = None
        self._outputs: Outputs | None = None
        self._starting = threading.RLock()
        self._unmeasured = Drops()
        self._repeats: LRUCache[tuple[object, ...], int] = LRUCache(_REMEMBERED_CALLS)
        self._write_ahead = self._lost = False

    def start(self) -> MeasuringQueue:
        with self._starting:
            if self._worker is None:
                self._outputs = self._open_outputs(threads=True)
                # That write is in the agent's thread, so it never goes over a network.
                self._write_ahead = exits.is_killed_without_notice() and not self.settings.store_is_url
                self._worker = MeasuringQueue(self)
                self._at_start()
            return self._worker

    def submit(self, job: Job) -> None:
        if self._pid != os.getpid():  # uWSGI forks without telling Python
            self.reset()
        if (worker := self._worker or self._start_unless_exiting()) is None:
            with self._starting:
                self._outputs = self._outputs or self._open_outputs(threads=False)
                self.record([job], durable=False)
            return
        if self._write_ahead and self._routes.to_store:
            self._save(self._measure([job], Measurer(self.settings, rough=True)))
        if not worker.submit(job):
            warn_once(
                "queue", "records arrive faster than they can be measured; the report counts the drops."
            )
            self._lose(job)
            self._end_span(job, ())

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
            # Measuring may be stuck in an exporter or on the disk, and so might this thread if it helped.
            written, ended = threading.Event(), threading.Event()
            worker.stop(functools.partial(self._give_up, outputs, kept / 4, written, ended))
            ended.wait(kept * 3 / 4)
            if not written.is_set() and (unsaved := sum(not job.saved for job in worker.waiting())):
                logger.warning("toolscope: %d records could not be written before the exit.", unsaved)
        outputs.flush(deadline)
        outputs.close()
        self._worker = self._outputs = None

    def record(self, jobs: list[Job], durable: bool) -> int:
        if (outputs := self._outputs) is None:
            return len(jobs)
        if not self._measurer.is_ready() and any(job.needs_measurer for job in jobs):
            # Loading takes most of a second, and stops every thread for a part of that.
            if not self._routes.to_any_backend:
                self.save_estimates(jobs)
            self._measurer.prepare()
        done = in_real_thread(self._measure, jobs, self._measurer) if jobs else []
        entries = [
            [Outgoing(record, self._repeat_count(record)) for record in made or ()] for _, made in done
        ]
        for job, made in done:
            if (on_measured := job.on_measured) is not None:
                with shield:
                    on_measured(made or [])
        self._deliver(outputs, done, entries, durable)
        for number, ((job, _), own) in enumerate(zip(done, entries, strict=True), 1):
            self._end_span(job, own)
            if number % _SPANS_BETWEEN_YIELDS == 0 and threads_are_green():
                time.sleep(0.001)
        return len(done)

    def save_estimates(self, jobs: list[Job]) -> None:
        if self._routes.to_any_backend and (worker := self._worker) and worker.is_awaited():
            return  # whoever flushes waits for the measured records, so one span will do for each
        if unsaved := [job for job in jobs if not job.saved]:
            self._save(in_real_thread(self._measure, unsaved, self._hurried))

    def _open_outputs(self, threads: bool) -> Outputs:
        return Outputs(self.settings, self._routes, self.store, self._at_start, threads)

    def _start_unless_exiting(self) -> MeasuringQueue | None:
        if exits.in_exit_handler():
            return None  # no flush will come after it
        try:
            return self.start()
        except RuntimeError:  # early releases of Python 3.12 start no thread once the main one has ended
            return None

    def _measure(self, jobs: list[Job], measurer: Measurer, seconds: float = _BATCH_SECONDS) -> list[_Done]:
        done: list[_Done] = []
        deadline = time.monotonic() + seconds
        for job in jobs:
            records = None
            with shield:
                records = list(map(self._sealer.seal, job.records(measurer)))
            if records is None:
                with shield:
                    records = list(job.unmeasured()) or None
            done.append((job, records))
            if time.monotonic() > deadline:
                break
        return done

    def _save(self, done: list[_Done]) -> None:
        # Measuring may have caught up with a job meanwhile.
        jobs = [(job, records) for job, records in done if records is not None and not job.saved]
        entries = [
            Outgoing(replace(record, provisional=job.needs_measurer))
            for job, records in jobs
            for record in records
        ]
        if self._outputs is not None and self._outputs.save(entries):
            for job, _ in jobs:
                job.saved = True

    def _deliver(
        self, outputs: Outputs, done: list[_Done], entries: list[list[Outgoing]], durable: bool
    ) -> None:
        new: list[Outgoing] = []
        saved: list[Outgoing] = []
        for (job, records), own in zip(done, entries, strict=True):
            if records is None:
                self._lose(job)
            (saved if job.saved and not job.needs_measurer else new).extend(own)
        outputs.deliver([*new, *map(Outgoing, self._unmeasured.take())], saved, durable)
        for job, _ in done:
            job.saved = job.delivered = True

    def _give_up(
        self,
        outputs: Outputs,
        seconds: float,
        written: threading.Event,
        ended: threading.Event,
        jobs: list[Job],
    ) -> None:
        """Estimates are all that these jobs will get. Those with nothing on disk go first."""
        left = sorted((job for job in jobs if not job.delivered), key=lambda job: job.saved)
        done = self._measure(left, self._hurried, seconds)
        for job in left[len(done) :]:
            self._lose(job)
        # Should the measuring thread still finish one of them, its record wins.
        entries = [
            [Outgoing(replace(record, provisional=job.needs_measurer)) for record in made or ()]
            for job, made in done
        ]
        self._deliver(outputs, done, entries, durable=False)
        written.set()
        for (job, _), own in zip(done, entries, strict=True):
            self._end_span(job, own)
        ended.set()

    def _lose(self, job: Job) -> None:
        if not job.saved:
            self._lost = True
            self._unmeasured.add(job.common)

    def _end_span(self, job: Job, entries: Iterable[Outgoing]) -> None:
        span, job.span = job.span, None
        if span is None:
            return
        with shield:
            try:
                for record, repeat_count in entries if span.is_recording() else ():
                    span.set_attributes(to_attributes(record, repeat_count))
            finally:
                span.end(job.common["ended_at"])

    def _repeat_count(self, call: Record) -> int:
        if not isinstance(call, ToolCall):
            return 0
        if call.arguments is None:
            return 1
        key = (call.variant, call.task_id, call.origin, call.tool, call.arguments.digest)
        count = self._repeats[key] = self._repeats.get(key, 0) + 1
        return count
