"""The model's earlier thinking, which is paid for as output and then carried by every later call."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.figures import percent
from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import FaultCost, Finding, matters
from toolscope.replay.adopt import UNTRIED

_LEAST_SHARE = 0.05
_CLEARING = (
    "With Claude, a `clear_thinking_20251015` edit in `context_management` drops earlier thinking, but each edit "
    f"breaks the cache. {UNTRIED}"
)


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    """No harness that was run has a setting that stops it being carried, so this is an observation."""
    sample = evidence.sample
    for row in evidence.parts:
        cost = FaultCost(row["billed_tokens"], row["cost_usd"])
        if row["part"] == "thinking" and matters(cost, evidence, _LEAST_SHARE):
            said = f"It is {percent(cost.tokens / sample.recorded.input_tokens)} of the input."
            if sample.harness.version:
                said += " The harness has no setting to drop it, short of a compaction."
            yield Finding(
                kind="carried_thinking",
                tool="",
                title="Earlier thinking is sent again with every call",
                evidence=said,
                advice=_CLEARING if evidence.owns_tools else "",
                cost=cost,
                example=row["example"],
            )
