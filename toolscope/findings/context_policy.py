"""A history that grows too long, and the gentlest way to mask or compact that gets most of the saving."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from toolscope.figures import dollars, percent
from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix
from toolscope.plural import count
from toolscope.replay import adopt, choose
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Sample

# What most people try first.
_PLAIN_MASKING = Policy(mask=10)


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    sample = evidence.sample
    if (policy := choose.context_policy(sample, choose.cache_policy(sample))) is None:
        return
    adoption = adopt.of_context_policy(sample, policy)
    carried = (FaultCost(tool.tool["carried_tokens"] or 0, tool.tool["cost_usd"]) for tool in evidence.tools)
    title = "Old results stay in the context for good"
    if policy.compact:
        title = "The context grows too long before it is compacted"
    said, fix = f"One model call's input reaches {sample.largest_input:,} tokens.", None
    if adoption.tried:
        said = _evidence(sample, policy)
        fix = Fix(policy, adopt.risk_of_context_policy(policy), changes=adoption.changes)
    yield Finding(
        kind="context_policy",
        name="compact" if policy.compact else "mask",
        tool="",
        title=title,
        evidence=said,
        advice=adoption.advice,
        cost=sum(carried, FaultCost()),
        fix=fix,
        example=sample.estimate(policy).example,
    )


def _evidence(sample: Sample, policy: Policy) -> str:
    saved = sample.estimate(policy).saved
    edits = count(round(saved.edits), "compaction" if policy.compact else "edit")
    removed = percent(saved.tokens / sample.recorded.input_tokens)
    among_others = sample.agent.service and sample.agent.selection.filter.stack is not None
    only = f" --service {shlex.quote(sample.agent.service)}" if among_others else ""
    said = f"`toolscope replay {policy}{only}` removes {removed} of the input tokens, with {edits}."
    if policy.mask is not None and (loss := -sample.estimate(_PLAIN_MASKING).saved.usd) > 0:
        said += f" Masking before every call would instead cost {dollars(loss)} more than today."
    return said
