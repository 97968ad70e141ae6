"""Findings: named problems, each with its evidence, its fix and what the fix would have saved.

To add one, write a file with a `find`, and name that in `_FINDERS`.
"""

from __future__ import annotations

from collections.abc import Iterable

from toolscope.findings import (
    base64_text,
    bloated,
    cache_miss,
    fields,
    loop,
    not_caching,
    refetch,
    result_faults,
    silent_truncation,
    size_creep,
    stall,
)
from toolscope.findings.combine import size_of, total_saving
from toolscope.findings.evidence import Evidence, ToolEvidence
from toolscope.findings.finding import Finding, Saving

__all__ = ["Evidence", "Finding", "Saving", "ToolEvidence", "find_all", "total_saving"]

_FINDERS = (
    base64_text.find,
    bloated.find,
    cache_miss.find,
    fields.find,
    loop.find,
    not_caching.find,
    refetch.find,
    result_faults.find,
    silent_truncation.find,
    size_creep.find,
    stall.find,
)


def find_all(evidence: Evidence, further: Iterable[Finding] = ()) -> list[Finding]:
    """The greatest saving first. `further` are findings that need more than the evidence, such as a replay."""
    found = [*(finding for find in _FINDERS for finding in find(evidence)), *further]
    found.sort(key=lambda finding: (finding.tool, finding.kind, finding.cause))
    return sorted(found, key=lambda finding: size_of(finding.saving), reverse=True)
