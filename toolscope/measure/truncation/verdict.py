"""What is known of a result's truncation."""

from __future__ import annotations

from typing import NamedTuple

from toolscope.records import Truncation

# When a result shows several, the one that tells the model most stands.
_RANK = ("none", "silent", "marked", "paged", "spilled")


class Cut(NamedTuple):
    kind: Truncation = "none"
    evidence: str = ""  # "notice", "json_field", "json_stops_short" or "field_stops_short"
    original_size: float | None = None
    unit: str = ""


def strongest(cuts: list[Cut]) -> Cut:
    """The most telling of these, with the size from another when it states none itself."""
    if len(cuts) < 2:
        return cuts[0] if cuts else Cut()
    ranked = sorted(cuts, key=lambda cut: -_RANK.index(cut.kind))
    sized = next((cut for cut in ranked if cut.original_size is not None), ranked[0])
    return Cut(ranked[0].kind, ranked[0].evidence, sized.original_size, sized.unit)
