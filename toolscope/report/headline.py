"""The headline figures, for a selection and for each variant in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from toolscope.report.prices import bill_for
from toolscope.settings import Settings

Figures = Mapping[str, Any]


def total(rows: Iterable[Figures], key: str) -> int | None:
    """A sum that is unknown when all its terms are."""
    known = [row[key] for row in rows if row[key] is not None]
    return sum(known) if known else None


def per_resolved(decided_input_tokens: int | None, resolved: int) -> int | None:
    return round(decided_input_tokens / resolved) if resolved and decided_input_tokens is not None else None


def headline(variants: Sequence[Figures], usage: Sequence[Figures], settings: Settings) -> dict[str, Any]:
    """`variants` and `usage` are rows of `queries.tasks`."""

    def count(key: str) -> int:
        return total(variants, key) or 0

    tasks, resolved, failed = count("total"), count("resolved"), count("failed")
    return {
        "tasks": {
            "total": tasks,
            "resolved": resolved,
            "failed": failed,
            "unknown": tasks - resolved - failed,
        },
        "resolve_rate": round(resolved / (resolved + failed), 4) if resolved + failed else None,
        "model_calls": count("model_calls"),
        "model_calls_without_usage": count("model_calls_without_usage"),
        "tool_calls": count("tool_calls"),
        "input_tokens": total(variants, "input_tokens"),
        "input_tokens_per_resolved_task": per_resolved(total(variants, "decided_input_tokens"), resolved),
        "output_tokens": total(variants, "output_tokens"),
        "cost": bill_for(usage, settings.prices).summary(),
        "loop_count": count("loops"),
        "wasted_tokens": total((row for row in variants if row["loops"]), "wasted_tokens")
        if count("loops")
        else 0,
        "dropped": count("dropped"),
    }
