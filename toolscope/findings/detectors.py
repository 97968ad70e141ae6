"""Findings: named problems, each with its evidence, its fix and what the fix would have saved.

To add one, write a file with a `DETECTOR`, and name that file in `_DETECTORS`.
"""

from __future__ import annotations

from collections.abc import Iterable

from toolscope.findings import (
    base64_text,
    bloated,
    cache_miss,
    externalise,
    fields,
    loop,
    missing_count,
    not_caching,
    pretty_json,
    refetch,
    silent_truncation,
    size_creep,
    stall,
    tsv,
    unbounded_list,
    volatile,
)
from toolscope.findings.combine import size_of, total_saving
from toolscope.findings.evidence import Evidence, Seen, ToolEvidence
from toolscope.findings.finding import Finding, Saving

__all__ = ["Evidence", "Finding", "Saving", "Seen", "ToolEvidence", "find_all", "judge", "total_saving"]

_DETECTORS = [
    module.DETECTOR
    for module in (
        *(base64_text, bloated, cache_miss, externalise, fields, loop, missing_count, not_caching),
        *(pretty_json, refetch, silent_truncation, size_creep, stall, tsv, unbounded_list, volatile),
    )
]
_JUDGES = [each for detector in _DETECTORS for each in detector.judges]


def judge(seen: Seen) -> list[tuple[str, float]]:
    """Each saving that applies to one result, with the share of the result that it would remove."""
    return [verdict for each in _JUDGES if (verdict := each(seen))]


def find_all(evidence: Evidence, further: Iterable[Finding] = ()) -> list[Finding]:
    """The greatest saving first. `further` are findings that need more than the evidence, such as a replay."""
    found = [*(finding for detector in _DETECTORS for finding in detector.find(evidence)), *further]
    found.sort(key=lambda finding: (finding.tool, finding.kind, finding.cause))
    return sorted(found, key=lambda finding: size_of(finding.saving), reverse=True)
