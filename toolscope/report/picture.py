"""The picture of a task: each model call's input as a column, in which each result is a band.

A column stacks the parts of the input, with the results in the order that they came. It is exactly as tall as the
provider's count, or in a picture of cost as the call's input cost. Contexts stand side by side. Model calls are
numbered from 1, and a range includes both of its ends.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from toolscope.analysis.cost.charges import Charges
from toolscope.analysis.cost.rates import rates_for
from toolscope.analysis.task import Analysis, analyse
from toolscope.analysis.tokens.carried import whole
from toolscope.analysis.tokens.results import Context, Result
from toolscope.figures import dollars
from toolscope.plural import count
from toolscope.records import TaskKey
from toolscope.report.picture_columns import STACKED, InputColumn, cost_columns, token_columns
from toolscope.settings import Price
from toolscope.store import StoreReader

NANO_PER_DOLLAR = 10**9
MAX_COLUMNS = 240
MAX_BLOCKS = 4000
_MAX_BANDS = 320
_MAX_MERGED_TOOLS = 10


@dataclass(eq=False, slots=True)
class Band:
    """One result, several merged ones, or a part of the input that is no result."""

    part: str  # one of `STACKED`
    tool: str | None = None  # of results; None when those of several tools are merged
    results: int = 0
    sends: int = 0
    carried_tokens: float = 0
    truncation: str = "none"
    operation: str = ""
    tokens: int | None = None  # of one result, as its row in a list of calls has it
    area: float = 0  # its carried tokens, or in a picture of cost its cost


@dataclass(slots=True)
class Block:
    """A band, over a run of model calls in which it neither moves nor changes size."""

    band: Band
    first: int
    last: int
    bottom: int
    top: int


class CallRange(NamedTuple):
    first: int
    last: int
    label: str


class MissMark(NamedTuple):
    call: int
    tokens: int
    label: str


_Mark = TypeVar("_Mark", CallRange, MissMark)


class Costliest(NamedTuple):
    """The result that carried most. Its figures cover all its bands, of which `band` is the largest."""

    band: Band
    tokens: int
    sends: int
    area: float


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


class _Stay(NamedTuple):
    """Counted from 0, and up to `end`, as in the analysis."""

    start: int
    end: int
    tokens: float
    band: Band
    result: Result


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
    stays: list[_Stay] = []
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

    picture.costliest = _costliest(stays)
    runs, bands = _runs(columns), _MAX_BANDS
    while (
        len(blocks := _stack(columns, runs, _merge(stays, bands, picture.costliest))) > MAX_BLOCKS
        and bands > 1
    ):
        bands //= 2
    picture.blocks = blocks
    picture.loops, picture.stalls = _worst_first(loops), _worst_first(stalls)
    picture.misses.sort(key=lambda miss: -miss.tokens)
    picture.notes += _notes(columns, max(0, len(stays) - bands), analysis.scale, in_dollars)
    _thin_marks(picture, [run.start + 1 for run in runs])
    return picture


def charges_of(analysis: Analysis, context: Context, prices: Mapping[str, Price]) -> Charges:
    return Charges(context, analysis.ledgers[context], lambda call: rates_for(call, prices))


def _stays(analysis: Analysis, context: Context, offset: int, charges: Charges | None) -> Iterator[_Stay]:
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
            yield _Stay(offset + stay.start, offset + end, ledger.tokens(stay), band, stay.result)


def _costliest(stays: Sequence[_Stay]) -> Costliest | None:
    by_result: dict[Result, list[_Stay]] = {}
    for stay in stays:
        by_result.setdefault(stay.result, []).append(stay)
    if not any(stay.band.area for stay in stays):
        return None
    own = max(by_result.values(), key=lambda held: sum(stay.band.area for stay in held))
    largest = max(own, key=lambda stay: stay.band.area)
    sends, area = sum(stay.band.sends for stay in own), sum(stay.band.area for stay in own)
    return Costliest(largest.band, round(largest.tokens), sends, area)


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
        extra = "" if cost is None else f", {dollars(cost / NANO_PER_DOLLAR)} extra"
        label = f"Cache miss ({miss.cause.replace('_', ' ')}): {miss.tokens:,} tokens{extra}"
        yield MissMark(offset + turn + 1, miss.tokens, label)


def _runs(columns: Sequence[InputColumn]) -> list[range]:
    """The model calls that each drawn column stands for."""
    drawn = min(len(columns), MAX_COLUMNS)
    return [range(*ends) for ends in pairwise(len(columns) * n // drawn for n in range(drawn + 1))]


def _merge(stays: Sequence[_Stay], bands: int, costliest: Costliest | None) -> list[_Stay]:
    """The costliest stays keep their bands. The rest share one for each tool, and lie above them."""
    labelled = costliest and costliest.band
    ranked = sorted((stay.band for stay in stays), key=lambda band: (band is not labelled, -band.area))
    kept = set(ranked[:bands])
    small = [stay for stay in stays if stay.band not in kept]
    carried: Counter[str | None] = Counter()
    for stay in small:
        carried[stay.band.tool] += int(stay.band.area)
    shared = {tool: Band("results", tool) for tool, _ in carried.most_common(_MAX_MERGED_TOOLS)}
    others = Band("results")
    merged = [stay for stay in stays if stay.band in kept]
    for stay in small:
        band = shared.get(stay.band.tool, others)
        band.results += 1
        band.carried_tokens += stay.band.carried_tokens
        band.area += stay.band.area
        merged.append(stay._replace(band=band))
    return merged


def _stack(columns: Sequence[InputColumn], runs: Sequence[range], stays: Sequence[_Stay]) -> list[Block]:
    shown = [max(run, key=lambda call: sum((columns[call].heights or {}).values())) for run in runs]
    changes: dict[Band, list[float]] = {}
    new: dict[tuple[Band, int], float] = {}
    for stay in stays:
        new[stay.band, stay.start] = new.get((stay.band, stay.start), 0) + stay.tokens
        if stay.band not in changes:
            changes[stay.band] = [0.0] * (len(shown) + 1)
        changes[stay.band][bisect_left(shown, stay.start)] += stay.tokens
        changes[stay.band][bisect_left(shown, stay.end)] -= stay.tokens
    sizes = {band: list(accumulate(change)) for band, change in changes.items()}
    fixed = {part: Band(part) for part in STACKED}

    blocks: list[Block] = []
    latest: dict[Band, Block] = {}
    for n, (run, call) in enumerate(zip(runs, shown, strict=True)):
        heights, new_weight, weight = columns[call]
        held = [
            (band, tokens[n] * weight + new.get((band, call), 0) * (new_weight - weight))
            for band, tokens in sizes.items()
            if tokens[n] > 1e-3
        ]
        bottom = 0
        for band, top in _tops(heights, held, fixed):
            if top <= bottom:
                continue
            block = latest.get(band)
            if block and (block.last, block.bottom, block.top) == (run.start, bottom, top):
                block.last = run.stop
            else:
                latest[band] = Block(band, run.start + 1, run.stop, bottom, top)
                blocks.append(latest[band])
            bottom = top
    return blocks


def _tops(
    heights: Mapping[str, int] | None, held: Sequence[tuple[Band, float]], fixed: dict[str, Band]
) -> Iterator[tuple[Band, int]]:
    """Each band of a column, with the height that it reaches."""
    reached = [round(height) for height in accumulate(height for _, height in held)]
    heights, bottom = heights or {"results": max(reached, default=0)}, 0
    for part in STACKED:
        height = heights.get(part, 0)
        if part == "results":
            for (band, _), top in zip(held, [*reached[:-1], height], strict=False):
                yield band, bottom + min(top, height)
        else:
            yield fixed[part], bottom + height
        bottom += height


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
    if scale > 1:
        yield f"Results are scaled by {scale:.2f}, to fit the provider's own count."
