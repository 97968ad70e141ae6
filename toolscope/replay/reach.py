"""What a policy acts on, so that a sample is drawn only from the tasks that have it."""

from __future__ import annotations

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.replay.harnesses import Harness
from toolscope.replay.opening import SKILL_PREFIX
from toolscope.replay.policy import Policy, WhatIf
from toolscope.store.queries.replay import Reach

# A provider may count this many tokens for one of ours.
_GREATEST_SCALE = 2
_VERDICTS = {
    "tsv": "format",
    "minify": "format",
    "no_base64": "base64",
    "no_loops": "loop",
    "no_silent_cuts": "loop",
}


def reaches_of(policy: Policy, harness: Harness) -> list[Reach]:
    """Every task in which the policy changes anything has one of these."""
    reaches = [reach for change in policy.what_ifs for reach in _reaches_of_tool(change)]
    for given in policy.limits:
        for limit in harness.limits:
            if limit.key[-1] == given.setting and limit.chars_per_unit:
                reaches.append(Reach("chars", int(given.value * limit.chars_per_unit)))
            elif limit.key[-1] == given.setting:
                reaches.append(Reach("tokens", given.value // _GREATEST_SCALE))
    if policy.rewritten:
        reaches.append(Reach("input"))
    if policy.cap is not None:
        reaches.append(Reach("tokens", policy.cap))
    if policy.mask is not None:
        reaches.append(Reach("many_results", policy.mask + policy.every))
    if policy.compact is not None:
        reaches.append(Reach("long_contexts", harness.compaction.earliest(policy.compact)))
    if policy.cache or policy.main_cache:
        reaches += (Reach("uncached"), Reach("misses", name="idle"), Reach("misses", name=NOT_CACHING))
    if policy.instructions is not None:
        reaches.append(Reach("instructions", policy.instructions))
    names = ("skills" if name.startswith(SKILL_PREFIX) else name for name in policy.without)
    reaches += (Reach("opening", name=name) for name in dict.fromkeys(names))
    if NOT_CACHING in policy.mend:
        reaches.append(Reach("stated_uncached"))
    return reaches + [Reach("misses", name=cause) for cause in policy.mend]


def _reaches_of_tool(change: WhatIf) -> list[Reach]:
    if change.cap is not None:
        return [Reach("tokens", change.cap, tool=change.tool)]
    if change.rows is not None:
        return [Reach("rows", change.rows, tool=change.tool)]
    if change.drop:
        return [Reach("field", name=name, tool=change.tool) for name in change.drop]
    return [Reach("verdict", name=_VERDICTS[change.form], tool=change.tool)]
