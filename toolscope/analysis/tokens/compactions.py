"""What a context's compactions replaced, and what they kept."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from toolscope.analysis.tokens.results import Context
from toolscope.records import ModelCall


def all_summarised(call: ModelCall) -> bool:
    return call.compaction == "all" or any(billed.kind == "compaction" for billed in call.passes)


def summarised_turns(context: Context) -> set[int]:
    """The model calls before which a summary replaced the history, as against some results being cleared."""
    outlasting, found = _outlasting(context), set()
    for turn, call in enumerate(context.model_calls):
        shows_no_rest = call.held is None and not call.cleared_results and not outlasting[turn]
        if all_summarised(call) or (
            turn in context.compactions and (call.compaction != "none" or shows_no_rest)
        ):
            found.add(turn)
    return found


def _outlasting(context: Context) -> list[int]:
    """For each model call, how many of the previous call's results it still holds."""
    calls = len(context.model_calls)
    change = [0] * (calls + 2)
    for stay in context.stays if context.compactions else ():
        if stay.start < stay.end:
            change[stay.start + 1] += 1
            change[min(stay.end, calls + 1)] -= 1
    return list(accumulate(change))


def kept_turns(context: Context) -> dict[int, set[int]]:
    """For each compaction, the model calls that asked for the results which it kept."""
    compactions = sorted(context.compactions)
    kept: dict[int, set[int]] = defaultdict(set)
    for stay in context.stays:
        for turn in compactions[bisect_left(compactions, stay.start) : bisect_left(compactions, stay.end)]:
            kept[turn].add(stay.result.turn)
    return kept
