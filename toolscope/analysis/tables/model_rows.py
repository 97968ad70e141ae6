"""The rows of a context's model calls, and their part in the task's totals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from toolscope.analysis.cost.cache import NOT_CACHING, find_uncached, states_cache
from toolscope.analysis.cost.charges import Charges, billed_passes
from toolscope.analysis.tables.breakdown_rows import add_breakdown
from toolscope.analysis.tables.rows import ModelCallRow
from toolscope.analysis.tables.stacks import is_traced
from toolscope.analysis.tables.totals import Totals
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.results import Context


def model_call_rows(
    key: dict[str, Any], analysis: Analysis, context: Context, charges: Charges, totals: Totals
) -> Iterator[ModelCallRow]:
    _add_totals(context, charges, totals)
    wasted = {turn for loop in analysis.loops[context] for turn in loop.wasted_turns}
    split = analysis.ledgers[context].split
    add_breakdown(context, split, charges, totals)
    arguments = (stay.result.call.arguments for stay in context.stays)
    has_arguments = any(found and found.tokens is not None for found in arguments)
    for turn, (call, parts) in enumerate(zip(context.model_calls, charges.parts, strict=True)):
        opening, definitions, turns, results, unexplained = parts or (None,) * 5
        miss = charges.misses.get(turn)
        yield ModelCallRow(
            **key,
            context=context.name,
            turn=turn + 1,
            started_at=call.started_at // 1000,
            model=call.model,
            provider=call.provider,
            input_tokens=call.input_tokens,
            cache_read_tokens=call.cache_read_tokens,
            cache_write_tokens=call.cache_write_tokens,
            cache_write_1h_tokens=call.cache_write_1h_tokens,
            output_tokens=call.output_tokens,
            usage_gap=None if parts else call.usage_gap or "not_reported",
            opening_tokens=opening,
            definition_tokens=definitions,
            turn_tokens=turns,
            result_tokens=results,
            unexplained_tokens=unexplained,
            argument_tokens=round(split.argument_tokens[turn]) if parts and has_arguments else None,
            pass_tokens=sum(billed.input_tokens or 0 for billed in call.passes),
            cache_missed_tokens=miss.tokens if miss else 0 if states_cache(call) else None,
            cache_miss_cause=miss.cause if miss else None,
            compacted=turn in context.compactions,
            writes_summary=call.writes_summary,
            inferred=call.inferred,
            in_loop=turn in wasted,
            trace_id=call.trace_id if is_traced(call) else None,
            span_id=call.id if is_traced(call) else None,
        )


def _add_totals(context: Context, charges: Charges, totals: Totals) -> None:
    for call, rates in zip(context.model_calls, charges.rates, strict=True):
        totals.add_usage(call, rates)
        for extra in billed_passes(call):
            totals.add_usage(extra, charges.pricing(extra), calls=0)
        for name in call.unread_usage:
            totals.add_caveat("unread_usage", name)
        tier = call.speed or call.service_tier
        has_tier = tier and rates and rates.fresh
        if has_tier and rates == charges.pricing(replace(call, speed="", service_tier="")):
            totals.add_caveat("unlisted_tier", f"{call.model} ({tier})")
        if call.mended:
            totals.add_caveat(f"mended_{call.mended}", call.model)
        if call.inferred:
            totals.add_caveat("inferred_calls", call.model)
        if call.unbilled_requests:
            totals.add_caveat("unbilled_requests", call.model, call.unbilled_requests)
    calls = context.model_calls
    # Records that have hashes of text and no pieces are from a release that did not keep them.
    has_hashes = any(call.user_digest or call.last_text_digest for call in calls)
    if has_hashes and not any(call.pieces for call in calls):
        totals.add_caveat("coarse_parts", "", len(calls))
    for turn, miss in charges.misses.items():
        totals.add_cache_loss(miss.cause, miss.tokens, charges.of_miss(turn))
    # Where misses explain why nothing was read, the same loss is not counted again.
    if not charges.misses:
        for turn, readable in find_uncached(context).items():
            totals.add_cache_loss(NOT_CACHING, readable, charges.of_not_caching(turn, readable))
