"""Silent cuts that show only across results, not in the text of one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from toolscope.analysis.tokens.results import Result
from toolscope.records import Size, Truncation

# This many results at one size are no coincidence.
PILE = 3
_MIN_CEILING_CHARS = 500
_MIN_CEILING_LINES = 500
_SUMMARY_CHARS = 1000


def is_round(size: Size) -> bool:
    """Whether a size looks like a limit that someone typed."""
    chars, lines = size.chars or 0, size.lines or 0
    lengths = filter(None, (chars, size.bytes))
    if chars >= _MIN_CEILING_CHARS and any(length % 500 == 0 or length % 1024 == 0 for length in lengths):
        return True
    return lines >= _MIN_CEILING_LINES and lines % 500 == 0


def may_be_capped(result: Result) -> bool:
    size = result.size
    if size is None or not size.digest or size.truncation != "none" or size.whole_json:
        return False
    return (size.chars or 0) >= _MIN_CEILING_CHARS


def block_readers(results: Iterable[Result]) -> set[str]:
    """Tools that were asked for a later part by offset. Their blocks are all one size by design."""
    return {result.call.tool for result in results if result.call.arguments and result.call.arguments.pages}


def find_cuts(results: Iterable[Result]) -> dict[Result, tuple[Truncation, str]]:
    """The truncation of each cut result, with its evidence."""
    cuts: dict[Result, tuple[Truncation, str]] = {}
    by_tool: dict[str, list[tuple[Result, Size]]] = defaultdict(list)
    for result in results:
        size, returned = result.size, result.call.result
        if size is None:
            continue
        if size.truncation in ("none", "silent") and returned is not None and _lost_text(returned, size):
            cuts[result] = ("silent", "delivered_less")
        elif size.truncation != "none":
            cuts[result] = (size.truncation, size.evidence)
        elif returned is not None and returned.truncation != "none":
            cuts[result] = (returned.truncation, returned.evidence)
        else:
            by_tool[result.call.tool].append((result, size))
    for sized in by_tool.values():
        if len(sized) >= PILE and not block_readers(result for result, _ in sized):
            cuts.update((result, ("silent", "ceiling")) for result in _at_ceiling(sized))
    return cuts


def _lost_text(returned: Size, delivered: Size) -> bool:
    # Letters, not characters: minifying or re-quoting a result cuts nothing.
    if returned.letters is None or delivered.letters is None:
        return False
    lost = returned.letters - delivered.letters
    if delivered.whole_json:
        rows = [size.shape.rows if size.shape else 0 for size in (returned, delivered)]
        if rows[0] and rows[1]:
            return rows[1] < rows[0]
    if _is_summary(returned, delivered):
        return False
    return lost > max(20, returned.letters * 0.02) or (lost > 0 and is_round(delivered))


def _is_summary(returned: Size, delivered: Size) -> bool:
    """Whether the model was given other, shorter words on purpose. A cut keeps the start, or breaks off."""
    if not returned.head_digest or delivered.head_digest in (0, returned.head_digest):
        return False
    mostly_kept = 2 * (delivered.letters or 0) > (returned.letters or 0)
    if mostly_kept or delivered.truncation == "silent" or is_round(delivered):
        return False
    # A long part of a text may be its end.
    return (delivered.chars or 0) <= _SUMMARY_CHARS or (returned.whole_json and not delivered.unfinished)


def _at_ceiling(sized: list[tuple[Result, Size]]) -> list[Result]:
    piled: list[Result] = []
    for measure in ("chars", "lines"):
        ceiling = max(getattr(size, measure) or 0 for _, size in sized)
        top = [(result, size) for result, size in sized if getattr(size, measure) == ceiling]
        top = [(result, size) for result, size in top if may_be_capped(result)]
        if len(top) < PILE:
            continue
        calls = Counter((result.call.arguments, size.stable_digest or size.digest) for result, size in top)
        # New data under the same arguments is a stream, read in blocks.
        different = min(len({call[part] for call in calls}) for part in (0, 1))
        if all(is_round(size) for _, size in top):
            # One result fetched again and again that breaks off at a round size was cut too: hence the repeats.
            broken_off = top[0][1].unfinished or (measure == "lines" and ceiling >= 1000)
            capped = different >= PILE or (broken_off and len(calls) == 1)
        else:
            varies = len(top) < len(sized) or all(size.unfinished for _, size in top)
            capped = measure == "chars" and different >= 2 * PILE and ceiling > 1000 and varies
        if capped:
            piled += (result for result, _ in top)
    return piled
