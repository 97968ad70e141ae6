"""Weighs only a sample of the results that have one layout. The others take the latest weights, scaled.

A layout is a result's keys, with about its number of rows and of tokens. Fields are reported in sums over many
results, which a random sample does not bias. A result's own tokens, rows, and empty or constant fields stay exact.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from toolscope.measure.memory import LocalMemory
from toolscope.measure.names import MARK, field_name
from toolscope.measure.sampling import Count
from toolscope.measure.shape import Rows, Weights, weigh

_ALWAYS_WEIGHED = 16
_THEN_ONE_IN = 16
# Results of one layout differ by less than this factor in rows and in tokens.
_CLASS_WIDTH = math.log(1.25)
_REMEMBERED = 2048
_MOST_KEYS = 200


class _Known(NamedTuple):
    weights: Weights
    times_weighed: int


class Layouts:
    """May be shared between threads."""

    def __init__(self) -> None:
        self._known = LocalMemory(_REMEMBERED)

    def weigh(self, document: Any, rows: Rows, tokens: int, count: Count, text_digest: int) -> Weights:
        """The digest decides whether a result is in the sample, so that no rhythm of calls can."""
        keys = (*(document if type(document) is dict else ()), None, *(rows[0] if rows else ()))
        if not 1 < len(keys) <= _MOST_KEYS:
            return weigh(document, rows, tokens, count)
        layout = hash((keys, _size_class(len(rows)), _size_class(tokens)))
        known = self._known.get(layout, _Known)
        if known and known.times_weighed >= _ALWAYS_WEIGHED and text_digest % _THEN_ONE_IN:
            return known.weights
        weights = weigh(document, rows, tokens, count)
        # A word is taken for a name once several tasks have shown it, so none is lent to a result that may lack it.
        if any(MARK in field_name(path[-1]) and path[-1] not in keys for path in weights.fields):
            self._known.discard(layout)
        else:
            self._known.put(layout, _Known(weights, known.times_weighed + 1 if known else 1))
        return weights


def _size_class(number: int) -> int:
    return int(math.log(number + 1) / _CLASS_WIDTH)
