"""Keeps background threads out of the tokenizer while the interpreter exits.

Python ends a daemon thread when it next asks for the GIL. Inside gigatoken, or tiktoken before 0.14, that
aborts the whole process.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable

from toolscope.measure.forks import after_fork

_WAIT_SECONDS = 2
_inside: set[int] = set()
_exiting_thread: int | None = None


class Exiting(Exception):
    pass


def tokens_in(text: str, count: Callable[[bytes], int]) -> int:
    try:
        raw = text.encode()
    except UnicodeEncodeError:  # as tiktoken does with lone surrogates
        raw = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    thread = threading.get_ident()
    _inside.add(thread)
    try:
        if _exiting_thread not in (None, thread):
            raise Exiting
        return count(raw)
    finally:
        _inside.discard(thread)


# Handlers run last to first, so this follows the last flush, which is registered later.
@atexit.register
def _close() -> None:
    global _exiting_thread
    _exiting_thread, deadline = threading.get_ident(), time.monotonic() + _WAIT_SECONDS
    while _inside and time.monotonic() < deadline:
        time.sleep(0.002)


after_fork(_inside.clear)
