"""Each context of one task, in figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from toolscope.analysis.cost.charges import NANO
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.carried import whole
from toolscope.report.picture import charges_of
from toolscope.settings import Price


class ContextSummary(NamedTuple):
    context: str
    # A running sub-agent is named only when its span ends, so it is known by its calls rather than its name.
    call_ids: list[str]
    model_calls: int
    tool_calls: int
    tools: int
    input_tokens: int | None
    carried_tokens: int | None
    input_usd: float | None
    loops: int
    stalls: int


def summarise_contexts(analysis: Analysis, prices: Mapping[str, Price]) -> Iterator[ContextSummary]:
    for context in analysis.contexts:
        ledger, charges = analysis.ledgers[context], charges_of(analysis, context, prices)
        known = [call.input_tokens for call in context.model_calls if call.input_tokens is not None]
        costs = [charges.of_call(turn).cost or 0 for turn, rates in enumerate(charges.rates) if rates]
        carried = sum(whole(ledger.carried(stay).tokens) for stay in context.stays)
        yield ContextSummary(
            context.name,
            [call.id for call in context.model_calls] or [result.call.id for result in context.results],
            len(context.model_calls),
            len(context.results),
            len({result.call.tool for result in context.results}),
            sum(known) if known else None,
            carried if context.model_calls else None,
            sum(costs) / NANO if costs else None,
            len(analysis.loops[context]),
            len(analysis.stalls[context]),
        )
