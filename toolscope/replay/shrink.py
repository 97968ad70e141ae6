"""What a policy's formats, caps and limits leave of one result."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

from toolscope.analysis.detect.judges import shortest_form
from toolscope.analysis.tokens.results import Result
from toolscope.measure.fields import fields_named
from toolscope.records import Size
from toolscope.replay.harnesses import Harness, HarnessLimit
from toolscope.replay.policy import Policy, SetLimit, WhatIf
from toolscope.replay.timeline import Timeline

# The model's call for a further page, with the provider's markup around it and its result.
ASKING_TOKENS = 40
_PAGE_NOTICE_TOKENS = 85  # what `guard.page` adds: the total, a cursor and the next call
_CHARS_PER_TOKEN = 4  # for a result whose length is not known
_UNKNOWN = Size()


class Shrunk(NamedTuple):
    """The first two are averages over the times when the model fetches the rest, and when it does not."""

    share: float  # of the result's tokens; over 1 where the pages cost more than the whole did
    further_calls: float = 0
    first_page: float = 1  # the share of the text that the model gets without asking again
    head: float = 1  # the share of that page that is from the text's start; the rest is from its end


WHOLE = Shrunk(1.0)


def shrinks_results(policy: Policy) -> bool:
    return policy.cap is not None or bool(policy.what_ifs or policy.limits or policy.rewritten)


def shrunk_results(timeline: Timeline, policy: Policy) -> Iterable[Shrunk]:
    """For each of the timeline's results, in order. Many policies have the same rules for results."""
    if not shrinks_results(policy):
        return repeat(WHOLE, len(timeline.stays))
    if policy.rewritten:  # a user's own cut may be at work while the replay goes on
        return _shrink_each(timeline, policy)
    if (rules := (policy.cap, policy.what_ifs, policy.limits)) not in timeline.shrunk:
        timeline.shrunk[rules] = list(_shrink_each(timeline, policy))
    return timeline.shrunk[rules]


def _shrink_each(timeline: Timeline, policy: Policy) -> Iterator[Shrunk]:
    sent = 0
    for step in timeline.steps:
        for stay in timeline.stays[sent : step.results]:
            yield shrink(stay.result, stay.tokens, policy, timeline.setup.harness, step.call.model)
        sent = step.results


def shrink(result: Result, tokens: int | None, policy: Policy, harness: Harness, model: str = "") -> Shrunk:
    """`tokens` is the size at which the result was sent, by our count."""
    if not tokens:
        return WHOLE
    share, cuts = policy.rewritten.shares.get(result.call, 1.0) if policy.rewritten else 1.0, []
    if policy.cap is not None and policy.cap < tokens * share:
        cuts.append(_Cut(policy.cap / tokens))
    size, tool = result.size or _UNKNOWN, result.call.tool
    changes = [change for change in policy.what_ifs if change.tool == tool or not change.tool]
    shortest = 1.0
    for change in changes:
        if change.cap is not None:
            cuts.append(_Cut(change.cap / tokens, change.fetch))
        elif change.lossless:
            shortest = min(shortest, _left_by(change, size))
        elif change.rows is None:
            share *= _left_by(change, size)
    share *= shortest
    for change in changes:
        if change.rows is not None and change.tool == tool and size.shape and size.shape.rows:
            cuts.append(
                _Cut(share * change.rows / size.shape.rows, change.fetch, _PAGE_NOTICE_TOKENS, head=1)
            )
    for given in policy.limits:
        limit = limit_on(harness, tool, given.setting, model)
        if limit and (cut := _cut_by(limit, given, result, tokens, share)):
            cuts.append(cut)
    if cuts and (tightest := min(cuts)).shown < share:
        return _after(tightest, share, tokens)
    return WHOLE if share == 1 else Shrunk(share)


def limit_on(harness: Harness, tool: str, setting: str = "", model: str = "") -> HarnessLimit | None:
    """The harness's limit on this tool's results."""
    for limit in harness.limits:
        if setting in ("", limit.key[-1]) and _matches(limit.tools, tool) and _matches(limit.models, model):
            return limit
    return None


@functools.lru_cache(maxsize=4096)
def _matches(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name) is not None


class _Cut(NamedTuple):
    shown: float  # the share of the result that one page has
    fetch: int = 0
    notice_tokens: int = 0
    refused: bool = False  # the first answer is an error, so even the first page takes a further call
    head: float = 0.5  # as in `Shrunk`


def _left_by(change: WhatIf, size: Size) -> float:
    if not size.tokens:
        return 1.0
    left: int | None = None
    if change.kind == "minify":
        left = shortest_form(size)
    elif change.kind == "no_base64":
        left = size.tokens - size.base64_tokens
    elif change.kind == "tsv" and size.shape:
        left = size.shape.tsv_tokens
    elif change.drop and size.shape:
        dropped = fields_named({field.name for field in size.shape.fields}, change.drop)
        left = size.tokens - sum(field.tokens for field in size.shape.fields if field.name in dropped)
    return 1.0 if left is None else min(1.0, max(0, left) / size.tokens)


def _cut_by(limit: HarnessLimit, given: SetLimit, result: Result, tokens: int, share: float) -> _Cut | None:
    if limit.chars_per_unit is None:
        units = tokens * result.scale
    else:
        size = result.size or _UNKNOWN
        per_token = size.chars / size.tokens if size.chars and size.tokens else _CHARS_PER_TOKEN
        units = tokens * per_token / limit.chars_per_unit
    if units * share <= given.value * limit.cuts_over:
        return None
    arguments = result.call.arguments
    refused = bool(limit.refuses and arguments and _matches(limit.refuses, arguments.operation))
    return _Cut(given.value * limit.leaves / units, given.fetch, limit.notice_tokens, refused, limit.head)


def _after(cut: _Cut, share: float, tokens: int) -> Shrunk:
    fetched = cut.fetch / 100
    further_pages = math.ceil(share / cut.shown) - 1 if cut.shown else 1
    calls = cut.refused + fetched * further_pages
    added = cut.notice_tokens + calls * ASKING_TOKENS
    return Shrunk(
        cut.shown + fetched * (share - cut.shown) + added / tokens, calls, cut.shown / share, cut.head
    )
