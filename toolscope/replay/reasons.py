"""Says why a policy costs more or saves nothing, and refuses one that names what the runs do not have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.sample import Estimate, Sample
from toolscope.store.queries import Selection, tools
from toolscope.store.queries import replay as queries

_NAMES_SHOWN = 20


def check_names(selection: Selection, changes: Sequence[WhatIf]) -> None:
    names = queries.tool_names(selection) if changes else []
    for change in changes:
        if change.tool not in names:
            known = ", ".join(names[:_NAMES_SHOWN]) or "none"
            raise ToolscopeError(f"There is no tool {change.tool!r}. Tools: {known}.")
        fields = [row["field"] for row in tools.fields(selection, change.tool)] if change.drop else []
        if missing := [name for name in change.drop if name not in fields]:
            known = ", ".join(fields) or "none were seen"
            raise ToolscopeError(f"{change.tool} has no field {missing[0]!r}. Its rows' fields: {known}.")


def explain(
    selection: Selection, sample: Sample, policy: Policy, estimate: Estimate, verdict: str | None
) -> str:
    if verdict == "trap":
        return " ".join(_why_dearer(policy, estimate))
    if verdict == "no_change":
        idle = (why_nothing(selection, change) for change in policy.what_ifs)
        return " ".join([*idle, *_why_unchanged(sample, policy, estimate)])
    return ""


def why_nothing(selection: Selection, change: WhatIf) -> str:
    sizes = queries.tool_sizes(selection, change.tool)
    if (largest := sizes["max_tokens"]) is None:
        return f"The size of {change.tool}'s results is not known."
    if change.cap is not None and largest <= change.cap:
        return f"No result of {change.tool} is over {change.cap:,} tokens: the largest has {largest:,}."
    if change.lossless and not sizes["tables"]:
        return f"No result of {change.tool} is a list of flat, uniform rows, which TSV needs."
    if change.lossless and not sizes["smaller_tables"]:
        return f"The rows of {change.tool} are no smaller as TSV."
    return f"The results of {change.tool} that this would change were not sent in any replayed model call."


def _why_dearer(policy: Policy, estimate: Estimate) -> Iterator[str]:
    edits = round(estimate.totals.edits)
    if policy.mask is not None and edits and estimate.saving_tokens > 0:
        yield f"It makes {count(edits, 'edit')}, and an edit breaks the cache for all that follows it."
    elif policy.mask is not None and edits:
        yield "The results are smaller than their placeholders."
    if policy.compact is not None and edits:
        yield "The summaries cost more than the shorter contexts save."
    if policy.cache == "1h":
        yield "Every write costs more, and too few pauses last between five minutes and an hour."
    elif policy.cache:
        yield "Too little of what is written is read again within five minutes."


def _why_unchanged(sample: Sample, policy: Policy, estimate: Estimate) -> Iterator[str]:
    lines = list(sample.timelines())
    largest = max(step.input for _, step in sample.steps())
    if estimate.saving_tokens >= 1:
        yield "The calls that it changes have no price, or it changes too little to show."
        return
    if policy.compact is not None:
        if largest <= policy.compact:
            yield f"No call's input passes {policy.compact:,} tokens: the largest is {largest:,}."
        else:
            yield "The contexts that pass it are little more than their opening prompt."
    if policy.mask is not None:
        most, due = max(len(line.stays) for line in lines), policy.mask + policy.every
        if most < due:
            yield f"No context holds {count(due, 'result')}: the most is {most:,}."
        else:
            yield f"No call with that many results has enough input: the largest is {largest:,} tokens."
    if policy.cap is not None:
        size = max((stay.tokens or 0 for line in lines for stay in line.stays), default=0)
        yield f"No result that was sent is over {policy.cap:,} tokens: the largest has {size:,}."
    if policy.cache and not sample.priced:
        yield "Caching changes the price of tokens, not their number."
    elif policy.cache:
        cached = any(line.cached for line in lines)
        yield (
            "The runs are cached that well already."
            if cached
            else "A cache would not lower these calls' price."
        )
