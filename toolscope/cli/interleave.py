"""Draws on several streams at once. tiktoken lets go of the GIL, so one file is parsed as another is counted."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

_PIECE = 500


def interleave(streams: Iterable[Iterator[T]], threads: int) -> Iterator[T]:
    """The items of all the streams, each stream's in its own order. What a stream raises is raised here."""
    waiting = iter(list(streams))
    pieces: queue.Queue[list[T] | BaseException | None] = queue.Queue(2 * threads)

    def draw() -> None:
        try:
            for stream in waiting:
                while piece := list(islice(stream, _PIECE)):
                    pieces.put(piece)
            pieces.put(None)
        except BaseException as error:
            pieces.put(error)

    for _ in range(threads):
        # As daemons, they cannot hold up Ctrl-C or an error's exit.
        threading.Thread(target=draw, name="toolscope-read", daemon=True).start()
    for _ in range(threads):
        while (taken := pieces.get()) is not None:
            if isinstance(taken, BaseException):
                raise taken
            yield from taken
