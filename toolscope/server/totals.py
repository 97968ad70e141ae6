"""Counters over the store, so that a retried batch counts once and local writers count too."""

from __future__ import annotations

import time
from collections import Counter
from typing import NamedTuple

from toolscope.store.queries.metrics import Series

MAX_TOOLS = 100
# Each is one combination of service and variant, or of those and a model.
MAX_DEPLOYMENTS = 200
OTHER = "(other)"
_LABEL_CHARS = 100
# Every deploy may bring a new variant, so one that has been quiet this long makes room for it.
_QUIET_SECONDS = 3600


class Family(NamedTuple):
    meaning: str
    labels: tuple[str, ...] = ()


_MODEL = ("service", "variant", "model")
FAMILIES = {
    "tool_calls": Family("Tool calls.", ("tool",)),
    "result_tokens": Family("Tokens in tools' results.", ("tool",)),
    "carried_tokens": Family("Results' tokens, summed over the model calls that held them.", ("tool",)),
    "truncations": Family("Results that were cut.", ("tool", "truncation")),
    "loops": Family("Loops.", ("tool", "cause")),
    "stalls": Family("Stalls.", ("tool", "cause")),
    "input_tokens": Family("Input tokens, as providers reported them."),
    "dropped_records": Family("Records that agents had to drop."),
    "tasks": Family("Tasks, with an outcome or without.", ("service", "variant")),
    "resolved_tasks": Family("Resolved tasks, under the model that read most of their input.", _MODEL),
    "failed_tasks": Family("Failed tasks, under the model that read most of their input.", _MODEL),
    "model_input_tokens": Family("Input tokens.", _MODEL),
    "decided_input_tokens": Family("Input tokens of the tasks that have an outcome.", _MODEL),
    "cache_read_tokens": Family("Input tokens that were read from the provider's cache.", _MODEL),
    "cost_usd": Family("The cost of input and output, in US dollars.", _MODEL),
    "unpriced_input_tokens": Family("Input tokens that the cost leaves out, for lack of a price.", _MODEL),
    "cache_misses": Family("Cache misses.", (*_MODEL, "cause")),
    "cache_missed_tokens": Family("Tokens that cache misses paid for again.", (*_MODEL, "cause")),
    "cache_missed_usd": Family("What cache misses cost, in US dollars.", (*_MODEL, "cause")),
}


class Counters:
    def __init__(self) -> None:
        self.values: dict[Series, float] = {}
        self._last: Counter[Series] = Counter()
        self._tools: set[str] = set()
        self._deployments: dict[tuple[str, ...], float] = {}  # with when each last grew

    def refresh(self, now: Counter[Series]) -> None:
        # The store's past may hold many variants, and none of them should keep a live one out.
        grown_at = time.monotonic() if self.values else -float("inf")
        for series, total in now.items():
            # Pruning and late records can lower a total, and Prometheus would take that for a restart.
            growth = max(0, total - self._last[series])
            if growth or series not in self._last:
                shown = self._bounded(series, grown_at)
                self.values[shown] = self.values.get(shown, 0) + growth
        self._last = now

    def _bounded(self, series: Series, grown_at: float) -> Series:
        name, values = series[0], tuple(value[:_LABEL_CHARS] for value in series[1:])
        if FAMILIES[name].labels[:1] == ("tool",):
            if len(self._tools) < MAX_TOOLS:
                self._tools.add(values[0])
            return (name, values[0] if values[0] in self._tools else OTHER, *values[1:])
        deployment, cause = values[: len(_MODEL)], values[len(_MODEL) :]
        if not deployment or self._admits(deployment, grown_at):
            return (name, *values)
        return (name, *(OTHER for _ in deployment), *cause)

    def _admits(self, deployment: tuple[str, ...], grown_at: float) -> bool:
        if deployment not in self._deployments and len(self._deployments) >= MAX_DEPLOYMENTS:
            quietest = min(self._deployments, key=self._deployments.__getitem__)
            if not self._deployments[quietest] < grown_at - _QUIET_SECONDS:
                return False
            del self._deployments[quietest]
            for series in [old for old in self.values if _deployment_of(old) == quietest]:
                del self.values[series]
        self._deployments[deployment] = grown_at
        return True


def _deployment_of(series: Series) -> tuple[str, ...]:
    return series[1 : 1 + len(_MODEL)] if "service" in FAMILIES[series[0]].labels else ()
