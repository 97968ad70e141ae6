"""Splits work into portions that one transaction can take."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_portions(items: Iterable[T], size_of: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """A portion ends with the item that makes its size `enough`."""
    taken, size = [], 0
    for item in items:
        taken.append(item)
        if (size := size + size_of(item)) >= enough:
            yield taken
            taken, size = [], 0
    if taken:
        yield taken
