"""Finds what is wrong with one agent, and what its fixes save together.

To add a finding, write a file with a `find`, and name it in `_FINDERS`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from toolscope.findings import (
    base64_text,
    bloated,
    cache,
    context_policy,
    fields,
    formats,
    opening,
    refetch,
    result_faults,
    size_creep,
    stuck,
    thinking,
)
from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import Finding, Fix
from toolscope.measure import identity_hash
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Estimate, Sample

_FINDERS = (
    *(base64_text, bloated, cache, context_policy, fields, formats),
    *(opening, refetch, result_faults, size_creep, stuck, thinking),
)
_ID_CHARS = 48
_LEAST_LEFT = 0.1


class Found(NamedTuple):
    """A finding, with the agent that it is about."""

    id: str
    finding: Finding
    sample: Sample

    @property
    def estimate(self) -> Estimate | None:
        return self.sample.estimate(self.finding.fix.policy) if self.finding.fix else None


def find_all(agents: Iterable[AgentEvidence], applied: Collection[str] = ()) -> list[Found]:
    """The fixes by their saving, and then the observations by their cost. `applied` are ids to leave out."""
    found: dict[str, Found] = {}
    for evidence in agents:
        findings = [
            finding
            for finder in _FINDERS
            for finding in finder.find(evidence)
            if not _is_in_force(finding, evidence) and _id(finding, evidence.sample) not in applied
        ]
        for finding in _compatible(_worth_their_risk(findings, evidence.sample), evidence.sample):
            name = _id(finding, evidence.sample, taken=found)
            found[name] = Found(name, finding, evidence.sample)
    return sorted(found.values(), key=lambda one: (_size(one.finding, one.sample), one.id), reverse=True)


def together(findings: Iterable[Finding], sample: Sample) -> Estimate:
    """One agent's fixes, replayed as one policy, so that nothing is saved twice."""
    return sample.estimate(Policy.joined(finding.fix.policy for finding in findings if finding.fix))


def _size(finding: Finding, sample: Sample) -> tuple[bool, float, float]:
    """Money ranks first where it is known."""
    if finding.fix is None:
        return False, finding.cost.usd or 0, finding.cost.tokens
    saved = sample.estimate(finding.fix.policy).saved
    return True, saved.usd, saved.tokens + saved.unbilled_tokens


def _is_in_force(finding: Finding, evidence: AgentEvidence) -> bool:
    """Runs from before a setting was changed still show the fault."""
    changes = finding.fix.changes if finding.fix else ()
    return bool(changes) and all(map(evidence.is_in_force, changes))


def _worth_their_risk(findings: Sequence[Finding], sample: Sample) -> list[Finding]:
    """A fix that loses something becomes an observation where the lossless ones leave it next to nothing to save."""
    lossless = Policy.joined(one.fix.policy for one in findings if one.fix and one.fix.lossless)

    def is_needless(fix: Fix | None) -> bool:
        if fix is None or fix.lossless or lossless == Policy():
            return False
        added = sample.estimate(Policy.joined((lossless, fix.policy))).saved.tokens
        left = added - sample.estimate(lossless).saved.tokens
        return left < _LEAST_LEFT * sample.estimate(fix.policy).saved.tokens

    advice = "The lossless fixes remove nearly all of this."
    return [replace(one, fix=None, advice=advice) if is_needless(one.fix) else one for one in findings]


def _compatible(findings: Sequence[Finding], sample: Sample) -> list[Finding]:
    """Where the fixes together would save less than the best alone, those that do the harm become observations."""

    def saving(chosen: Sequence[Finding]) -> tuple[float, float]:
        """The least and the most that they save."""
        estimate = together(chosen, sample)
        return estimate.saved.usd - estimate.margin_usd, estimate.saved.usd + estimate.margin_usd + 1e-9

    ranked = sorted(findings, key=lambda finding: _size(finding, sample), reverse=True)
    if saving(ranked)[1] >= saving(ranked[:1])[0]:
        return ranked
    kept: list[Finding] = []
    for finding in ranked:
        harms = saving([*kept, finding])[1] < saving(kept)[0]
        advice = "Its fix would cost more than it saves once the larger fixes are made."
        kept.append(replace(finding, fix=None, advice=advice) if harms else finding)
    return kept


def _id(finding: Finding, sample: Sample, taken: Collection[str] = ()) -> str:
    """It is made of names alone, so it stays the same while the figures and the advised value change."""
    names = (sample.agent.name, finding.name or f"{finding.kind}-{finding.tool}")
    plain = "-".join(re.findall("[a-z0-9]+", "-".join(names).lower()))
    if len(plain) <= _ID_CHARS and plain not in taken:
        return plain
    mark = identity_hash(repr((sample.agent.stack, *names, finding.tool))) % 16**6
    return f"{plain[: _ID_CHARS - 7].rstrip('-')}-{mark:06x}"
