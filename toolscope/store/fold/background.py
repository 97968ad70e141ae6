"""Starts work on a store in a process of its own, where it costs the caller neither memory nor the GIL."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

import msgspec

from toolscope.store.interface import Reader, Store

# "fold" takes in the spool. "backlog" follows the server until no long or stale task is left.
Job = Literal["fold", "backlog"]
SETTINGS_VARIABLE = "TOOLSCOPE_BACKGROUND_SETTINGS"  # not an argument, since a URL may hold a password


_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 30


class Follower:
    """For the server: keeps a process at work on the store's backlog, whenever some of it is due."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._process: subprocess.Popen[bytes] | None = None
        self._next_look, self._unfinished = 0.0, False

    def wants_a_look(self) -> bool:
        """A long task falls due as time passes, though nothing in the store changes."""
        return self._unfinished and self._is_free()

    def look(self, reader: Reader) -> None:
        from toolscope.store.fold import backlog

        if not self._is_free():
            self._unfinished = True
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        self._unfinished = backlog.is_behind(self._store, reader)
        if self._unfinished and backlog.is_behind(self._store, reader, due_only=True):
            self._process = start(self._store, "backlog", str(backlog.first_look(self._store, reader)))

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _is_free(self) -> bool:
        if self._process is not None and (status := self._process.poll()) is not None:
            self.stop()
            self._next_look = time.monotonic() + (_RETRY_SECONDS if status else 0)
        return self._process is None and time.monotonic() >= self._next_look


def start(store: Store, job: Job, *arguments: str) -> subprocess.Popen[bytes] | None:
    # Under uWSGI or in a frozen program, `sys.executable` would start the host again.
    if getattr(sys, "frozen", False) or not Path(sys.executable).name.lower().startswith("python"):
        return None
    settings = store.settings
    folder = None if settings.store_is_url else store.location
    return subprocess.Popen(
        [sys.executable, "-m", "toolscope.store", job, *arguments],
        stdin=subprocess.DEVNULL if job == "fold" else subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if job == "fold" else None,
        cwd=folder,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            SETTINGS_VARIABLE: msgspec.json.encode(
                msgspec.structs.replace(settings, store=folder or settings.store)
            ).decode(),
        },
    )
