"""The picture of a task: each model call's input as a column, in which each result is a band.

A column stacks the parts of the input, with the results in the order that they came. It is exactly as tall as the
provider's count, or in a picture of cost as the call's input cost. Contexts stand side by side. Model calls are
numbered from 1, and a range includes both of its ends.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from toolscope.analysis.cost.charges import NANO, Charges
from toolscope.analysis.cost.rates import rates_for
from toolscope.analysis.task import Analysis, analyse
from toolscope.analysis.tokens.carried import whole
from toolscope.analysis.tokens.results import Context
from toolscope.figures import dollars
from toolscope.plural import count
from toolscope.records import TaskKey
from toolscope.report.picture_bands import (
    MAX_COLUMNS,
    Band,
    Block,
    Costliest,
    DrawnStay,
    costliest_of,
    drawn_runs,
    stacked,
)
from toolscope.report.picture_columns import InputColumn, cost_columns, token_columns
from toolscope.settings import Price
from toolscope.store import StoreReader


class CallRange(NamedTuple):
    first: int
    last: int
    label: str


class MissMark(NamedTuple):
    call: int
    tokens: int
    label: str


_Mark = TypeVar("_Mark", CallRange, MissMark)


@dataclass(slots=True)
class Picture:
    model_calls: int
    in_dollars: bool = False  # heights are then billionths of a dollar
    blocks: list[Block] = field(default_factory=list)
    contexts: list[CallRange] = field(default_factory=list)
    loops: list[CallRange] = field(default_factory=list)  # the most wasteful first
    stalls: list[CallRange] = field(default_factory=list)  # likewise
    misses: list[MissMark] = field(default_factory=list)  # the greatest first
    compactions: list[int] = field(default_factory=list)  # the first model call after each
    costliest: Costliest | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def tools(self) -> list[str]:
        """The one with the largest area first."""
        areas: Counter[str] = Counter()
        for block in self.blocks:
            if block.band.tool is not None:
                areas[block.band.tool] += (block.top - block.bottom) * (block.last - block.first + 1)
        return [tool for tool, _ in areas.most_common()]


def analyse_stored(reader: StoreReader, key: TaskKey) -> Analysis:
    """With the store's own settings, so that it finds the loops that the store has."""
    return analyse(reader.records(key), reader.settings)


def build_picture(
    analysis: Analysis,
    only_context: str | None = None,
    *,
    prices: Mapping[str, Price] | None = None,
    in_dollars: bool = False,
) -> Picture:
    contexts = [one for one in analysis.contexts if one.model_calls and only_context in (None, one.name)]
    picture = Picture(sum(len(context.model_calls) for context in contexts), in_dollars)
    columns: list[InputColumn] = []
    stays: list[DrawnStay] = []
    loops: list[tuple[int, CallRange]] = []
    stalls: list[tuple[int, CallRange]] = []
    for context in contexts:
        ledger, offset = analysis.ledgers[context], len(columns)
        charges = charges_of(analysis, context, prices or {})
        columns += cost_columns(context, ledger, charges) if in_dollars else token_columns(context, ledger)
        stays += _stays(analysis, context, offset, charges if in_dollars else None)
        loops += _loops(analysis, context, offset)
        stalls += _stalls(analysis, context, offset)
        picture.contexts.append(CallRange(offset + 1, len(columns), context.name))
        picture.misses += _misses(charges, offset)
        picture.compactions += sorted(offset + turn + 1 for turn in context.compactions)
    if not columns:
        return picture

    picture.costliest, runs = costliest_of(stays), drawn_runs(columns)
    picture.blocks, merged = stacked(columns, stays, picture.costliest)
    picture.loops, picture.stalls = _worst_first(loops), _worst_first(stalls)
    picture.misses.sort(key=lambda miss: -miss.tokens)
    picture.notes += _notes(columns, merged, analysis.scale, in_dollars)
    _thin_marks(picture, [run.start + 1 for run in runs])
    return picture


def charges_of(analysis: Analysis, context: Context, prices: Mapping[str, Price]) -> Charges:
    return Charges(context, analysis.ledgers[context], lambda call: rates_for(call, prices))


