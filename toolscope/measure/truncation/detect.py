"""Runs the steps that look for a cut, and picks the most telling answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from toolscope.measure.json_text import parse_json
from toolscope.measure.keywords import MARKER_WORDS, TABLE_WORDS, Scan, scan
from toolscope.measure.literals import DATA_START, parse_loosely, stops_short
from toolscope.measure.truncation.in_json_fields import FIELD_HINT, cut_in_fields
from toolscope.measure.truncation.in_long_strings import cut_in_footnote, cut_in_string_fields
from toolscope.measure.truncation.in_tables import cut_in_tables
from toolscope.measure.truncation.in_text import cut_in_notices
from toolscope.measure.truncation.markers import cut_by_compression, cut_in_own_notices
from toolscope.measure.truncation.notice_phrases import read_number
from toolscope.measure.truncation.verdict import Cut, strongest
from toolscope.measure.volatile import without_loop_warning
from toolscope.settings import Notice

_EDGE_CHARS = 400
_MAX_LOOSE_CHARS = 1_000_000
_QUOTE = re.compile("[\"']")
_REPR = re.compile(r"""["']|[A-Z]\w{1,40}\(\w{1,40}=""")
# An object under a heading or in a code fence.
_INTRODUCED = re.compile(r"""(?:[^{}="]{0,200}(?:\n|: ))?(?=\{\s*["'])""")


def find_cut(
    text: str, document: Any = None, notices: Sequence[Notice] = (), scanned: Scan | None = None
) -> Cut:
    """`document` is the text parsed, when it is a whole JSON object or array."""
    if text.startswith('"') and isinstance(inner := parse_json(text), str):
        text = inner
    for notice in notices:
        if match := re.search(notice.pattern, text):
            size = read_number(match.groupdict().get("size"))
            return Cut(notice.kind, "notice", size, "" if size is None else notice.unit)
    scanned = scan(text, scanned)
    if not scanned.words.isdisjoint(MARKER_WORDS):
        if (own := cut_in_own_notices(text)) is not None:
            return own
        if (compressed := cut_by_compression(text)).kind != "none":
            return compressed
    if document is None:
        text = without_loop_warning(text)
    _, folded, words = scan(text, scanned)
    is_data = document is not None or DATA_START.match(text) or (_REPR.match(text) and "\n" not in text)
    quote = _QUOTE.search(text) if is_data else None
    cut = cut_in_notices(text, folded, words, quote[0] if quote else "")
    if cut.kind == "none" and not words.isdisjoint(TABLE_WORDS):
        cut = cut_in_tables(text, folded, words, quoted=bool(quote))
    if document is None:
        if cut.kind == "none":
            cut = cut_in_footnote(text)
        if cut.kind == "none" and stops_short(text):
            return Cut("silent", "json_stops_short")
        document = _loose_document(text, folded)
    if cut.kind == "none" and document is not None:
        cut = cut_in_string_fields(document)
    if document is None or (stated := cut_in_fields(document)).kind == "none":
        return cut
    return strongest([stated, cut])


def _loose_document(text: str, folded: bytes) -> Any:
    """The object in a text that is not plain JSON, when its fields may tell of a cut."""
    end = text.rfind("}", -_EDGE_CHARS) + 1
    if not end or len(text) > _MAX_LOOSE_CHARS or not (start := _INTRODUCED.match(text)):
        return None
    if not FIELD_HINT.search(folded[:_EDGE_CHARS] + folded[-_EDGE_CHARS:]):
        return None
    body = text[start.end() : end]
    return parse_json(body) or parse_loosely(body)
