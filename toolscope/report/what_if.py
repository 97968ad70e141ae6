"""One change to a tool, replayed over the recorded runs, as a row of `report --what-if`."""

from __future__ import annotations

from typing import Any

from toolscope.replay.policy import Policy, WhatIf
from toolscope.replay.reasons import check_names, if_refilled, why_nothing
from toolscope.replay.samples import Samples
from toolscope.report.headline import per_resolved, total
from toolscope.settings import Settings
from toolscope.store.queries import Selection, tasks


def what_if(selection: Selection, change: WhatIf, settings: Settings) -> dict[str, Any]:
    check_names(selection, [change])
    samples, policy = Samples(selection, settings), Policy(what_ifs=(change,))
    estimate, recorded, variants = samples.estimate(policy), samples.recorded, tasks.by_variant(selection)
    saved, decided = estimate.saved, total(variants, "decided_input_tokens")
    after = None if decided is None else max(0, decided - round(saved.decided_tokens))
    tokens = round(saved.tokens + saved.unbilled_tokens)
    # What is saved only in calls without usage has no known price.
    priced = samples.priced and (saved.usd or not tokens)
    return {
        "tool": change.tool,
        "change": change.describe(),
        "saving_tokens": tokens,
        "saving_usd": round(saved.usd, 6) if priced else None,
        "saving_usd_sampled": estimate.sampled_tasks > 0,
        "lossless": change.lossless,
        "break_even_calls": samples.break_even(policy),
        "share_of_input": round(saved.tokens / recorded.input_tokens, 4) if recorded.input_tokens else None,
        "input_tokens_per_resolved_task": per_resolved(after, total(variants, "resolved") or 0),
        "reason": if_refilled(samples, policy) if tokens else why_nothing(selection, change),
    }
