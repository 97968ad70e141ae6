"""The totals in the `cost-state` row of Claude Code's log, and in the `result` row that it prints."""

from __future__ import annotations

from typing import Any

from toolscope.measure.usage import Usage, as_count, read_usage


def stated_usage(row: dict[str, Any], main_model: str) -> tuple[list[Usage], list[Usage]]:
    """By model: the totals, and the part of them that was used before this result's turn, if the row says.

    A resumed or forked conversation's totals go on from the earlier ones.
    """
    if "modelUsage" not in row:  # early releases print only the main model's
        return [read_usage({"model": main_model, "usage": row.get("usage") or {}})], []
    by_model = row["modelUsage"] or {}
    totals = [_total_usage(model, counts) for model, counts in by_model.items()]
    if (latest := row.get("model_usage_since_last_result")) is None:
        return totals, []
    return totals, [
        _total_usage(model, _less(counts, latest.get(model, {}))) for model, counts in by_model.items()
    ]


def _less(counts: dict[str, Any], part: dict[str, Any]) -> dict[str, int]:
    return {name: max(0, (as_count(counts[name]) or 0) - (as_count(part.get(name)) or 0)) for name in counts}


def _total_usage(model: str, counts: dict[str, Any]) -> Usage:
    stated = {
        **counts,
        "cache_write_1h_tokens": counts.get("cacheCreationEphemeral1hInputTokens"),
        "server_tool_use": {"web_search_requests": counts.get("webSearchRequests")},
    }
    return read_usage({"model": model, "usage": stated})
