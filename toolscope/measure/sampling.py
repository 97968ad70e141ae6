"""Counting part of a result in place of the whole, so that weighing it costs a fraction of counting it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

Count = Callable[[str], int]

_SAMPLE_CHARS = 6000
_LEAST_CHARS = 1000


def sample_of(rows: list[Any]) -> tuple[Sequence[int], float]:
    """The indices of about a tenth of the rows, and how many times longer all the rows are than those."""
    if len(rows) <= 2:
        return range(len(rows)), 1
    chars = len(msgspec.json.encode(rows))
    wanted = max(2, min(len(rows) // 10, _SAMPLE_CHARS * len(rows) // chars))
    indices = [index * len(rows) // wanted for index in range(wanted)]
    return indices, (chars - 1) / (len(msgspec.json.encode([rows[index] for index in indices])) - 1)


def count_sampled(text: str, count: Count) -> int:
    limit = min(max(_LEAST_CHARS, len(text) // 8), _SAMPLE_CHARS)
    if len(text) <= 2 * limit:
        return count(text)
    pieces = [text[start : start + limit // 4] for start in range(0, len(text), len(text) // 4 + 1)]
    return sum(map(count, pieces)) * len(text) // sum(map(len, pieces))
