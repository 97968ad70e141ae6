"""Keeps what replays came to beside the store, so that a report on unchanged runs reads no task again.

It holds only numbers, under hashes of everything that they depend on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from toolscope.errors import StoreError
from toolscope.measure import identity_hash
from toolscope.store import Store

T = TypeVar("T")

_NAME = "replays"
_MOST_ENTRIES = 300


class Memo:
    def __init__(self, store: Store | None = None) -> None:
        """Without a store, nothing outlasts this object."""
        self._store = store
        self._entries: dict[int, Any] | None = None
        self._changed = False

    def get(self, depends_on: object, kind: type[T], work_out: Callable[[], T]) -> T:
        if self._entries is None:
            self._entries = self._load()
        key = identity_hash(repr((_code_version(), depends_on)))
        if key in self._entries:
            with suppress(msgspec.ValidationError):
                return msgspec.convert(self._entries[key], kind)
        value = work_out()
        self._entries[key], self._changed = msgspec.to_builtins(value), True
        return value

    def save(self) -> None:
        """A store that is read-only or busy goes without."""
        if self._store is not None and self._entries and self._changed:
            with suppress(StoreError, OSError), self._store.shared_state(_NAME) as state:
                state.data = msgspec.json.encode(dict(list(self._entries.items())[-_MOST_ENTRIES:]))

    def _load(self) -> dict[int, Any]:
        if self._store is not None:
            with suppress(StoreError, OSError, msgspec.DecodeError):
                return msgspec.json.decode(self._store.shared_value(_NAME), type=dict[int, Any])
        return {}


@contextmanager
def remembering(store: Store | None) -> Iterator[Memo]:
    yield (memo := Memo(store))
    memo.save()


@functools.cache
def _code_version() -> int:
    package = Path(__file__).parents[1]
    files = sorted(file for name in ("replay", "analysis") for file in (package / name).rglob("*.py"))
    return identity_hash(b"".join(file.read_bytes() for file in files))
