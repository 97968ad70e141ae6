"""One lock around what the background thread loads late: the vocabulary and the text detectors.

A child forked in the middle of that would inherit import locks that nobody is left to release, so a fork
waits for it.
"""

from __future__ import annotations

import os
import threading

_FORK_WAIT_SECONDS = 3
_lock = threading.RLock()


def loading() -> threading.RLock:
    return _lock


def _before_fork() -> None:
    if _lock.acquire(timeout=_FORK_WAIT_SECONDS):
        _lock.release()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
