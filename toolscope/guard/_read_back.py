"""`read_spilled`: the tool with which a model reads what `spill` stored."""

from __future__ import annotations

import re
from functools import partial
from itertools import islice
from typing import Any

from toolscope.errors import shield
from toolscope.guard import _spill_files
from toolscope.guard._cut_text import head_end
from toolscope.guard._limit import Limit
from toolscope.instrument.tools import tool
from toolscope.measure.truncation import write_notice

NAME = "read_spilled"
_AROUND_CHARS = 120
_MAX_SEARCH_CHARS = 200
_MAX_MATCHES = 200
_UNKNOWN = "Error: this reference is unknown or has expired. Copy it exactly, or repeat the first call."
_TOO_SMALL = "Error: budget too low"


@tool
def read_spilled(
    reference: str, offset: int = 0, length: int | None = None, search: str | None = None
) -> str:
    """Read part of a tool result that was too large to show, by range or by search.

    Args:
        reference: The reference given in the shortened result.
        offset: The character to start from, counted from 0.
        length: The most characters to read. By default, as many as fit.
        search: Plain text to find, in any case. Each match is listed with its offset.
    """
    return read_back(Limit(), reference, offset, length, search)


def read_back(limit: Limit, reference: Any, offset: Any, length: Any, search: Any) -> str:
    """The arguments are the model's, so any fault in them gets a message and never an exception."""
    with shield:
        try:
            offset, length = int(offset or 0), int(length or 0)
        except (TypeError, ValueError, OverflowError):
            return "Error: offset and length are whole numbers."
        if (text := _spill_files.read(str(reference).strip())) is None:
            return _UNKNOWN
        if not 0 <= offset < len(text) or length < 0:
            return f"Error: offset is from 0 to {len(text) - 1}, and length is above 0."
        limit = limit.or_budget(NAME)
        if search:
            return _search(text, offset, str(search), limit)
        return _range(text, offset, length or len(text), limit)
    return "Error: the stored result cannot be read. Repeat the first call with a narrower request."


def _range(text: str, offset: int, length: int, limit: Limit) -> str:
    wanted = text[offset : offset + length]

    def render(count: int) -> str:
        part = wanted[: head_end(wanted, count) or count]
        end = offset + len(part)
        extent = f"showing {offset}-{end} of {len(text)} characters."
        if end < len(text):
            return f"{part}\n{write_notice('paged', f'{extent} Next: offset={end}')}"
        return f"{part}\n{write_notice('none', extent)}"

    whole = render(len(wanted))
    return whole if limit.fits(whole) else limit.fullest(render, 1, len(wanted)) or _TOO_SMALL


def _search(text: str, offset: int, search: str, limit: Limit) -> str:
    if len(search) > _MAX_SEARCH_CHARS:
        return f"Error: search is at most {_MAX_SEARCH_CHARS} characters."
    pattern = re.compile(re.escape(search), re.IGNORECASE)
    matches = list(islice(pattern.finditer(text, offset), _MAX_MATCHES + 1))
    if not matches:
        return f"No matches from offset {offset} to the end, at {len(text)}."

    def render(around: int, count: int) -> str:
        lines = [_excerpt(text, match, around) for match in matches[:count]]
        if count < len(matches):
            notice = write_notice("paged", f"more matches. Next: offset={matches[count].start()}")
        else:
            notice = write_notice("none", f"matches: {count}.")
        return "\n".join([*lines, notice])

    for around in (_AROUND_CHARS, 0):
        if found := limit.fullest(partial(render, around), 1, min(len(matches), _MAX_MATCHES)):
            return found
    return _TOO_SMALL


def _excerpt(text: str, match: re.Match[str], around: int) -> str:
    before = text[max(0, match.start() - around) : match.start()].rpartition("\n")[2]
    after = text[match.end() : match.end() + around].partition("\n")[0]
    return f"offset {match.start() - len(before)}: {before}{match[0]}{after}"
