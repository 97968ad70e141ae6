"""A forked child has none of its parent's other threads, and so must not wait for what they held."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable


def after_fork(repair: Callable[[], object]) -> None:
    """Have each forked child call this first. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


class ForkSafeLock:
    """A re-entrant lock that is free in a forked child. It is never collected, so make it once for a module."""

    def __init__(self) -> None:
        self._renew()
        after_fork(self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
