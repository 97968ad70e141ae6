"""Weaker signs that an agent is stuck, or is working too hard for its answer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from itertools import groupby
from typing import Literal

from toolscope.analysis.detect.loops import Cuts, failed, signature
from toolscope.analysis.tokens.results import Result

Symptom = Literal["noisy_repeat", "repeated_error", "step_limit"]

_MIN_RUN = 4
# Longer results that keep changing are a stream being read.
_NOISY_CHARS = 4000


def find_symptoms(steps: list[Result]) -> Iterator[tuple[Symptom, list[Result]]]:
    for run in _runs(steps, _same_call):
        sizes = [result.size.chars for result in run if result.size and result.size.chars is not None]
        alike = not sizes or (max(sizes) <= _NOISY_CHARS and max(sizes) - min(sizes) <= 10 + max(sizes) / 10)
        if alike and len({signature(result) or id(result) for result in run}) > len(run) / 2:
            yield "noisy_repeat", run
    for run in _runs(steps, _same_error):
        if len({result.call.arguments for result in run}) > len(run) / 2:
            yield "repeated_error", run


def page_walks(steps: list[Result], cuts: Cuts) -> Iterator[list[Result]]:
    """Runs in which one tool was asked for page after page of rows."""

    def paging(result: Result) -> Hashable:
        arguments, size = result.call.arguments, result.size
        paged = cuts.get(result, ("none", ""))[0] == "paged" or (arguments and arguments.pages)
        # A document that is read in parts has nothing to count.
        has_rows = size and size.shape and size.shape.rows
        lists = has_rows or (size and size.original_unit in ("pages", "rows", "items", "results"))
        return result.call.tool if paged and lists else None

    for run in _runs(steps, paging):
        continued = sum(bool(result.call.arguments and result.call.arguments.pages) for result in run)
        if continued >= len(run) - 2 and len({result.call.arguments for result in run}) == len(run):
            yield run


def _runs(steps: list[Result], key: Callable[[Result], Hashable]) -> Iterator[list[Result]]:
    for shared, members in groupby(steps, key):
        if shared is not None and len(run := list(members)) >= _MIN_RUN:
            yield run


def _same_call(result: Result) -> Hashable:
    arguments = result.call.arguments
    if arguments is None or arguments.waits or (result.size and result.size.pending):
        return None
    return result.call.tool, arguments.digest


def _same_error(result: Result) -> Hashable:
    if not failed(result):
        return None
    return result.call.tool, (result.size.outline or result.size.digest) if result.size else result.call.error
