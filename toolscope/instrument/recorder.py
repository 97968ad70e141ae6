"""One process's recording: runs jobs in the background, ends their spans and stores their records."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import Counter
from typing import Any

from toolscope.errors import shield, warn_once
from toolscope.instrument.jobs import Job
from toolscope.instrument.worker import Worker
from toolscope.measure import Meter
from toolscope.records import Record, Task, ToolCall
from toolscope.settings import Settings
from toolscope.sources.own_spans import to_attributes
from toolscope.store import StoreError, open_store

_REMEMBERED_CALLS = 20_000
# Drops are put down to their task; past this many tasks, to the last of them.
_TASKS_WITH_DROPS = 1000
_DROP_FIELDS = ("task_id", "variant", "service", "named_by", "trace_id")
# What is left of a timed-out last flush goes to writing down what was lost.
_EPITAPH_SECONDS = 0.5


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_store(settings)
        self.meter = Meter(settings)
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: the queue it inherits is its parent's to record."""
        self._worker: Worker | None = None
        self._starting = threading.RLock()
        self._unwritten: list[Record] = []
        self._drops: Counter[tuple[str, ...]] = Counter()
        self._repeats: dict[tuple[object, ...], int] = {}
        self._write_ahead = False
        self._stored = True

    def start(self) -> Worker:
        with self._starting:
            if self._worker is None:
                self._worker = Worker(self._run, self._settle)
                self._prepare_child_process()
            return self._worker

    def submit(self, job: Job) -> None:
        worker = self._worker or self.start()
        if self._write_ahead:
            self._write(list(job.records(Meter(self.settings, rough=True))), durable=False)
        if not worker.submit(job):
            warn_once(
                "queue", "records arrive faster than they can be measured; the report counts the drops."
            )
            self._drop(job.common)
            if job.span is not None:
                job.span.end()

    def flush(self, timeout: float) -> bool:
        return self._worker is None or (self._worker.flush(timeout) and self._stored)

    def close(self, timeout: float) -> None:
        """Flush, and count as dropped whatever the time did not allow."""
        worker = self._worker
        if worker is None:
            return
        finished = worker.flush(timeout)
        self._worker = None
        for job in worker.abandon():
            self._drop(job.common)
        if not finished:
            # The worker may be stuck in an exporter or on the disk, and so might we.
            with shield:
                epitaph = threading.Thread(target=self._settle, args=(False,), daemon=True)
                try:
                    epitaph.start()
                    epitaph.join(_EPITAPH_SECONDS)
                except RuntimeError:  # from Python 3.12, no thread can start during exit
                    self._settle(False)

    def _prepare_child_process(self) -> None:
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing is not None and multiprocessing.parent_process() is not None:
            # A pool kills its workers without notice, so they first write each record with estimated sizes.
            # The measured record then replaces it.
            self._write_ahead = multiprocessing.current_process().daemon

    def _run(self, job: Job) -> None:
        records: list[Record] = []
        try:
            records += job.records(self.meter)
        finally:
            self._unwritten += records
            if job.span is not None:
                self._end_span(job, records)

    def _end_span(self, job: Job, records: list[Record]) -> None:
        assert job.span is not None
        for record in records:
            job.span.set_attributes(to_attributes(record))
            if isinstance(record, ToolCall):
                job.span.set_attribute("toolscope.call.repeat_count", self._repeat_count(record))
        job.span.end(job.common["ended_at"])

    def _repeat_count(self, call: ToolCall) -> int:
        if call.arguments is None:
            return 1
        key = (call.variant, call.task_id, call.origin, call.tool, call.arguments.digest)
        count = self._repeats[key] = self._repeats.pop(key, 0) + 1
        if len(self._repeats) > _REMEMBERED_CALLS:
            self._repeats = dict(list(self._repeats.items())[_REMEMBERED_CALLS // 2 :])
        return count

    def _settle(self, durable: bool) -> None:
        records, self._unwritten = self._unwritten, []
        drops, self._drops = self._drops, Counter()
        now = time.time_ns()
        for key, count in list(drops.items()):
            common: dict[str, Any] = dict(zip(_DROP_FIELDS, key, strict=True))
            records.append(Task(**common, id=os.urandom(8).hex(), started_at=now, dropped=count))
        if not records:
            return
        self._stored = self._write(records, durable)
        if self._stored:
            self.store.tend()
            return
        for record in records:
            lost = record.dropped if isinstance(record, Task) and record.dropped else 1
            self._drop({name: getattr(record, name) for name in _DROP_FIELDS}, lost)

    def _write(self, records: list[Record], durable: bool) -> bool:
        try:
            self.store.append(records, durable=durable)
        except (OSError, StoreError) as error:
            warn_once(
                f"store {self.store.location}",
                f"cannot write to {self.store.location} ({error}). Records are dropped until it is mended.",
            )
            return False
        return True

    def _drop(self, common: dict[str, Any], count: int = 1) -> None:
        drops = self._drops
        key = tuple(common[name] for name in _DROP_FIELDS)
        if key not in drops and len(drops) >= _TASKS_WITH_DROPS:
            key = next(reversed(drops))
        drops[key] += count
