"""Files that were read again while an earlier read was still in the context."""

from __future__ import annotations

from toolscope.analysis.detect.loops import Cuts
from toolscope.analysis.tokens.results import Context, Result
from toolscope.records import Arguments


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
            had = max((it.tokens or 0 for it in covering if it and it.gone_at > result.turn), default=0)
            rereads[result] = min(had, result.tokens)
        latest[path] = alike[path, request] = result
        if is_whole:
            whole[path] = result
    return rereads


def _reads_whole(arguments: Arguments) -> bool:
    return arguments.operation == "cat" or arguments.operation.endswith(" whole")


def _asks_for_another_part(result: Result, earlier: Result) -> bool:
    """A file tool's calls that differ in more than the path select a part, by an argument of an unusual name."""
    now, before = result.call.arguments, earlier.call.arguments
    if now is None or before is None or now.operation == "cat" or result.call.tool != earlier.call.tool:
        return False
    return (now.stable_digest or now.digest) != (before.stable_digest or before.digest)
