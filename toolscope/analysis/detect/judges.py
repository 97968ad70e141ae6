"""What is wrong with one result, and the share of it that a fix would remove.

The store keeps the sums of these verdicts, and `findings/` puts them into words.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from toolscope.analysis.detect.rereads import SHOWN_CUTS
from toolscope.analysis.tokens.results import Result
from toolscope.records import Size

# Smaller results are healthy however many rows they have.
WORTH_RESHAPING_TOKENS = 300
LARGE_RESULT_TOKENS = 10_000
PREVIEW_TOKENS = 500
LONG_LIST_ROWS = 50
PAGE_ROWS = 20
_WORTH_REMEMBERING_TOKENS = 100

# The kind of fault, and the share of the result that its fix would remove.
Verdict = tuple[str, float]


class Circumstances(Struct, frozen=True, gc=False):
    """What a result's context shows of it."""

    truncation: str
    truncation_evidence: str
    rest_fetched: bool  # it was cut, and the model went on to ask for the rest
    in_loop: bool
    refetched: bool  # the context still held the same result
    volatile: bool  # only timestamps or ids set it apart from an earlier result
    page_walk: bool  # it is a later page of a list that was read page after page
    had: int  # the tokens of it that an earlier read of its file had put in the context


def judge(result: Result, seen: Circumstances) -> Iterator[Verdict]:
    size = result.size or Size()
    if seen.truncation in SHOWN_CUTS:
        yield "cut:fetched" if seen.rest_fetched else "cut:left", 0.0
    if seen.truncation == "silent":
        yield f"silent_truncation:{seen.truncation_evidence}", 0.0
    if result.call.result and result.call.result.media_duplicated:
        yield "base64:duplicated", 0.0
    if tokens := result.tokens:
        yield from _of_format(size, tokens)
        yield from _of_extent(result, size, tokens, seen)
        yield from _of_repetition(result, size, tokens, seen)


def shortest_form(size: Size) -> int | None:
    """The tokens of a JSON result when minified. Older records have only its sizes as TSV and unindented."""
    if size.minified_tokens is not None:
        return size.minified_tokens
    known = (size.compact_tokens, size.shape.tsv_tokens if size.shape else None)
    return min((tokens for tokens in known if tokens is not None), default=None)


def _of_format(size: Size, tokens: int) -> Iterator[Verdict]:
    if size.base64_tokens:
        yield "base64", min(1.0, size.base64_tokens / tokens)
    if size.tokens and (shortest := shortest_form(size)) is not None and shortest < size.tokens:
        yield "format", 1 - shortest / size.tokens


def _of_extent(result: Result, size: Size, tokens: int, seen: Circumstances) -> Iterator[Verdict]:
    if tokens >= LARGE_RESULT_TOKENS:
        yield "externalise", 1 - PREVIEW_TOKENS / tokens
    if seen.page_walk:
        yield "missing_count", 1.0
    if size.shape and size.shape.rows >= LONG_LIST_ROWS and tokens >= WORTH_RESHAPING_TOKENS:
        arguments = result.call.arguments
        if not (size.shape.states_extent or seen.truncation != "none" or (arguments and arguments.pages)):
            yield "unbounded_list", 1 - PAGE_ROWS / size.shape.rows


def _of_repetition(result: Result, size: Size, tokens: int, seen: Circumstances) -> Iterator[Verdict]:
    arguments = result.call.arguments
    if seen.refetched and seen.in_loop:
        yield "loop", 1.0
    had = tokens if seen.refetched else seen.had
    if had >= _WORTH_REMEMBERING_TOKENS and not seen.in_loop:
        yield "refetch", had / tokens
    waiting = size.pending or (arguments is not None and arguments.waits)
    if seen.volatile and seen.refetched and result.size and not waiting:
        yield "volatile", 1.0
