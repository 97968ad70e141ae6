"""The server's hold on the watcher's process, which it starts again if it dies."""

from __future__ import annotations

import contextlib
import multiprocessing
import threading
from collections.abc import Sequence
from dataclasses import replace

from toolscope.errors import logger
from toolscope.server.status import Status
from toolscope.server.watcher import watch
from toolscope.settings import Settings

_RESTART_SECONDS = 1
_STOP_SECONDS = 15


class Supervisor:
    def __init__(self, settings: Settings, urls: Sequence[str]) -> None:
        self.status = Status()
        self.reported = threading.Event()
        self._arguments = (settings, list(urls))
        self._stopping = threading.Event()
        self._start()
        self._thread = threading.Thread(target=self._listen, name="toolscope-supervisor", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Let it fold and alert on what has arrived. What it has no time for waits in the store."""
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        spawning = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawning.Pipe()
        self._process = spawning.Process(
            target=watch, args=(*self._arguments, theirs), name="toolscope-watcher"
        )
        self._process.start()
        theirs.close()

    def _listen(self) -> None:
        while True:
            with self._pipe, contextlib.suppress(EOFError, OSError):
                while True:
                    self.status = self._pipe.recv()
                    self.reported.set()
                    self._pipe.send(not self._stopping.is_set())
            self._process.join()
            self.status = replace(self.status, working=False)
            self.reported.set()
            if self._stopping.wait(_RESTART_SECONDS):
                return
            logger.warning(
                "toolscope: the watcher ended with status %s; starting another.", self._process.exitcode
            )
            self._start()