def _stays(analysis: Analysis, context: Context, offset: int, charges: Charges | None) -> Iterator[DrawnStay]:
    ledger = analysis.ledgers[context]
    for stay in context.stays:
        end = min(stay.end, len(context.model_calls))
        if stay.tokens and end > stay.start:
            call, (truncation, _) = stay.result.call, analysis.cuts.get(stay.result, ("none", ""))
            carried = whole(ledger.carried(stay).tokens)
            area = sum(charge.cost or 0 for charge in charges.of_stay(stay)) if charges else carried
            operation = call.arguments and call.arguments.operation
            sends, own = ledger.sends(stay), stay.tokens
            band = Band("results", call.tool, 1, sends, carried, truncation, operation or "", own, area)
            yield DrawnStay(offset + stay.start, offset + end, ledger.tokens(stay), band, stay.result)


def _worst_first(wasted: Sequence[tuple[int, CallRange]]) -> list[CallRange]:
    """By the tokens that each wasted, and then by its length."""
    return [calls for _, calls in sorted(wasted, key=lambda pair: (-pair[0], pair[1].first - pair[1].last))]


def _loops(analysis: Analysis, context: Context, offset: int) -> Iterator[tuple[int, CallRange]]:
    for loop in analysis.loops[context]:
        first, last = (offset + max(0, loop.results[end].turn) + 1 for end in (0, -1))
        label = f"Loop of {len(loop.results):,} calls: {loop.cause.replace('_', ' ')}"
        yield loop.wasted_tokens or 0, CallRange(first, last, label)


def _stalls(analysis: Analysis, context: Context, offset: int) -> Iterator[tuple[int, CallRange]]:
    for stall in analysis.stalls[context]:
        if turns := {*stall.wasted_turns, *(max(0, result.turn) for result in stall.results)}:
            label = f"Stall of {count(stall.steps, 'step')}: {stall.cause.replace('_', ' ')}"
            yield stall.wasted_tokens or 0, CallRange(offset + min(turns) + 1, offset + max(turns) + 1, label)


def _misses(charges: Charges, offset: int) -> Iterator[MissMark]:
    for turn, miss in charges.misses.items():
        cost = charges.of_miss(turn).cost
        extra = "" if cost is None else f", {dollars(cost / NANO)} extra"
        label = f"Cache miss ({miss.cause.replace('_', ' ')}): {miss.tokens:,} tokens{extra}"
        yield MissMark(offset + turn + 1, miss.tokens, label)


def _thin_marks(picture: Picture, firsts: Sequence[int]) -> None:
    """At most one mark of each kind starts in a drawn column."""

    def thinned(marks: Sequence[_Mark]) -> list[_Mark]:
        by_column: dict[int, _Mark] = {}
        for mark in marks:
            by_column.setdefault(bisect_right(firsts, mark[0]), mark)
        return list(by_column.values())

    picture.loops, picture.stalls = thinned(picture.loops), thinned(picture.stalls)
    picture.contexts, picture.misses = thinned(picture.contexts), thinned(picture.misses)
    picture.compactions = list({bisect_right(firsts, call): call for call in picture.compactions}.values())


def _notes(columns: Sequence[InputColumn], merged: int, scale: float, in_dollars: bool) -> Iterator[str]:
    if len(columns) > MAX_COLUMNS:
        yield (
            f"The {len(columns):,} model calls are thinned to {MAX_COLUMNS} columns, "
            f"each showing the {'costliest' if in_dollars else 'largest'} input among its neighbours."
        )
    if merged:
        yield f"The cheapest {count(merged, 'result')} are merged by tool, with no marks for cuts."
    if unknown := sum(column.heights is None for column in columns):
        calls = count(unknown, "model call")
        yield (
            f"No usage or no price is known for {calls}, so nothing is drawn there."
            if in_dollars
            else f"No usage is known for {calls}: only the results are drawn there."
        )
    if round(scale, 2) > 1:
        yield f"Results are scaled by {scale:.2f}, to fit the provider's own count."
