"""The notices that toolscope's guards write. They name their kind, so a user's wording cannot mislead."""

from __future__ import annotations

import re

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
