"""The report's findings as figures: what each costs and saves, and a call that shows it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from urllib.parse import quote

from toolscope.errors import ToolscopeError
from toolscope.figures import dollars
from toolscope.findings.detectors import Found, find_all, together
from toolscope.findings.finding import Finding
from toolscope.replay.choose import unstated_cache_share
from toolscope.replay.memo import Memo
from toolscope.replay.policy import Policy
from toolscope.replay.sample import Estimate, Sample, break_even
from toolscope.replay.samples import Samples, added
from toolscope.report.data import Advice, ExampleCall, FindingFigures, SavingFigures
from toolscope.report.evidence import gather_evidence
from toolscope.report.summary import Summary
from toolscope.settings import Settings
from toolscope.store import applied
from toolscope.store.queries import Selection, tasks
from toolscope.store.queries import evidence as queries

ASSUMPTION = "Savings are replayed over the recorded runs, and assume that the agent takes the same steps."
# The harnesses whose settings `toolscope apply` can change.
_APPLICABLE = ("claude-code", "codex")
_MUCH_UNSTATED = 0.1


def advise(selection: Selection, settings: Settings, summary: Summary, memo: Memo) -> Advice:
    samples = Samples(selection, settings, memo=memo)
    found = find_all(
        gather_evidence(samples, settings, summary, reads_settings_files=True),
        applied.in_force(selection.reader),
    )
    everything = _total(found, samples)
    lossless = _total([one for one in found if one.finding.fix and one.finding.fix.lossless], samples)
    input_tokens, saved = samples.recorded.input_tokens, everything.saved
    measured = input_tokens and (saved.tokens or not saved.unbilled_tokens)
    return {
        "findings": _figures(selection, found, settings),
        "total_saving_tokens": _tokens(everything),
        "total_saving_usd": _usd(everything, samples.priced),
        "total_saving_share": round(saved.tokens / input_tokens, 4) if measured else None,
        "lossless_saving_tokens": _tokens(lossless),
        "lossless_saving_usd": _usd(lossless, samples.priced),
        "savings_assume": ASSUMPTION,
    }


class Promise:
    """The findings with these ids, or else all that can be applied.

    One store may serve several projects, so this includes those that are in force in one of them.
    """

    def __init__(self, selection: Selection, settings: Settings, ids: Collection[str]) -> None:
        found = find_all(gather_evidence(Samples(selection, settings), settings))
        applicable = [one for one in found if _is_applicable(one)]
        if unknown := set(ids) - {one.id for one in found}:
            known = ", ".join(one.id for one in applicable) or "none"
            raise ToolscopeError(f"There is no finding {min(unknown)!r}. Those that can be applied: {known}.")
        chosen = [one for one in found if one.id in ids] if ids else applicable
        self.findings, self._settings = _figures(selection, chosen, settings), settings
        self._policies = {one.id: one.finding.fix.policy for one in chosen if one.finding.fix}

    def saving_usd(self, findings: Iterable[FindingFigures], tasks: Selection) -> float | None:
        """What some of them together would have saved on these tasks."""
        samples = Samples(tasks, self._settings)
        policy = Policy.joined(self._policies[finding["id"]] for finding in findings)
        return _usd(samples.estimate(policy), samples.priced)


def _total(found: Sequence[Found], samples: Samples) -> Estimate:
    return added(
        together((one.finding for one in found if one.sample is sample), sample) for sample in samples.each
    )


def _tokens(estimate: Estimate) -> int:
    return round(estimate.saved.tokens + estimate.saved.unbilled_tokens)


def _usd(estimate: Estimate, priced: bool) -> float | None:
    """Unknown when all that it saves is in calls without usage or a price."""
    return (
        round(estimate.saved.usd, 6) + 0.0
        if priced and (estimate.saved.usd or not _tokens(estimate))
        else None
    )


def _saving(policy: Policy, sample: Sample) -> SavingFigures:
    estimate = sample.estimate(policy)
    return {"saving_tokens": _tokens(estimate), "saving_usd": _usd(estimate, sample.recorded.usd is not None)}


def _if_cached(policy: Policy, sample: Sample) -> str:
    """Input whose source does not say whether it was cached is priced as if it was not, and so is the saving."""
    saving, cached = sample.estimate(policy).saved.usd, Policy(cache="5m")
    if not saving or policy.only_caches or unstated_cache_share(sample.usage) < _MUCH_UNSTATED:
        return ""
    less = sample.estimate(Policy.joined((policy, cached))).saved.usd - sample.estimate(cached).saved.usd
    return f"The source does not say what was cached. With a cache, this saves {dollars(max(0, less))}."


def _is_applicable(found: Found) -> bool:
    return bool(found.finding.fix and found.finding.fix.changes) and found.sample.agent.stack in _APPLICABLE


def _figures(selection: Selection, found: Sequence[Found], settings: Settings) -> list[FindingFigures]:
    findings = [one.finding for one in found]
    names = tasks.names(selection, {finding.example for finding in findings})
    calls = queries.heaviest_calls(selection, {finding.example for finding in findings if finding.tool})
    misses = queries.misses(
        selection, {finding.example for finding in findings if finding.kind == "cache_miss"}
    )
    figures: list[FindingFigures] = []
    for one in found:
        finding, fix, estimate, recorded = one.finding, one.finding.fix, one.estimate, one.sample.recorded
        sampled = estimate and estimate.sampled_tasks and recorded.usd
        figures.append(
            {
                "id": one.id,
                "kind": finding.kind,
                "stack": one.sample.agent.stack,
                "service": one.sample.agent.service,
                "tool": finding.tool,
                "tools": [finding.tool, *finding.other_tools] if finding.tool else [],
                "operation": finding.operation,
                "cause": finding.cause,
                "title": finding.title,
                "cost_tokens": finding.cost.tokens,
                "cost_usd": None if finding.cost.usd is None else round(finding.cost.usd, 6),
                "policy": str(fix.policy) if fix else None,
                "lossless": bool(fix and fix.lossless),
                "saving_tokens": _tokens(estimate) if estimate else 0,
                "saving_usd": _usd(estimate, recorded.usd is not None) if estimate else None,
                "saving_usd_margin": round(estimate.margin_usd, 6) if estimate and sampled else None,
                "break_even_calls": break_even(fix.policy, estimate.saved, recorded)
                if fix and estimate
                else None,
                "if_fetched": _saving(fix.if_fetched, one.sample) if fix and fix.if_fetched else None,
                "evidence": finding.evidence,
                "advice": finding.advice,
                "risk": f"{fix.risk} {_if_cached(fix.policy, one.sample)}".strip() if fix else "",
                "applicable": _is_applicable(one),
                "changes": list(fix.changes) if fix else [],
                "example_task_id": names[finding.example][1],
                "example_variant": names[finding.example][0],
                "example_call": _example(_best_call(finding, calls) or _best_miss(finding, misses), settings),
            }
        )
    return figures


def trace_link(settings: Settings, trace_id: str | None, span_id: str | None) -> str | None:
    """The call's address in the user's own trace viewer."""
    template = settings.trace_url or ""
    if not trace_id or not template.lower().startswith(("http://", "https://")):
        return None
    link = template.replace("{trace_id}", quote(trace_id, safe="", errors="replace"))
    return link.replace("{span_id}", quote(span_id or "", safe="", errors="replace"))


def _best_call(finding: Finding, calls: Sequence[queries.ToolCallPlace]) -> queries.Place | None:
    own = (call for call in calls if (call["task_key"], call["tool"]) == (finding.example, finding.tool))
    return max(
        own,
        key=lambda call: (finding.example_flag in call["flags"], call["operation"] == finding.operation),
        default=None,
    )


def _best_miss(finding: Finding, misses: Sequence[queries.MissPlace]) -> queries.Place | None:
    return next(
        (miss for miss in misses if (miss["task_key"], miss["cause"]) == (finding.example, finding.cause)),
        None,
    )


def _example(place: queries.Place | None, settings: Settings) -> ExampleCall | None:
    return place and {
        "context": place["context"],
        "turn": place["turn"],
        "trace_id": place["trace_id"],
        "span_id": place["span_id"],
        "source": place["source"],
        "url": trace_link(settings, place["trace_id"], place["span_id"]),
    }
