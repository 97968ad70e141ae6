"""Starts work on a store in a process of its own, where it costs the caller neither memory nor the GIL."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

import msgspec

from toolscope.store.interface import Snapshot, Store

# "fold" takes in the spool. "long" analyses long tasks until none is due, and "stale" rebuilds before that.
Job = Literal["fold", "long", "stale"]
SETTINGS_VARIABLE = "TOOLSCOPE_BACKGROUND_SETTINGS"  # not an argument, since a URL may hold a password

_RETRY_SECONDS = 30


class BacklogRunner:
    """For whoever watches a store: keeps a process at work on what would hold up its alerts."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._process: subprocess.Popen[bytes] | None = None
        self._retry_at = 0.0
        # It rebuilds only once, or it and a reader of another version would undo each other's work for ever.
        self._rebuilt = False

    def look(self, snapshot: Snapshot) -> bool:
        """Whether to look again even if the store does not change, since work falls due as time passes."""
        from toolscope.store.fold import backlog, due

        if self._process is not None and (status := self._process.poll()) is not None:
            self.stop()
            self._rebuilt = self._rebuilt or not status
            self._retry_at = time.monotonic() + (_RETRY_SECONDS if status else 0)
        if self._process is not None or time.monotonic() < self._retry_at:
            return True
        self._rebuilt = self._rebuilt or not backlog.has_stale_tasks(snapshot)
        waiting = due.waiting_groups(snapshot)
        if not self._rebuilt or any(group.is_long and group.is_due() for group in waiting):
            self._process = start(self._store, "long" if self._rebuilt else "stale")
        return bool(waiting) or self._process is not None

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


def start(store: Store, job: Job) -> subprocess.Popen[bytes] | None:
    # Under uWSGI or in a frozen program, `sys.executable` would start the host again.
    if getattr(sys, "frozen", False) or not Path(sys.executable).name.lower().startswith("python"):
        return None
    settings = store.settings
    folder = None if settings.store_is_url else store.location
    return subprocess.Popen(
        [sys.executable, "-m", "toolscope.store", job],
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
