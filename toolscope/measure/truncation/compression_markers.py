"""The markers that a compressing proxy, such as Headroom, leaves where it has dropped a part of a result."""

from __future__ import annotations

import re

from toolscope.measure.truncation.verdict import Cut, strongest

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


def cut_by_compression(text: str) -> Cut:
    """With a hash by which the rest can be fetched, the result is spilled."""
    cuts = [Cut("spilled", "notice")] if "<<ccr:" in text and _IN_PLACE.search(text) else []
    if " compressed to " in text or ": hash=" in text:
        for marker, _ in zip(_ON_A_LINE.finditer(text), range(_MAX_MARKERS), strict=False):
            cut = Cut("spilled" if re.search(_HANDLE, marker[0]) else "marked", "notice")
            if unit := _UNITS.get(marker["unit"]):
                cut = cut._replace(original_size=int(marker["size"]), unit=unit)
            cuts.append(cut)
    return strongest(cuts) if cuts else Cut()
