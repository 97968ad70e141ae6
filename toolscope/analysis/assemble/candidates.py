"""Finds what a report may be paired with, in a time that does not grow with the number of calls in flight."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")

# Those that are paired drop out, so this bounds only how many are compared for the best fit.
_COMPARED = 32


class Candidates(Generic[Item]):
    def __init__(self) -> None:
        self._added: dict[Hashable, list[Item]] = defaultdict(list)
        # For each key and asker: how many of the added it has seen, and which of them are still open to it.
        self._seen: dict[Hashable, int] = defaultdict(int)
        self._open: dict[Hashable, OrderedDict[int, Item]] = defaultdict(OrderedDict)

    def add(self, key: Hashable, item: Item) -> None:
        self._added[key].append(item)

    def latest(self, key: Hashable) -> list[Item]:
        """The newest first, whether or not they are paired."""
        return self._added[key][: -_COMPARED - 1 : -1] if key in self._added else []

    def open_to(self, asker: Hashable, key: Hashable, is_closed: Callable[[Item], bool]) -> list[Item]:
        """The newest first. An item that is closed to this asker is never offered to it again."""
        if key not in self._added:
            return []
        added, still_open = self._added[key], self._open[key, asker]
        still_open.update((number, added[number]) for number in range(self._seen[key, asker], len(added)))
        self._seen[key, asker] = len(added)
        found: dict[int, Item] = {}
        # In a crowd, the newest are the likeliest, and the oldest are about to be missed.
        for numbers, most in ((reversed, _COMPARED), (iter, 2 * _COMPARED)):
            closed = []
            for number in numbers(still_open):
                if is_closed(still_open[number]):
                    closed.append(number)
                elif len(found) < most:
                    found[number] = still_open[number]
                else:
                    break
            for number in closed:
                del still_open[number]
            if len(found) == len(still_open):
                break
        return list(found.values())
