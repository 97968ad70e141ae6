"""Whether a result was cut, and what shows it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from toolscope.records import Truncation
from toolscope.settings import Notice

_MARKER = re.compile(r"\[[^\[\]\n]{0,80}truncated[^\[\]\n]{0,200}\]", re.IGNORECASE)


class Cut(NamedTuple):
    kind: Truncation = "none"
    evidence: str = ""  # "notice", "json_field" or "json_stops_short"
    original_size: float | None = None
    unit: str = ""


def find_cut(text: str, document: Any = None, notices: Sequence[Notice] = ()) -> Cut:
    """`document` is the text parsed, when it is a whole JSON object or array."""
    if _MARKER.search(text):
        return Cut("marked", "notice")
    if document is None and text.startswith(('{"', "[{")):
        try:
            msgspec.json.decode(text.encode("utf-8", "replace"))
        except (msgspec.DecodeError, RecursionError) as error:
            if "truncated" in str(error):
                return Cut("silent", "json_stops_short")
    return Cut()
