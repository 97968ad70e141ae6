"""What several fixes would save together. No token, and no dollar, is counted twice."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.findings.evidence import Evidence
from toolscope.findings.finding import Finding, Saving


def size_of(saving: Saving) -> tuple[float, int]:
    """Money ranks first where it is known."""
    return saving.usd or 0, saving.tokens


def total_saving(findings: Sequence[Finding], evidence: Evidence) -> Saving:
    """A context policy overlaps every other fix, so it counts instead of them when it saves more."""
    lossless = [it for it in findings if it.lossless]
    policies = (it.saving for it in findings if it.scope == "context")
    return max((_together(findings, evidence), _together(lossless, evidence), *policies), key=size_of)


def _together(findings: Sequence[Finding], evidence: Evidence) -> Saving:
    removed = _removed(findings)
    return removed + _cheaper_sends(findings, evidence, removed)


def _removed(findings: Sequence[Finding]) -> Saving:
    """What loops and stalls waste, and each tool's best fix outside that waste."""
    best: dict[str, Saving] = {}
    for finding in findings:
        if finding.scope == "tool" and (saving := finding.saving).tokens:
            outside = saving.times(max(0, 1 - saving.in_loops / saving.tokens))
            best[finding.tool] = max(best.get(finding.tool, outside), outside, key=size_of)
    return sum((*best.values(), *(it.saving for it in findings if it.scope == "waste")), Saving())


def _cheaper_sends(findings: Sequence[Finding], evidence: Evidence, removed: Saving) -> Saving:
    """What a better use of the cache saves on the tokens that the other fixes leave."""
    total = Saving()
    for scope, gone in (("misses", removed.missed_tokens), ("caching", removed.measured_tokens)):
        losses = (it for it in evidence.cache if (it["cause"] == "not_caching") == (scope == "caching"))
        left = max(0, 1 - gone / max(1, sum(loss["tokens"] for loss in losses)))
        saving = sum((it.saving for it in findings if it.scope == scope), Saving())
        # The overlap is also no more than the removed sends cost, which is nothing where they have no price.
        left = max(left, 1 - (removed.usd or 0) / saving.usd) if saving.usd else left
        total += saving.times(left)
    return total
