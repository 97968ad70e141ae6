"""How to cap a tool's results, and whether that pays, given how often the model fetches the rest of what is cut."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from toolscope.findings.advice import already_guarded, instruction, size_instruction
from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.findings.finding import FaultCost, Fix, could_pay, pays
from toolscope.plural import count
from toolscope.replay.adopt import UNTRIED, by_settings
from toolscope.replay.choose import gentlest
from toolscope.replay.harnesses import HarnessLimit, change
from toolscope.replay.policy import Policy, SetLimit, WhatIf
from toolscope.replay.shrink import limit_on

SIZE_GUARDS = ("trim", "page", "spill", "refuse")
# A cut is not worth its risk for a smaller share of the bill.
_LEAST_GAIN = 0.02
# The sizes at which to try a harness's limit, in tokens.
_LIMITS = (10_000, 5000, 2000)
_CHARS_PER_TOKEN = 4
_REFILLS = "No cap is advised, since the context would only fill up again before the harness compacted it."


class Fetching(NamedTuple):
    """What the model did after the cuts in the recorded runs."""

    cuts: int
    fetched: int

    @property
    def percentage(self) -> int:
        return round(100 * self.fetched / self.cuts) if self.cuts else 0

    @property
    def cautious_percentage(self) -> int:
        """A few cuts say little, so they are counted with three more, of which one was fetched."""
        return max(self.percentage, round(100 * (self.fetched + 1) / (self.cuts + 3)))

    def describe(self) -> str:
        cuts = count(self.cuts, "cut")
        if self.fetched:
            often = f"as it seems to have after {self.fetched:,} of {cuts}"
            return f"The saving allows for the model fetching the rest, {often}."
        seen = f"it was not seen to after the {cuts} in these runs" if self.cuts else "these runs have no cut"
        return f"The saving assumes that the model does not fetch the rest; {seen}."

    def why_not(self) -> str:
        reason = "it would save too little to bear the model sometimes fetching the rest"
        if self.fetched:
            reason = f"the model seems to have fetched the rest after {self.fetched:,} of {count(self.cuts, 'cut')}"
        return f"No cap is advised, since {reason}."


def fetching(evidence: AgentEvidence, tools: Collection[str]) -> Fetching:
    """After the cuts in these tools' results, or in any tool's where they had none."""

    def after_cuts_of(names: Collection[str]) -> Fetching:
        left, fetched = (
            sum(row["calls"] for name in names for row in evidence.sums(name, kind))
            for kind in ("cut:left", "cut:fetched")
        )
        return Fetching(left + fetched, fetched)

    own = after_cuts_of(tools)
    return own if own.cuts else after_cuts_of([tool.name for tool in evidence.tools])


def changing(cut: WhatIf, fetch: int) -> Policy:
    return Policy(what_ifs=(replace(cut, fetch=fetch),))


def surviving(cuts: Iterable[Callable[[int], Policy]], seen: Fetching, evidence: AgentEvidence) -> Fix | None:
    """The gentlest of these cuts that gets most of the saving. Each makes its policy for a percentage of fetches.

    A cut is priced at the percentage that was seen, and must bear a few more.
    """
    sample = evidence.sample

    def at(cut: Callable[[int], Policy], percentage: int) -> Policy:
        policy = cut(percentage)
        refills = sample.harness.compaction.key and not policy.moves_compactions
        return replace(policy, refill=True) if refills else policy

    paying = {
        at(cut, seen.percentage): cut
        for cut in cuts
        if pays(at(cut, seen.percentage), evidence, _LEAST_GAIN)
        and pays(at(cut, seen.cautious_percentage), evidence, _LEAST_GAIN / 4)
    }
    if not paying:
        return None
    # A saving that is only in calls without usage has no gain to choose by.
    policy = gentlest(sample, list(paying), _LEAST_GAIN) or next(iter(paying))
    always = at(paying[policy], 100)
    risk, gain, least = seen.describe(), sample.gain(policy), sample.gain(always)
    if least <= 0 < gain:
        # Fetches add both calls and context, so the cost curves upwards and a straight line errs on the safe side.
        cancels = seen.percentage + (100 - seen.percentage) * gain / (gain - least)
        risk += f" Fetching it after about {cancels:.0f}% of cuts could cancel the saving."
    return Fix(policy, risk, if_fetched=always)


def cap_by_limit(
    tool: ToolEvidence, evidence: AgentEvidence, limit: HarnessLimit, cap: int, lines: str
) -> tuple[str, Fix | None]:
    """By the harness's own limit."""
    sample, setting = evidence.sample, limit.key[-1]
    seen = fetching(
        evidence, [one.name for one in evidence.tools if limit_on(sample.harness, one.name, setting)]
    )

    def limited(tokens: int, fetch: int) -> Policy:
        return Policy(limits=(SetLimit(setting, tokens * limit.units_per_token, fetch),))

    sizes = sorted(
        {max(cap, tokens) for tokens in _LIMITS if tokens < (tool.tool["max_tokens"] or 0)}, reverse=True
    )
    if (fix := surviving((partial(limited, size) for size in sizes), seen, evidence)) is None:
        why_not = _REFILLS if _is_undone_by_refilling(tool, evidence, cap) else seen.why_not()
        return f"{instruction(evidence, lines or size_instruction(tool.name, cap))} {why_not}", None
    values = ((limit.key, fix.policy.limits[0].value), *limit.also)
    adoption = by_settings(*(change(sample.agent.stack, key, value) for key, value in values))
    return adoption.advice, fix._replace(risk=f"{limit.risk} {fix.risk}", changes=adoption.changes)


def _is_undone_by_refilling(tool: ToolEvidence, evidence: AgentEvidence, cap: int) -> bool:
    if not evidence.sample.harness.compaction.key:
        return False
    cut = Policy(what_ifs=(WhatIf(tool.name, cap),))
    return evidence.sample.gain(replace(cut, refill=True)) < _LEAST_GAIN <= evidence.sample.gain(cut)


def cap_by_guard(tool: ToolEvidence, evidence: AgentEvidence, cap: int, lines: str) -> tuple[str, Fix | None]:
    if not evidence.can_change(tool):
        advice = instruction(evidence, lines or size_instruction(tool.name, cap))
        if untried := evidence.sample.harness.untried_limit:
            chars = cap * _CHARS_PER_TOKEN
            advice += f" Or: {untried.format(chars=chars, half_chars=chars // 2)} {UNTRIED}"
        return advice, None
    at_source = "Add filters and a default limit, or a tool that returns counts."
    at_source += f" {instruction(evidence, lines)}" if lines else ""
    if guarded := already_guarded(tool, *SIZE_GUARDS):
        return f"{guarded} {at_source}", None
    if tool.tool["truncated_calls"] > tool.tool["calls"] / 10:
        return f"It is cut already, so do not cut it more. {at_source}", None
    seen = fetching(evidence, [tool.name])
    fix = None
    if could_pay(FaultCost.of(tool.over_cap), evidence, _LEAST_GAIN):
        fix = surviving([partial(changing, WhatIf(tool.name, cap))], seen, evidence)
    if fix is None:
        return f"{at_source} {seen.why_not()}", None
    capped = f"`@guard.trim(max_tokens={cap})` caps it and tells the model so."
    if tool.over_mcp:
        capped = f"Start its server as `toolscope mcp --trim --max-tokens {cap} -- COMMAND`."
    risk = f"The model gets only the start of a longer result. {fix.risk}"
    return f"{capped} The better fix is at the source. {at_source}", fix._replace(risk=risk)
