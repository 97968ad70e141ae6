"""Puts the server together, and runs it until it is told to stop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from toolscope.server.metrics import shared_counts
from toolscope.server.shared_memory import allocate
from toolscope.server.status import Status
from toolscope.server.supervisor import Supervisor
from toolscope.server.watcher import watch
from toolscope.server.worker import Service, Shared, Worker, work
from toolscope.store import open_store

# A backlog can take the watcher far longer, and senders need not wait for that.
_START_SECONDS = 10


def run(service: Service, alert_urls: Sequence[str], ready: Callable[[], None]) -> None:
    # A store that cannot be written to is refused now.
    with open_store(service.settings).shared_state("alerts"):
        pass
    status, shared = Status(), Shared(shared_counts(service.workers), allocate(service.workers))

    def note(latest: Status) -> bool:
        nonlocal status
        status = latest
        return True

    arguments = (service.settings, list(alert_urls))
    watcher = Supervisor("watcher", watch, arguments, note, lambda: note(replace(status, working=False)))
    others: list[Supervisor] = []
    try:
        for number in range(1, service.workers):
            others.append(Supervisor("worker", work, (service, shared, number), lambda _: status))
        first = Worker(service, shared, 0, lambda: status)
        for process in (watcher, *others):
            process.reported.wait(_START_SECONDS)
        first.run(ready)
    finally:
        for process in others:
            process.ask_to_stop()
        # The watcher stops last, so that it folds all that the workers took in.
        for process in (*others, watcher):
            process.stop()
