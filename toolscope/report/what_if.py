"""Replays one change to a tool over the recorded runs, as a row of `report --what-if`."""

from __future__ import annotations

from typing import Any

from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.reasons import check_names, why_nothing
from toolscope.replay.sample import quick_sample
from toolscope.report.headline import per_resolved, total
from toolscope.settings import Settings, load_settings
from toolscope.store.queries import Selection, tasks
from toolscope.store.queries import replay as queries

__all__ = ["WhatIf", "replay"]


def replay(selection: Selection, change: WhatIf, settings: Settings | None = None) -> dict[str, Any]:
    """The store sums the tokens over every task, also those without usage. The engine prices them."""
    check_names(selection, [change])
    variants, saved = tasks.by_variant(selection), queries.saved_tokens(selection, change)
    input_tokens = total(variants, "input_tokens")
    decided, resolved = total(variants, "decided_input_tokens"), total(variants, "resolved") or 0
    after = None if decided is None else max(0, decided - saved["decided"])
    calls = sum(row["model_calls"] + row["tool_calls"] for row in variants)
    saving_usd, sampled = _price(selection, settings or load_settings(), change, saved, calls)
    return {
        "tool": change.tool,
        "change": change.describe(),
        "saving_tokens": saved["everywhere"],
        "saving_usd": saving_usd,
        "saving_usd_sampled": sampled,
        "lossless": change.lossless,
        "share_of_input": round(min(1, saved["measured"] / input_tokens), 4) if input_tokens else None,
        "input_tokens_per_resolved_task": per_resolved(after, resolved),
        "reason": "" if saved["everywhere"] else why_nothing(selection, change),
    }


def _price(
    selection: Selection, settings: Settings, change: WhatIf, saved: dict[str, int], calls: int
) -> tuple[float | None, bool]:
    """The dollars saved, and whether they are estimated from a sample."""
    if not saved["everywhere"]:
        return (0.0 if quick_sample(selection, settings, calls).priced else None), False
    sample = quick_sample(selection, settings, calls, change)
    if not sample.priced:
        return None, False
    estimate = sample.estimate(Policy(what_ifs=(change,)))
    scale = saved["measured"] / estimate.saving_tokens if sample.partial and estimate.saving_tokens else 1
    return round(estimate.saving_usd * scale, 6), sample.partial
