"""Input that was paid for again: one finding for each cause of misses, and one where nothing is cached."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix, pays
from toolscope.plural import count
from toolscope.replay import adopt, choose
from toolscope.replay.policy import MENDABLE, Policy
from toolscope.store.queries.sums import CacheLoss

# A miss costs about ten times what carrying does, so a tenth of the tokens are worth a finding.
_MIN_SHARE_OF_INPUT = 0.001
_MIN_SHARE_OF_COST = 0.005
_LAST_TURNS_TOKENS = 4000

# For each cause: when it happens, the advice for someone who builds the requests, and that for a harness's user.
_CAUSES = {
    "idle": ("after a pause", "", ""),
    "model_changed": (
        "when the model changes",
        "Each model has its own cache. Keep one model for a conversation, or switch just after a compaction.",
        "Each model has its own cache. Keep one model for a session, or switch just after a compaction.",
    ),
    "compaction": (
        "at compactions",
        "When you compact, leave the system prompt and the tools as they are, so that they stay in the cache.",
        "",
    ),
    "definitions_changed": (
        "when the tool definitions change",
        "Send the same tools in the same order with every request. To restrict them, use `tool_choice`.",
        "Connect MCP servers before a session starts, and do not switch tools on or off in it.",
    ),
    "opening_changed": (
        "when the opening prompt changes",
        "Move whatever changes, such as a timestamp, out of the system prompt and into the newest message.",
        "Do not change the instructions, mode or output style in the middle of a session.",
    ),
    "history_edited": (
        "when earlier messages are edited",
        "If you clear old results, clear many at once and keep the edit.",
        "",
    ),
    "unknown": (
        "for no visible reason",
        "Check that the start of the request stays the same, and that a conversation stays with one provider "
        "and region. A client hook shows which part changed.",
        "",
    ),
}


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for loss in evidence.sample.cache_losses:
        if _is_costly(loss, evidence):
            yield _not_caching(loss, evidence) if loss["cause"] == NOT_CACHING else _miss(loss, evidence)


def _is_costly(loss: CacheLoss, evidence: AgentEvidence) -> bool:
    recorded = evidence.sample.recorded
    if loss["cost_usd"] is None:
        return loss["tokens"] >= _MIN_SHARE_OF_INPUT * recorded.input_tokens
    return loss["cost_usd"] > _MIN_SHARE_OF_COST * (recorded.input_usd or 0)


def _not_caching(loss: CacheLoss, evidence: AgentEvidence) -> Finding:
    advice, fix = _adopted(choose.first_cache(evidence.sample), evidence)
    return Finding(
        kind=NOT_CACHING,
        name="cache",
        tool="",
        title="Nothing is cached",
        evidence=f"{count(loss['calls'], 'model call')} paid in full for {loss['tokens']:,} tokens that the call "
        "before had just sent.",
        advice=advice
        or "Check that the provider, and any gateway in between, caches prompts, and that the start "
        "of the request never changes.",
        cost=FaultCost(usd=loss["cost_usd"]),
        fix=fix,
        example=loss["example"],
    )


def _miss(loss: CacheLoss, evidence: AgentEvidence) -> Finding:
    cause, harness = loss["cause"], evidence.sample.harness
    when, own_code, in_harness = _CAUSES[cause]
    said = (
        f"{count(loss['calls'], 'model call')} paid again for {loss['tokens']:,} tokens that the call before had "
        f"left in the cache (cause: {cause})."
    )
    advice, fix = own_code if harness.is_own_code else in_harness, None
    if cause == "idle":
        advice, fix = _adopted(choose.longer_cache(evidence.sample), evidence)
        if fix is None and harness.untried_cache:
            advice = f"{harness.untried_cache} {adopt.UNTRIED}"
        elif fix is None and (harness.is_own_code or harness.main_cache_key):
            why = choose.why_no_longer_cache(evidence.sample) or "A one-hour cache would not pay for itself."
            said += f" {why}"
    elif cause in MENDABLE and evidence.owns_tools:
        mended = Policy(mend=(cause,))
        fix = Fix(mended, lossless=True) if pays(mended, evidence, _MIN_SHARE_OF_COST / 2) else None
    elif cause == "unknown" and loss["tokens"] < _LAST_TURNS_TOKENS * loss["calls"]:
        said += " Misses this small can also mean that the provider had not yet stored the last turns."
    return Finding(
        kind="cache_miss",
        name="cache-1h" if cause == "idle" else f"cache-{cause}",
        tool="",
        title=f"The cache is missed {when}",
        evidence=said,
        advice=advice,
        cost=FaultCost(usd=loss["cost_usd"]),
        fix=fix,
        cause=cause,
        example=loss["example"],
    )


def _adopted(policy: Policy | None, evidence: AgentEvidence) -> tuple[str, Fix | None]:
    if policy is None:
        return "", None
    adoption = adopt.of_cache_policy(evidence.sample, policy)
    is_longer = "1h" in (policy.cache, policy.main_cache)
    risk = "Every write costs more, so it pays only while the pauses go on." if is_longer else ""
    fix = Fix(policy, risk, lossless=True, changes=adoption.changes)
    return adoption.advice, fix if adoption.tried else None
