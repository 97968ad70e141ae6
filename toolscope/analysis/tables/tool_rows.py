"""The rows of a context's tool calls, and their part in the task's totals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from toolscope.analysis.cost.charges import Charge, Charges
from toolscope.analysis.detect.cuts import block_readers, is_round, may_be_capped
from toolscope.analysis.detect.judges import Circumstances, judge
from toolscope.analysis.detect.loops import Signature, signature
from toolscope.analysis.detect.rereads import find_fetched, find_rereads
from toolscope.analysis.detect.symptoms import page_walks
from toolscope.analysis.tables.rows import ToolCallRow
from toolscope.analysis.tables.stacks import is_traced
from toolscope.analysis.tables.totals import Totals, add_charge
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.carried import whole
from toolscope.analysis.tokens.results import Context, Result
from toolscope.records import Size

_UNKNOWN = Size()


class ToolRows:
    def __init__(
        self, key: dict[str, Any], analysis: Analysis, charges: Mapping[Context, Charges], totals: Totals
    ) -> None:
        self._key, self._analysis, self._charges, self._totals = key, analysis, charges, totals
        self._sees_model_calls = any(
            not call.inferred for own in analysis.contexts for call in own.model_calls
        )

    def of(self, context: Context, walked: list[Result]) -> Iterator[ToolCallRow]:
        """`walked` are the context's steps."""
        looping = {result for loop in self._analysis.loops[context] for result in loop.results}
        paging = {result for run in page_walks(walked, self._analysis.cuts) for result in run[1:]}
        rereads = find_rereads(context, self._analysis.cuts)
        fetched = find_fetched(context, self._analysis.cuts)
        calls: dict[tuple[str, int], list[ToolCallRow]] = defaultdict(list)
        read_in_blocks = block_readers(context.results)
        latest: dict[Signature, Result] = {}
        for result in context.results:
            row = self._row(context, result)
            row.in_loop, row.reread = result in looping, result in rereads
            if row.tool in read_in_blocks:
                row.ceiling_digest = None
            same = signature(result)
            earlier = latest.get(same) if same else None
            if same:
                latest[same] = result
            row.refetched = earlier is not None and earlier.gone_at > result.turn
            if (arguments := result.call.arguments) is not None:
                (repeats := calls[row.tool, arguments.digest]).append(row)
                row.repeat_count = len(repeats)
                if earlier is None and len(repeats) > 1:  # new data under the same arguments is a stream
                    row.ceiling_digest = repeats[0].ceiling_digest = None

            charges = self._add_totals(row, result)
            volatile = earlier is not None and _returned_digest(result) != _returned_digest(earlier)
            seen = Circumstances(
                truncation=row.truncation,
                truncation_evidence=row.truncation_evidence or "",
                rest_fetched=result in fetched,
                in_loop=row.in_loop,
                refetched=row.refetched,
                volatile=volatile,
                page_walk=result in paging,
                had=rereads.get(result, 0),
            )
            for kind, share in judge(result, seen):
                self._totals.add_saving(row, kind, share, charges)
            yield row

    def _add_totals(self, row: ToolCallRow, result: Result) -> list[Charge]:
        call, totals = result.call, self._totals
        charges = [charge for stay in result.stays for charge in self._charges[stay.context].of_stay(stay)]
        for charge in charges:
            add_charge(row, charge)
        totals.add_tool_call(row, call, charges)
        totals.add_guard(row)
        totals.add_fields(row, _shaped(result))
        if row.operation:
            totals.add_operation(row, charges)
        if call.arguments and call.arguments.path_end_digest:
            totals.add_file(row, call.arguments)
        if call.larger_copy:
            totals.add_caveat("larger_copy", row.tool)
        return charges

    def _row(self, context: Context, result: Result) -> ToolCallRow:
        call, size = result.call, result.size or _UNKNOWN
        returned, shape = call.result or _UNKNOWN, _shaped(result).shape
        truncation, evidence = self._analysis.cuts.get(result, ("none", ""))
        sends, unscaled, carried, in_loops = self._carried(result)
        known = self._sees_model_calls and result.tokens is not None
        return ToolCallRow(
            **self._key,
            model=_model_of(result, context),
            context=context.name,
            turn=result.turn + 1,
            started_at=call.started_at // 1000,
            duration_ms=(call.ended_at - call.started_at) // 10**6 if call.ended_at else None,
            tool=call.tool,
            operation=self._totals.operation(call),
            call_id=call.call_id or None,
            trace_id=call.trace_id if is_traced(call) else None,
            span_id=call.id if is_traced(call) else None,
            source=call.source or None,
            error=call.error or None,
            chars=size.chars,
            bytes=size.bytes,
            tokens=result.tokens,
            tokens_basis=None if result.tokens is None else result.basis,
            argument_tokens=call.arguments.tokens if call.arguments else None,
            returned_chars=returned.chars,
            returned_tokens=returned.tokens,
            sends=sends if self._sees_model_calls else None,
            carried_tokens=carried if known else None,
            carried_basis=("observed" if result.observed else "inferred") if known else None,
            unscaled_carried_tokens=unscaled if known else None,
            truncation=truncation,
            truncation_evidence=evidence or None,
            original_size=size.original_size,
            original_unit=size.original_unit or None,
            ceiling_digest=size.digest
            if truncation == "none" and is_round(size) and may_be_capped(result)
            else None,
            repeat_count=1,
            refetched=False,
            reread=False,
            in_loop=False,
            rows=(shape.rows or None) if shape else None,
            tsv_tokens=size.shape.tsv_tokens if size.shape else None,
            compact_tokens=size.compact_tokens,
            minified_tokens=size.minified_tokens,
            base64_tokens=size.base64_tokens,
            media_count=size.media_count or returned.media_count,
            media_bytes=size.media_bytes or returned.media_bytes,
            structured_chars=returned.structured_chars,
            media_duplicated=returned.media_duplicated,
            budget=call.budget,
            guard=call.guard or None,
            unguarded_chars=call.unguarded_chars,
            unguarded_tokens=call.unguarded_tokens,
            carried_in_loops=in_loops,
            arguments_preview=(call.arguments and call.arguments.preview) or None,
            result_preview=size.preview or None,
        )

    def _carried(self, result: Result) -> tuple[int, int, int, int]:
        """A result's sends, and its carried tokens: unscaled, scaled, and in loops and stalls."""
        sends = unscaled = 0
        tokens = in_loops = 0.0
        for stay in result.stays:
            ledger = self._analysis.ledgers[stay.context]
            carried, held_by = ledger.carried(stay), ledger.sends(stay)
            sends, unscaled = sends + held_by, unscaled + held_by * (stay.tokens or 0)
            tokens, in_loops = tokens + carried.tokens, in_loops + carried.in_loops
        return sends, unscaled, whole(tokens), whole(in_loops)


def _returned_digest(result: Result) -> int:
    return (result.call.result or _UNKNOWN).digest or (result.size or _UNKNOWN).digest


def _shaped(result: Result) -> Size:
    """The size that shows a result's rows: as delivered, or else as returned, before it was quoted or cut."""
    return result.size if result.size and result.size.shape else result.call.result or _UNKNOWN


def _model_of(result: Result, context: Context) -> str:
    """The first model that was sent the result."""
    calls = context.model_calls
    return calls[min(result.turn + 1, len(calls) - 1)].model if calls else ""
