"""One process that takes requests. The server's own process is the first, and `--workers` adds more."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import socket
import threading
import time
from collections.abc import Callable, MutableSequence
from multiprocessing.connection import Connection
from typing import NamedTuple

from toolscope.measure import Measurer
from toolscope.server.admission import Intake
from toolscope.server.http import http_server
from toolscope.server.ingest import Ingest
from toolscope.server.metrics import Metrics
from toolscope.server.shared_memory import Buffers, SharedMemory
from toolscope.server.status import Status
from toolscope.settings import Settings
from toolscope.store import open_store

_DRAIN_SECONDS = 10
_STATUS_SECONDS = 0.25


class Service(NamedTuple):
    """What every worker serves, and how."""

    listener: socket.socket
    grpc_address: str | None
    token: str
    workers: int
    settings: Settings
    load_measurer: Callable[..., Measurer]


class Shared(NamedTuple):
    """The memory that the workers share."""

    counts: MutableSequence[int]
    buffers: Buffers


class Worker:
    def __init__(self, service: Service, shared: Shared, number: int, status: Callable[[], Status]) -> None:
        self._service = service
        memory = SharedMemory(shared.buffers, number)
        measurer = service.load_measurer(service.settings, memory=memory, sampled=True)
        measurer.text("ready")  # loads the detectors now, and not while the first sender waits
        ingest = Ingest(open_store(service.settings), measurer, memory)
        self._intake, self._metrics = Intake(ingest, service.token), Metrics(status, shared.counts, number)
        self._http = http_server(self._intake, self._metrics, _DRAIN_SECONDS)

    def run(self, ready: Callable[[], None]) -> None:
        """Serve until `stop`, SIGINT or SIGTERM, and then finish the requests that are under way."""
        for stop in (signal.SIGINT, signal.SIGTERM):
            # Once it has drained, uvicorn raises the signal again, which would end us before the watcher.
            signal.signal(stop, lambda *_: self.stop())
        asyncio.run(self._serve(ready))

    def stop(self) -> None:
        self._http.should_exit = True

    async def _serve(self, ready: Callable[[], None]) -> None:
        async with contextlib.AsyncExitStack() as running:
            if address := self._service.grpc_address:
                from toolscope.server.grpc import start_grpc

                grpc = await start_grpc(
                    address, self._intake, self._metrics, shared=self._service.workers > 1
                )
                running.push_async_callback(grpc.stop, _DRAIN_SECONDS)
            ready()
            await self._http.serve([self._service.listener])


def work(service: Service, shared: Shared, number: int, server: Connection) -> None:
    """A further worker. It runs until the server, which answers each message with its status, stops or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    status = Status()
    worker = Worker(service, shared, number, lambda: status)

    def follow() -> None:
        nonlocal status
        with contextlib.suppress(EOFError, OSError):
            server.send(None)
            while answer := server.recv():
                status = answer
                time.sleep(_STATUS_SECONDS)
                server.send(None)
        worker.stop()

    worker.run(threading.Thread(target=follow, daemon=True).start)
