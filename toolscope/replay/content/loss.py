"""What a policy would have hidden of the values that the model went on to quote."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

from toolscope.analysis.tokens.results import NEVER
from toolscope.measure.fields import field_names, fields_named
from toolscope.measure.json_text import parse_json
from toolscope.replay.content.logs import Texts
from toolscope.replay.content.quotes import Quote, QuotingTask
from toolscope.replay.content.rewriting import Rewriting, without_dropped
from toolscope.replay.policy import Policy, WhatIf

_EXAMPLES = 5


class LostValue(TypedDict):
    value: str
    tool: str
    task_id: str
    turn: int  # the model call that quoted it
    file: str  # where the result that had it is
    line: int


class Lost(TypedDict):
    values_lost: int
    values_lost_share: float | None  # None when the model quoted nothing
    tasks_affected: int
    examples: list[LostValue]


class FieldLost(Lost):
    tool: str
    field: str


def lost_to(rewriting: Rewriting, tasks: Sequence[QuotingTask]) -> Lost:
    return _sum(tasks, lambda task: _hidden(task, rewriting))


def lost_by_field(policy: Policy, tasks: Sequence[QuotingTask], texts: Texts) -> list[FieldLost]:
    """For each dropped field, and each field inside one, what dropping it alone would have hidden."""
    rows: list[FieldLost] = []
    for change in filter(lambda change: change.drop, policy.what_ifs):
        known = _fields_of(change.tool, tasks, texts)
        dropped = fields_named(known, change.drop)
        inner = {name for name in known if name.startswith(tuple(f"{outer}." for outer in dropped))}
        for name in sorted(
            dropped | inner | {name for name in change.drop if not fields_named(known, [name])}
        ):
            hidden = functools.partial(_hidden_by_dropping, WhatIf(change.tool, drop=(name,)))
            rows.append({"tool": change.tool, "field": name, **_sum(tasks, hidden)})
    return rows


def _sum(tasks: Sequence[QuotingTask], hidden_in: Callable[[QuotingTask], Iterator[Quote]]) -> Lost:
    affected = sorted(filter(None, (list(hidden_in(task)) for task in tasks)), key=len, reverse=True)
    lost, quoted = sum(map(len, affected)), sum(len(task.quotes) for task in tasks)
    # One from each of the tasks that lose most, before a second from any.
    examples = [quotes[rank] for rank in range(_EXAMPLES) for quotes in affected if rank < len(quotes)]
    return {
        "values_lost": lost,
        "values_lost_share": round(lost / quoted, 4) if quoted else None,
        "tasks_affected": len(affected),
        "examples": [_example(quote) for quote in examples[:_EXAMPLES]],
    }


def _example(quote: Quote) -> LostValue:
    call = quote.holders[0][0].result.call
    file, _, line = call.source.rpartition(":")
    return LostValue(
        value=quote.value,
        tool=call.tool,
        task_id=call.task_id,
        turn=quote.turn,
        file=file,
        line=int(line) if line.isdecimal() else 1,
    )


def _hidden(task: QuotingTask, rewriting: Rewriting) -> Iterator[Quote]:
    gone_at = {stay: turn for turn, stays in rewriting.removals(task.timelines) for stay in stays}
    shown = functools.cache(lambda stay, text: rewriting.shown(stay, text, task.harness))
    for quote in task.quotes:
        held = (shown(stay, text) for stay, text in quote.holders if gone_at.get(stay, NEVER) > quote.turn)
        if quote.is_hidden_by(held):
            yield quote


def _hidden_by_dropping(change: WhatIf, task: QuotingTask) -> Iterator[Quote]:
    shown = functools.cache(lambda text, tool: without_dropped(text, tool, [change]))
    for quote in task.quotes:
        if quote.is_hidden_by(shown(text, stay.result.call.tool) for stay, text in quote.holders):
            yield quote


def _fields_of(tool: str, tasks: Sequence[QuotingTask], texts: Texts) -> set[str]:
    results = (result for task in tasks for context in task.analysis.contexts for result in context.results)
    own = {texts.text_of(result.size) or "" for result in results if result.call.tool == tool}
    return {name for text in own for name in field_names(parse_json(text))}
