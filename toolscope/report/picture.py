"""The picture of a task: each model call's input as a column, in which each result is a band.

A column holds, from the bottom: the opening prompt, the definitions, the results in the order that they
came, the turns, and what is unexplained. It is exactly as tall as the provider's count, or in a
picture of cost as the call's input cost. Contexts stand side by side. Model calls are numbered from 1, and a
range includes both of its ends.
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
from toolscope.analysis.tokens.split import Parts
from toolscope.figures import dollars
from toolscope.plural import count
from toolscope.records import TaskKey
from toolscope.report.picture_columns import Column, cost_columns, token_columns
from toolscope.settings import Price, Settings
from toolscope.store import Reader

NANO_PER_DOLLAR = 10**9
MAX_COLUMNS = 240
MAX_BLOCKS = 4000
_MAX_BANDS = 320
_MAX_MERGED_TOOLS = 10


@dataclass(eq=False, slots=True)
class Band:
    """One result, several merged ones, or a part of the input that is no result."""

    part: str  # a field of `Parts`
    tool: str | None = None  # of results; None when those of several tools are merged
    results: int = 0
    sends: int = 0
    carried_tokens: float = 0
    truncation: str = "none"
    operation: str = ""
    area: float = 0  # its carried tokens, or in a picture of cost its cost


@dataclass(slots=True)
class Block:
    """A band, over a run of model calls in which it neither moves nor changes size."""

    band: Band
    first: int
    last: int
    bottom: int
    top: int


class Stretch(NamedTuple):
    first: int
    last: int
    label: str


class Miss(NamedTuple):
    call: int
    tokens: int
    label: str


_Mark = TypeVar("_Mark", Stretch, Miss)


class Costliest(NamedTuple):
    """The result that carried most. Its figures cover all its bands, of which `band` is the largest."""

    band: Band
    tokens: int
    sends: int
    area: float


class ContextSummary(NamedTuple):
    context: str
    model_calls: int
    tool_calls: int
    tools: int
    input_tokens: int | None
    carried_tokens: int | None
    input_usd: float | None
    loops: int
    stalls: int


@dataclass(slots=True)
class Picture:
    model_calls: int
    in_dollars: bool = False  # heights are then billionths of a dollar
    blocks: list[Block] = field(default_factory=list)
    contexts: list[Stretch] = field(default_factory=list)
    loops: list[Stretch] = field(default_factory=list)  # the most wasteful first
    stalls: list[Stretch] = field(default_factory=list)  # likewise
    misses: list[Miss] = field(default_factory=list)  # the greatest first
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


def analyse_stored(reader: Reader, key: TaskKey, settings: Settings) -> Analysis:
    return analyse(reader.records(key), settings)


def summarise_contexts(analysis: Analysis, prices: Mapping[str, Price]) -> Iterator[ContextSummary]:
    for context in analysis.contexts:
        ledger, charges = analysis.ledgers[context], _charges(analysis, context, prices)
        known = [call.input_tokens for call in context.model_calls if call.input_tokens is not None]
        costs = [charges.of_call(at).cost or 0 for at, rates in enumerate(charges.rates) if rates]
        yield ContextSummary(
            context.name,
            len(context.model_calls),
            len(context.results),
            len({result.call.tool for result in context.results}),
            sum(known) if known else None,
            sum(whole(ledger.carried(stay).tokens) for stay in context.stays)
            if context.model_calls
            else None,
            sum(costs) / NANO_PER_DOLLAR if costs else None,
            len(analysis.loops[context]),
            len(analysis.stalls[context]),
        )


def build_picture(
    analysis: Analysis,
    only_context: str | None = None,
    *,
    prices: Mapping[str, Price] | None = None,
    in_dollars: bool = False,
) -> Picture:
    contexts = [it for it in analysis.contexts if it.model_calls and only_context in (None, it.name)]
    picture = Picture(sum(len(context.model_calls) for context in contexts), in_dollars)
    columns: list[Column] = []
    stays: list[_Stay] = []
    loops: list[tuple[int, Stretch]] = []
    stalls: list[tuple[int, Stretch]] = []
    for context in contexts:
        ledger, offset = analysis.ledgers[context], len(columns)
        charges = _charges(analysis, context, prices or {})
        columns += cost_columns(context, ledger, charges) if in_dollars else token_columns(ledger)
        stays += _stays(analysis, context, offset, charges if in_dollars else None)
        loops += _loops(analysis, context, offset)
        stalls += _stalls(analysis, context, offset)
        picture.contexts.append(Stretch(offset + 1, len(columns), context.name))
        picture.misses += _misses(charges, offset)
        picture.compactions += sorted(offset + at + 1 for at in context.compactions)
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
    picture.loops, picture.stalls = (
        [stretch for _, stretch in sorted(found, key=lambda it: (-it[0], it[1].first - it[1].last))]
        for found in (loops, stalls)
    )
    picture.misses.sort(key=lambda miss: -miss.tokens)
    picture.notes += _notes(columns, max(0, len(stays) - bands), analysis.scale, in_dollars)
    _thin_marks(picture, [run.start + 1 for run in runs])
    return picture


def _charges(analysis: Analysis, context: Context, prices: Mapping[str, Price]) -> Charges:
    return Charges(context, analysis.ledgers[context], lambda call: rates_for(call, prices))


def _stays(analysis: Analysis, context: Context, offset: int, charges: Charges | None) -> Iterator[_Stay]:
    ledger = analysis.ledgers[context]
    for stay in context.stays:
        end = min(stay.end, len(context.model_calls))
        if stay.tokens and end > stay.start:
            call, (truncation, _) = stay.result.call, analysis.cuts.get(stay.result, ("none", ""))
            carried = whole(ledger.carried(stay).tokens)
            area = sum(it.cost or 0 for it in charges.of_stay(stay)) if charges else carried
            operation = call.arguments and call.arguments.operation
            band = Band(
                "results", call.tool, 1, ledger.sends(stay), carried, truncation, operation or "", area
            )
            yield _Stay(offset + stay.start, offset + end, ledger.tokens(stay), band, stay.result)


def _costliest(stays: Sequence[_Stay]) -> Costliest | None:
    by_result: dict[Result, list[_Stay]] = {}
    for stay in stays:
        by_result.setdefault(stay.result, []).append(stay)
    if not any(stay.band.area for stay in stays):
        return None
    own = max(by_result.values(), key=lambda it: sum(stay.band.area for stay in it))
    largest = max(own, key=lambda stay: stay.band.area)
    sends, area = sum(it.band.sends for it in own), sum(it.band.area for it in own)
    return Costliest(largest.band, round(largest.tokens), sends, area)


def _loops(analysis: Analysis, context: Context, offset: int) -> Iterator[tuple[int, Stretch]]:
    for loop in analysis.loops[context]:
        first, last = (offset + max(0, loop.results[at].turn) + 1 for at in (0, -1))
        label = f"Loop of {len(loop.results):,} calls: {loop.cause.replace('_', ' ')}"
        yield loop.wasted_tokens or 0, Stretch(first, last, label)


def _stalls(analysis: Analysis, context: Context, offset: int) -> Iterator[tuple[int, Stretch]]:
    for stall in analysis.stalls[context]:
        if turns := {*stall.wasted_turns, *(max(0, result.turn) for result in stall.results)}:
            label = f"Stall of {count(stall.steps, 'step')}: {stall.cause.replace('_', ' ')}"
            yield stall.wasted_tokens or 0, Stretch(offset + min(turns) + 1, offset + max(turns) + 1, label)


def _misses(charges: Charges, offset: int) -> Iterator[Miss]:
    for at, miss in charges.misses.items():
        cost = charges.of_miss(at).cost
        extra = "" if cost is None else f", {dollars(cost / NANO_PER_DOLLAR)} extra"
        label = f"Cache miss ({miss.cause.replace('_', ' ')}): {miss.tokens:,} tokens{extra}"
        yield Miss(offset + at + 1, miss.tokens, label)


def _runs(columns: Sequence[Column]) -> list[range]:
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


def _stack(columns: Sequence[Column], runs: Sequence[range], stays: Sequence[_Stay]) -> list[Block]:
    shown = [max(run, key=lambda at: sum(columns[at].parts or ())) for run in runs]
    changes: dict[Band, list[float]] = {}
    new: dict[tuple[Band, int], float] = {}
    for stay in stays:
        new[stay.band, stay.start] = new.get((stay.band, stay.start), 0) + stay.tokens
        if stay.band not in changes:
            changes[stay.band] = [0.0] * (len(shown) + 1)
        changes[stay.band][bisect_left(shown, stay.start)] += stay.tokens
        changes[stay.band][bisect_left(shown, stay.end)] -= stay.tokens
    sizes = {band: list(accumulate(change)) for band, change in changes.items()}
    fixed = {part: Band(part) for part in Parts._fields}

    blocks: list[Block] = []
    latest: dict[Band, Block] = {}
    for n, (run, at) in enumerate(zip(runs, shown, strict=True)):
        parts, new_weight, weight = columns[at]
        held = [
            (band, tokens[n] * weight + new.get((band, at), 0) * (new_weight - weight))
            for band, tokens in sizes.items()
            if tokens[n] > 1e-3
        ]
        bottom = 0
        for band, top in _tops(parts, held, fixed):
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
    parts: Parts | None, held: Sequence[tuple[Band, float]], fixed: dict[str, Band]
) -> Iterator[tuple[Band, int]]:
    """Each band of a column, with the height that it reaches."""
    reached = [round(height) for height in accumulate(height for _, height in held)]
    opening, definitions, turns, results, unexplained = parts or (0, 0, 0, max(reached, default=0), 0)
    base = opening + definitions
    yield fixed["opening"], opening
    yield fixed["definitions"], base
    for (band, _), tokens in zip(held, [*reached[:-1], results], strict=False):
        yield band, base + min(tokens, results)
    yield fixed["turns"], base + results + turns
    yield fixed["unexplained"], base + results + turns + unexplained


def _thin_marks(picture: Picture, firsts: Sequence[int]) -> None:
    """At most one mark of each kind starts in a drawn column."""

    def thinned(marks: Sequence[_Mark]) -> list[_Mark]:
        by_column: dict[int, _Mark] = {}
        for mark in marks:
            by_column.setdefault(bisect_right(firsts, mark[0]), mark)
        return list(by_column.values())

    picture.loops, picture.stalls = thinned(picture.loops), thinned(picture.stalls)
    picture.contexts, picture.misses = thinned(picture.contexts), thinned(picture.misses)
    picture.compactions = list({bisect_right(firsts, at): at for at in picture.compactions}.values())


def _notes(columns: Sequence[Column], merged: int, scale: float, in_dollars: bool) -> Iterator[str]:
    if len(columns) > MAX_COLUMNS:
        yield (
            f"The {len(columns):,} model calls are thinned to {MAX_COLUMNS} columns, "
            f"each showing the {'costliest' if in_dollars else 'largest'} input among its neighbours."
        )
    if merged:
        yield f"The cheapest {count(merged, 'result')} are merged by tool, with no marks for cuts."
    if unknown := sum(column.parts is None for column in columns):
        calls = count(unknown, "model call")
        yield (
            f"No usage or no price is known for {calls}, so nothing is drawn there."
            if in_dollars
            else f"No usage is known for {calls}: only the results are drawn there."
        )
    if scale > 1:
        yield f"Results are scaled by {scale:.2f}, to fit the provider's own count."
