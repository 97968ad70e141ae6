"""Cuts that no words report: an ellipsis with only the full size, and a JSON string that breaks off."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from toolscope.measure.literals import stops_short
from toolscope.measure.truncation.notice_phrases import read_number
from toolscope.measure.truncation.verdict import Cut, strongest

_TAIL_CHARS = 80
_FOOTNOTE = re.compile(
    r"(?:\.\.\.|…)\s{0,3}[\[(<] ?(?:(?:total|full|original)(?: size| length)?:? |of )?(\d[\d,]{0,14}) ?"
    r"(char|byte|line)(?:acter)?s?(?: total| in total| in all| long)? ?[\])>]\s*\Z",
    re.IGNORECASE,
)
_MIN_FIELD_CHARS = 200
_MAX_FIELDS = 50
_FIELD_DEPTH = 3
_BREAKS_OFF = re.compile(r"[\w ,]")


def cut_in_footnote(text: str) -> Cut:
    """`... (36417 characters)` after fewer characters than that. A smaller number describes something else."""
    if not (note := _FOOTNOTE.search(text, max(0, len(text) - _TAIL_CHARS))):
        return Cut()
    size, unit = read_number(note[1]), f"{note[2].lower()}s"
    last_line = text[text.rfind("\n", 0, note.start()) + 1 : note.start()]
    kept = text.count("\n", 0, note.start()) + 1 if unit == "lines" else note.start()
    # "Downloading a.zip... (52000 bytes)" is a report of progress.
    reports_progress = len(last_line) < _TAIL_CHARS and re.match(r"\s*[A-Z][a-z]+ing\b", last_line)
    return Cut("marked", "notice", size, unit) if size and size > kept and not reports_progress else Cut()


def cut_in_string_fields(document: Any) -> Cut:
    """Only the envelope's fields count: those of rows are data, and are often excerpts by design."""
    return strongest(list(map(_cut_in_string, _strings(document, _FIELD_DEPTH))))


def _cut_in_string(text: str) -> Cut:
    if (cut := cut_in_footnote(text)).kind != "none":
        return cut
    if stops_short(text):
        return Cut("silent", "json_stops_short")
    kept = text.removesuffix("...").removesuffix("…")
    if kept != text and (_is_limit(len(kept)) or _is_limit(len(text))):
        return Cut("silent", "field_stops_short")
    # Text without spaces, such as base64 or a hash, has a round length by design.
    if _is_limit(len(text)) and _BREAKS_OFF.match(text[-1]) and " " in text[-_MIN_FIELD_CHARS:].strip():
        return Cut("silent", "field_stops_short")
    return Cut()


def _is_limit(chars: int) -> bool:
    return chars % 1000 == 0 or chars % 1024 == 0 or chars == 500


def _strings(value: Any, depth: int) -> Iterator[str]:
    if not isinstance(value, dict) or not depth or len(value) > _MAX_FIELDS:
        return
    for field in value.values():
        if type(field) is dict:
            yield from _strings(field, depth - 1)
        # Some frameworks send a tool's whole text as `{"result": text}`.
        elif type(field) is str and field and (len(field) >= _MIN_FIELD_CHARS or len(value) == 1):
            yield field
