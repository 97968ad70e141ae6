"""Tells that a file has not changed, without opening it."""

from __future__ import annotations

import os
import stat
import time
from pathlib import Path

# A file's size, and then its inode and times. It is empty for one that is absent.
Signature = tuple[int, ...]

# A file system's clock ticks, so a file that has only just been written can change again and look the same.
_TICK_NS = 20 * 10**6
_COARSE_TICK_NS = 2 * 10**9


def signature(path: Path | bytes) -> Signature:
    """A pipe, or a file that may yet change unseen, gets one that equals no other."""
    try:
        found = os.stat(path)
    except OSError:
        return ()
    tick = _TICK_NS if found.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    lasting = stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)
    now = time.time_ns()
    if not lasting or abs(now - found.st_ctime_ns) < tick:
        return (found.st_size, now)
    return (found.st_size, found.st_ino % 2**63, found.st_mtime_ns % 2**63, found.st_ctime_ns)
