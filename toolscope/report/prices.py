"""Sums of dollars, which are unknown, not zero, when nothing in them has a price."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.report.data import Bill, Cache, CacheCause
from toolscope.store.queries.costs import UsageSums
from toolscope.store.queries.sums import CacheLoss


def total_usd(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known), 6) + 0.0 if known else None  # adding 0.0 makes -0.0 plain


def input_usd(usage: Sequence[UsageSums]) -> float | None:
    return total_usd(
        usd
        for row in usage
        for usd in (row["fresh_input_usd"], row["cache_read_usd"], row["cache_write_usd"])
    )


def bill(usage: Sequence[UsageSums]) -> Bill:
    output = total_usd(row["output_usd"] for row in usage)
    unpriced = {row["model"] for row in usage if not row["usage_gap"] and row["output_usd"] is None}
    searches = total_usd(row["search_usd"] for row in usage if row["output_usd"] is not None)
    return {
        "usd": total_usd((input_usd(usage), output, searches)),
        "fresh_input_usd": total_usd(row["fresh_input_usd"] for row in usage),
        "cache_read_usd": total_usd(row["cache_read_usd"] for row in usage),
        "cache_write_usd": total_usd(row["cache_write_usd"] for row in usage),
        "output_usd": output,
        "search_usd": searches,
        "unpriced_models": sorted(unpriced),
    }


def cache_read_share(usage: Sequence[UsageSums]) -> float | None:
    """Among the model calls that say how much of their input was cached."""
    stated = sum(row["cache_stated_tokens"] for row in usage)
    return round(sum(row["cache_read_tokens"] for row in usage) / stated, 4) if stated else None


def cache_figures(usage: Sequence[UsageSums], losses: Sequence[CacheLoss]) -> Cache:
    if (share := cache_read_share(usage)) is None:
        return {
            "read_share": None,
            "stated_share": None,
            "misses": None,
            "missed_tokens": None,
            "missed_usd": None,
            "causes": [],
        }
    misses = [loss for loss in losses if loss["cause"] != NOT_CACHING]
    causes = [_of_cause(cause, misses) for cause in dict.fromkeys(loss["cause"] for loss in misses)]
    nothing_lost = None if input_usd(usage) is None else 0.0
    return {
        "read_share": share,
        "stated_share": round(
            sum(row["cache_stated_tokens"] for row in usage) / sum(row["input_tokens"] for row in usage), 4
        ),
        "misses": sum(cause["misses"] for cause in causes),
        "missed_tokens": sum(cause["missed_tokens"] for cause in causes),
        "missed_usd": total_usd(loss["cost_usd"] for loss in misses) if misses else nothing_lost,
        "causes": causes,
    }


def _of_cause(cause: str, losses: Sequence[CacheLoss]) -> CacheCause:
    rows = [loss for loss in losses if loss["cause"] == cause]
    return {
        "cause": cause,
        "misses": sum(row["calls"] for row in rows),
        "missed_tokens": sum(row["tokens"] for row in rows),
        "missed_usd": total_usd(row["cost_usd"] for row in rows),
    }
