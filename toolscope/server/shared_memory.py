"""What the workers have measured, in memory that they all share.

A task's spans reach any worker. On its own, each would measure every result again when a request repeats it.

Each worker writes values round and round its own part of a buffer, and notes where in a table of slots. There
is no lock between processes, so one may die at any moment. A value that is half written, or was written over,
fails its checksum and counts as forgotten.
"""

from __future__ import annotations

import multiprocessing
import threading
from typing import Any, NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_digest

from toolscope.measure.names import MARK, PLACEHOLDER, candidate

V = TypeVar("V")

# Enough for the last few dozen steps of a thousand running tasks.
_BYTES = 32 * 2**20
_SLOTS = 2**19
_CHECKSUM_BYTES = 8
_MARK = MARK.encode()


class Buffers(NamedTuple):
    """The server allocates these, and hands them to each worker as it starts."""

    values: Any
    slots: Any
    workers: int


def allocate(workers: int, size: int = _BYTES, slots: int = _SLOTS) -> Buffers:
    return Buffers(multiprocessing.RawArray("B", size), multiprocessing.RawArray("Q", slots), workers)


class SharedMemory:
    """One worker's view of the buffers. It is a `Memory`."""

    def __init__(self, buffers: Buffers, worker: int) -> None:
        self._values, self._slots = memoryview(buffers.values).cast("B"), buffers.slots
        self._room = len(self._values) // buffers.workers
        self._first = self._next = worker * self._room
        self._encode, self._lock = msgspec.msgpack.Encoder().encode, threading.Lock()

    def get(self, key: int, kind: type[V]) -> V | None:
        if not (slot := self._slots[key % len(self._slots)]):
            return None
        start, end = divmod(slot, 2**32)
        entry = bytes(self._values[start:end])
        data = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] != xxh3_64_digest(data, key):
            return None
        if _MARK in data and not all(map(candidate, PLACEHOLDER.findall(data.decode("utf-8", "replace")))):
            return None  # only a worker that has met a name can spell it, so this one measures the text too
        try:
            return msgspec.msgpack.decode(data, type=kind)
        except msgspec.ValidationError:  # such as a count beyond what a record may hold
            return None

    def put(self, key: int, value: object) -> None:
        try:
            data = self._encode(value)
        except (UnicodeEncodeError, OverflowError):  # such as a name with half of a surrogate pair
            return
        entry = xxh3_64_digest(data, key) + data
        if len(entry) > self._room:
            return
        with self._lock:
            start = self._next if self._next + len(entry) <= self._first + self._room else self._first
            self._next = end = start + len(entry)
        self._values[start:end] = entry
        self._slots[key % len(self._slots)] = start * 2**32 + end

    def discard(self, key: int) -> None:
        """Values are written over in turn, so there is no room to gain."""
