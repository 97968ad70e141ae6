"""Remembers measurements by hash, since every request repeats the messages before it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

V = TypeVar("V")


class Memory(Protocol):
    """May be shared between threads, and may forget anything. Keys are 64-bit hashes."""

    def get(self, key: int, kind: type[V]) -> V | None: ...

    def put(self, key: int, value: object) -> None: ...

    def discard(self, key: int) -> None:
        """Say that this value will not be asked for again."""


class LocalMemory:
    """One process's own. `capacity` is a number of values, or the sum of what `weigh` says of each."""

    def __init__(self, capacity: int, weigh: Callable[[Any], int] | None = None) -> None:
        self._values: LRUCache[int, Any] = LRUCache(capacity, weigh)
        self._lock = threading.Lock()

    def get(self, key: int, kind: type[V]) -> V | None:
        with self._lock:
            value: V | None = self._values.get(key)
        return value

    def put(self, key: int, value: object) -> None:
        with self._lock:
            self._values[key] = value

    def discard(self, key: int) -> None:
        with self._lock:
            self._values.pop(key, None)
