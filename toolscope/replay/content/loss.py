"""What a policy would have hidden of the values that the model went on to quote."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypedDict

from toolscope.analysis.tables.stacks import stack_of
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.results import NEVER, Stay
from toolscope.measure.fields import field_names, fields_named
from toolscope.measure.json_text import parse_json
from toolscope.replay.content.logs import Texts
from toolscope.replay.content.quotes import Quote, quotes_in, still_gives
from toolscope.replay.content.rewriting import Rewriting, without_dropped
from toolscope.replay.engine import replay
from toolscope.replay.harnesses import harness_of
from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.shrink import shrink
from toolscope.replay.timeline import Timeline, lay_out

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


class QuotingTask(NamedTuple):
    analysis: Analysis
    timelines: list[Timeline]
    quotes: list[Quote]

    @classmethod
    def of(cls, analysis: Analysis, texts: Texts) -> QuotingTask:
        quotes = [quote for context in analysis.contexts for quote in quotes_in(context, texts)]
        return cls(analysis, lay_out(analysis, texts.settings.prices), quotes)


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
    policy, gone_at = rewriting.policy, _removals(task, rewriting.policy)
    harness = harness_of(stack_of(task.analysis.records))

    @functools.cache
    def shown(stay: Stay, original: str) -> str:
        text = rewriting.texts.get(stay.result, original)
        text = without_dropped(text, stay.result.call.tool, rewriting.written.what_ifs)
        model = stay.context.model_calls[stay.start].model
        cut = shrink(stay.result, stay.tokens, policy, harness, model)
        if cut.first_page >= 1:
            return text
        kept = round(len(text) * cut.first_page)
        head = round(kept * cut.head)
        return f"{text[:head]}\n{text[len(text) - (kept - head) :]}"

    for quote in task.quotes:
        held = (shown(stay, text) for stay, text in quote.holders if gone_at.get(stay, NEVER) > quote.turn)
        if not quote.repeated and not any(still_gives(text, quote.value) for text in held):
            yield quote


def _hidden_by_dropping(change: WhatIf, task: QuotingTask) -> Iterator[Quote]:
    shown = functools.cache(lambda text, tool: without_dropped(text, tool, [change]))
    for quote in task.quotes:
        held = (shown(text, stay.result.call.tool) for stay, text in quote.holders)
        if not quote.repeated and not any(still_gives(text, quote.value) for text in held):
            yield quote


def _removals(task: QuotingTask, policy: Policy) -> dict[Stay, int]:
    """The turn at which the policy masks or summarises each result."""
    turns: dict[Stay, int] = {}
    for timeline in task.timelines if policy.mask is not None or policy.compact is not None else ():
        removed = 0
        for billed in replay(timeline, policy):
            if not billed.added:
                turns.update(dict.fromkeys(timeline.stays[removed : billed.removed], billed.step.turn))
                removed = billed.removed
    return turns


def _fields_of(tool: str, tasks: Sequence[QuotingTask], texts: Texts) -> set[str]:
    results = (result for task in tasks for context in task.analysis.contexts for result in context.results)
    own = {texts.text_of(result.size) or "" for result in results if result.call.tool == tool}
    return {name for text in own for name in field_names(parse_json(text))}
