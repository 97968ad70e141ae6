"""Files that were read again while an earlier read was still in the context, and cuts that were read past."""

from __future__ import annotations

from toolscope.analysis.detect.loops import Cuts
from toolscope.analysis.tokens.results import Context, Result
from toolscope.records import Arguments

# Cuts that the model is told of.
SHOWN_CUTS = ("marked", "paged", "spilled")
# A model that wants the rest of a result asks for it within this many of its calls.
_FETCH_WITHIN_TURNS = 3
_FETCH_WITHIN_RESULTS = 20


def find_rereads(context: Context, cuts: Cuts) -> dict[Result, int]:
    """Each re-read, with the tokens of it that the context already had.

    Ranges are not recorded, so two different ranges of a file are not taken to overlap.
    """
    rereads: dict[Result, int] = {}
    latest: dict[int, Result] = {}
    whole: dict[int, Result] = {}
    alike: dict[tuple[int, int], Result] = {}
    in_parts: set[int] = set()
    for result in context.results:
        arguments = result.call.arguments
        if arguments is None or not arguments.path_digest or result.call.error or not result.tokens:
            continue
        path, request = arguments.path_digest, arguments.stable_digest or arguments.digest
        is_whole = _reads_whole(arguments) and result not in cuts and path not in in_parts
        if is_whole and path in whole and _asks_for_another_part(result, whole[path]):
            del whole[path]
            is_whole = False
            in_parts.add(path)
        if path in latest and latest[path].gone_at > result.turn:
            covering = (whole.get(path), alike.get((path, request)), latest[path] if is_whole else None)
            had = max(
                (read.tokens or 0 for read in covering if read and read.gone_at > result.turn), default=0
            )
            rereads[result] = min(had, result.tokens)
        latest[path] = alike[path, request] = result
        if is_whole:
            whole[path] = result
    return rereads


def find_fetched(context: Context, cuts: Cuts) -> set[Result]:
    """The cut results whose rest the model seems to have asked for. In doubt, it did."""
    fetched: set[Result] = set()
    read_before: set[int] = set()
    for index, result in enumerate(context.results):
        if result.call.arguments and result.call.arguments.path_digest:
            read_before.add(result.call.arguments.path_digest)
        if (cut := cuts.get(result, ("none", ""))[0]) not in SHOWN_CUTS:
            continue
        following = context.results[index + 1 : index + 1 + _FETCH_WITHIN_RESULTS]
        soon = (later for later in following if later.turn <= result.turn + _FETCH_WITHIN_TURNS)
        if any(_asks_for_rest(result, cut, later, read_before) for later in soon):
            fetched.add(result)
    return fetched


def _asks_for_rest(result: Result, cut: str, later: Result, read_before: set[int]) -> bool:
    first, then = result.call.arguments, later.call.arguments
    if first is None or then is None or (later.turn == result.turn and result.turn >= 0):
        return False
    if first.path_digest and first.path_digest == then.path_digest:
        return True
    if then.pages and not then.path_digest:
        return cut == "spilled" or later.call.tool == result.call.tool
    # The name of the file that holds the rest is content, so any file that is new to the context may be it.
    return cut == "spilled" and bool(then.path_digest) and then.path_digest not in read_before


def _reads_whole(arguments: Arguments) -> bool:
    return arguments.operation == "cat" or arguments.operation.endswith(" whole")


def _asks_for_another_part(result: Result, earlier: Result) -> bool:
    """A file tool's calls that differ in more than the path select a part, by an argument of an unusual name."""
    now, before = result.call.arguments, earlier.call.arguments
    if now is None or before is None or now.operation == "cat" or result.call.tool != earlier.call.tool:
        return False
    return (now.stable_digest or now.digest) != (before.stable_digest or before.digest)
