"""Cuts that name themselves: the notices of toolscope's guards, and the markers of a compressing proxy.

A guard's notice states its kind, so a user's wording cannot mislead.
"""

from __future__ import annotations

import re
from itertools import islice

from toolscope.measure.truncation.verdict import Cut, strongest
from toolscope.records import MAX_COUNT, Truncation

_WORDS: dict[Truncation, str] = {
    "marked": "truncated",
    "paged": "paged",
    "spilled": "spilled",
    "none": "complete",
}
_KINDS = {word: kind for kind, word in _WORDS.items()}
_OPENING = "[toolscope: "
# On a line of its own, or as the value of a `notice` field, in JSON or as `guard.minify` writes it.
_NOTICE = re.compile(
    rf"""\[toolscope: (?:(?<![^\n].{{12}})|(?<=notice["']:["'].{{12}})|(?<=notice["']: ["'].{{12}})"""
    r"""|(?<=notice=".{12}))"""
    rf"({'|'.join(_KINDS)})[.,] ?(?:showing [\d-]+ of (\d{{1,13}}) (rows|characters))?"
)
_HANDLE = r"\bRetrieve \w{1,10}: hash=[0-9a-f]{12}"
_COUNTS = r"(?P<size>\d{1,12}) (?P<unit>[a-z]{3,12}) compressed to \d"
# It has a line to itself, in text or in a JSON string. A mention in code or prose has not.
_ON_A_LINE = re.compile(
    rf"(?:^|\\n)\[(?:{_COUNTS}|(?=[^\[\]\n]{{0,300}}{_HANDLE}))[^\[\]\n]{{0,400}}\]", re.MULTILINE
)
# In JSON and tables, this stands in the place of a value or of rows.
_IN_PLACE = re.compile(r"<<ccr:[0-9a-f]{12,64}(?:[ ,][\w,. ]{0,60})?>>(?!`)")
_UNITS = {"lines": "lines", "items": "rows", "rows": "rows", "matches": "rows", "results": "rows"}
_MAX_MARKERS = 8


def write_notice(kind: Truncation, text: str) -> str:
    """A `text` that starts "showing 3 of 40 rows" (or characters) gives the original size."""
    return f"{_OPENING}{_WORDS[kind]}, {text}]"


def cut_in_own_notices(text: str) -> Cut | None:
    cuts = []
    for notice in _NOTICE.finditer(text):
        kind, size, unit = _KINDS[notice[1]], int(notice[2] or 0), notice[3]
        if kind == "none":
            cuts.append(Cut())
        elif 0 < size <= MAX_COUNT:
            cuts.append(Cut(kind, "notice", size, "rows" if unit == "rows" else "chars"))
        else:
            cuts.append(Cut(kind, "notice"))
    return strongest(cuts) if cuts else None


def cut_by_compression(text: str) -> Cut:
    """By a proxy such as Headroom. With a hash by which the rest can be fetched, the result is spilled."""
    cuts = [Cut("spilled", "notice")] if "<<ccr:" in text and _IN_PLACE.search(text) else []
    if " compressed to " in text or ": hash=" in text:
        for marker in islice(_ON_A_LINE.finditer(text), _MAX_MARKERS):
            cut = Cut("spilled" if re.search(_HANDLE, marker[0]) else "marked", "notice")
            if unit := _UNITS.get(marker["unit"]):
                cut = cut._replace(original_size=int(marker["size"]), unit=unit)
            cuts.append(cut)
    return strongest(cuts)
