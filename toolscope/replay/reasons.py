"""Says why a policy costs more or saves nothing, and refuses one that names what the runs do not have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from toolscope.errors import ToolscopeError
from toolscope.figures import dollars
from toolscope.measure.fields import fields_named
from toolscope.plural import count
from toolscope.replay.choose import NOTABLE_SHARE
from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.samples import Samples
from toolscope.replay.shrink import shrinks_results
from toolscope.replay.task import Saving
from toolscope.store.queries import Selection, tools
from toolscope.store.queries import replay as queries

_NAMES_SHOWN = 20


def check_names(selection: Selection, changes: Sequence[WhatIf]) -> None:
    names = queries.tool_names(selection) if changes else []
    for change in changes:
        if change.tool and change.tool not in names:
            known = ", ".join(names[:_NAMES_SHOWN]) or "none"
            raise ToolscopeError(f"There is no tool {change.tool!r}. Tools: {known}.")
        fields = [row["field"] for row in tools.fields(selection, change.tool)] if change.drop else []
        if missing := [name for name in change.drop if not fields_named(fields, [name])]:
            known = ", ".join(fields) or "none were seen"
            raise ToolscopeError(f"{change.tool} has no field {missing[0]!r}. Its fields: {known}.")


def explain(samples: Samples, policy: Policy, saved: Saving, verdict: str | None) -> str:
    if verdict == "trap":
        return " ".join(_why_dearer(samples, policy, saved))
    if verdict == "no_change":
        idle = (why_nothing(samples.selection, change) for change in policy.what_ifs)
        return " ".join([*idle, *_why_unchanged(samples, policy, saved)])
    return if_refilled(samples, policy)


def if_refilled(samples: Samples, policy: Policy) -> str:
    """What a plain cut comes to where the harness would compact later for it. Empty where that changes little."""
    if policy.moves_compactions or not shrinks_results(policy):
        return ""
    refilled = replace(policy, refill=True)
    lost = sum(
        sample.estimate(policy).saved.usd - sample.estimate(refilled).saved.usd
        for sample in samples.each
        if sample.harness.compaction.key
    )
    if abs(lost) <= NOTABLE_SHARE * (samples.recorded.input_usd or 0):
        return ""
    left = samples.estimate(policy).saved.usd - lost
    saving = dollars(left) if left > 0 else "nothing"
    return (
        "This keeps each compaction at the step where it happened. The harness compacts at a size, so it would let "
        f"the context fill up again, and the cut then saves {saving}. Add +refill to price it that way."
    )


def why_nothing(selection: Selection, change: WhatIf) -> str:
    if not change.tool:
        return "No result is JSON that has a shorter form."
    sizes = queries.tool_sizes(selection, change.tool)
    if (largest := sizes["max_tokens"]) is None:
        return f"The size of {change.tool}'s results is not known."
    if change.cap is not None and largest <= change.cap:
        return f"No result of {change.tool} is over {change.cap:,} tokens: the largest has {largest:,}."
    if change.kind == "no_loops":
        return f"{change.tool} has no loop, unless a silent cut caused it: {change.tool}:no_silent_cuts prices those."
    if change.kind == "no_silent_cuts":
        return f"No silent cut of {change.tool} caused a loop."
    if change.kind == "minify":
        return f"No result of {change.tool} is JSON that has a shorter form."
    if change.kind == "tsv" and not sizes["tables"]:
        nested = f" Its rows are nested or mixed, so try {change.tool}:minify." if sizes["lists"] else ""
        return f"No result of {change.tool} is a list of flat, uniform rows, which TSV needs.{nested}"
    if change.kind == "tsv" and not sizes["smaller_tables"]:
        return f"The rows of {change.tool} are no smaller as TSV."
    return f"The results of {change.tool} that this would change were not sent in any replayed model call."


def _why_dearer(samples: Samples, policy: Policy, saved: Saving) -> Iterator[str]:
    edits = round(saved.edits)
    shortens = shrinks_results(policy) or policy.shortens_opening
    if shortens and policy.moves_compactions and any(line.compacted_at for line in samples.timelines()):
        yield "It puts off the harness's own compactions, so the context stays large for longer."
    if policy.mask is not None and edits and saved.tokens > 0:
        yield f"It makes {count(edits, 'edit')}, and an edit breaks the cache for all that follows it."
    elif policy.mask is not None and edits:
        yield "The results are smaller than their placeholders."
    if policy.compact is not None and edits:
        yield "The summaries cost more than the shorter contexts save."
    if policy.rewritten and saved.tokens < 0:
        yield "The cut makes the results longer."
    if any(cut.fetch for cut in policy.what_ifs) or policy.limits:
        yield "Notices, and any further calls for the rest of a result, count against what the cuts save."
    if "1h" in (policy.cache, policy.main_cache):
        yield "Every write costs more, and too few pauses last between five minutes and an hour."
    elif policy.cache:
        yield "Too little of what is written is read again within five minutes."


def _why_unchanged(samples: Samples, policy: Policy, saved: Saving) -> Iterator[str]:
    lines = list(samples.timelines())
    largest = max(sample.largest_input for sample in samples.each)
    if saved.tokens >= 1:
        yield "The calls that it changes have no price, or it changes too little to show."
        return
    if policy.compact is not None:
        if largest <= policy.compact:
            yield f"No call's input passes {policy.compact:,} tokens: the largest is {largest:,}."
        else:
            yield "The contexts that pass it are little more than their opening prompt."
    if policy.mask is not None:
        most, due = max((len(line.stays) for line in lines), default=0), policy.mask + policy.every
        if most < due:
            yield f"No context holds {count(due, 'result')}: the most is {most:,}."
        else:
            yield f"No call with that many results has enough input: the largest is {largest:,} tokens."
    if policy.cap is not None:
        size = max((stay.tokens or 0 for line in lines for stay in line.stays), default=0)
        yield f"No result that was sent is over {policy.cap:,} tokens: the largest has {size:,}."
    if policy.rewritten:
        yield "The cut shortens no result that was sent."
    if policy.limits:
        yield "No result in the runs of a harness that has this setting is over its limit."
    if policy.shortens_opening:
        yield "No logged opening prompt has what it would leave out."
    if policy.cache and not samples.priced:
        yield "Caching changes the price of tokens, not their number."
    elif policy.cache:
        cached = any(line.setup.cached for line in lines)
        yield (
            "The runs are cached that well already."
            if cached
            else "A cache would not lower these calls' price."
        )
