"""The bands of a task's picture, stacked into few enough blocks to draw."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from toolscope.analysis.tokens.results import Result
from toolscope.report.picture_columns import STACKED, InputColumn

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


class Costliest(NamedTuple):
    """The result that carried most. Its figures cover all its bands, of which `band` is the largest."""

    band: Band
    tokens: int
    sends: int
    area: float


class DrawnStay(NamedTuple):
    """Counted from 0, and up to `end`, as in the analysis."""

    start: int
    end: int
    tokens: float
    band: Band
    result: Result


def stacked(
    columns: Sequence[InputColumn], stays: Sequence[DrawnStay], costliest: Costliest | None
) -> tuple[list[Block], int]:
    """The blocks, and how many of the cheapest results share bands."""
    runs, bands = drawn_runs(columns), _MAX_BANDS
    while len(blocks := _stack(columns, runs, _merge(stays, bands, costliest))) > MAX_BLOCKS and bands > 1:
        bands //= 2
    return blocks, max(0, len(stays) - bands)


def costliest_of(stays: Sequence[DrawnStay]) -> Costliest | None:
    by_result: dict[Result, list[DrawnStay]] = {}
    for stay in stays:
        by_result.setdefault(stay.result, []).append(stay)
    if not any(stay.band.area for stay in stays):
        return None
    own = max(by_result.values(), key=lambda held: sum(stay.band.area for stay in held))
    largest = max(own, key=lambda stay: stay.band.area)
    sends, area = sum(stay.band.sends for stay in own), sum(stay.band.area for stay in own)
    return Costliest(largest.band, round(largest.tokens), sends, area)


def drawn_runs(columns: Sequence[InputColumn]) -> list[range]:
    """The model calls that each drawn column stands for."""
    drawn = min(len(columns), MAX_COLUMNS)
    return [range(*ends) for ends in pairwise(len(columns) * n // drawn for n in range(drawn + 1))]


def _merge(stays: Sequence[DrawnStay], bands: int, costliest: Costliest | None) -> list[DrawnStay]:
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


def _stack(columns: Sequence[InputColumn], runs: Sequence[range], stays: Sequence[DrawnStay]) -> list[Block]:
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
