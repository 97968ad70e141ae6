"""Keeps the chain from a call up to its agent whole, without recording all of an application's spans."""

from __future__ import annotations

_REMEMBERED = 50_000


class AwaitedParents:
    """The parents of recorded spans. Two generations bound it, and let threads share it without a lock."""

    def __init__(self) -> None:
        self._new: set[object] = set()
        self._old: set[object] = set()

    def add(self, span_id: object) -> None:
        if len(self._new) >= _REMEMBERED:
            self._old, self._new = self._new, set()
        self._new.add(span_id)

    def __contains__(self, span_id: object) -> bool:
        return span_id in self._new or span_id in self._old
