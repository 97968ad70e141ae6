"""The ways in which a process ends, and how to get a last flush in before each."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from toolscope import at_import

# `os._exit` is expected to be immediate, so it is held up for less than a second.
HARD_EXIT_SECONDS = 0.9
_FORKED_WITHOUT_EXEC = 0x40  # among the flags in /proc/PID/stat

_prepared_in = 0


def run_first_at_exit(close: Callable[[], None]) -> None:
    """Exit handlers run last to first, and ours must come before the providers shut their exporters down."""
    atexit.unregister(close)
    atexit.register(close)


def prepare_child(close: Callable[..., None]) -> None:
    """Children leave through `os._exit`, past `atexit`. Call this once a process has something to record."""
    global _prepared_in
    if _prepared_in == os.getpid():
        return
    _prepared_in = os.getpid()
    multiprocessing = sys.modules.get("multiprocessing")
    parent = multiprocessing and multiprocessing.parent_process()
    if parent and parent.pid == os.getppid():
        from multiprocessing.util import Finalize

        Finalize(None, close, exitpriority=0)
    elif parent or _was_forked():
        _close_before_hard_exit(close)


def is_killed_without_notice() -> bool:
    """Whether this is a worker of a `multiprocessing.Pool`, which ends its workers with a signal."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(
        multiprocessing and multiprocessing.parent_process() and multiprocessing.current_process().daemon
    )


def in_exit_handler() -> bool:
    main = threading.main_thread()
    return not main.is_alive() and threading.current_thread() is main


def _was_forked() -> bool:
    if os.getpid() != at_import.PID:
        return True
    try:  # Linux knows even if toolscope was imported after the fork
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except (OSError, ValueError, IndexError):
        return False
    return bool(flags & _FORKED_WITHOUT_EXEC)


def _close_before_hard_exit(close: Callable[[float], None]) -> None:
    """Celery's workers and the children of a bare `os.fork` offer no hook, so `os._exit` is wrapped."""
    leave = os._exit
    if getattr(leave, "__module__", None) == __name__:
        return

    def close_and_leave(status: int) -> NoReturn:
        try:
            close(HARD_EXIT_SECONDS)
        finally:
            leave(status)

    os._exit = close_and_leave
