"""What the watcher tells the server, for `/metrics` and `/healthz`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from toolscope.store import Reader

MAX_TOOLS = 100
OTHER_TOOLS = "(other)"
_LABEL_CHARS = 100

Series = tuple[str, ...]  # a counter's name, then its labels

_TOOLS = """SELECT tool, truncation, count(*) AS calls, sum(tokens) AS tokens, sum(carried_tokens) AS carried
    FROM tool_calls GROUP BY tool, truncation ORDER BY calls DESC"""
_LOOPS = "SELECT tool, cause, count(*) AS loops FROM loops GROUP BY tool, cause"
_TASKS = "SELECT sum(dropped) AS dropped, sum(input_tokens) AS input FROM tasks"


@dataclass
class Status:
    working: bool = False
    read_at: float = 0
    totals: dict[Series, int] = field(default_factory=dict)
    incidents: dict[str, int] = field(default_factory=dict)  # live ones, by kind
    targets: dict[str, dict[str, int]] = field(default_factory=dict)


class Totals:
    """Counters over the store, so that a retried batch counts once and local writers count too."""

    def __init__(self) -> None:
        self.counters: Counter[Series] = Counter()
        self._last: Counter[Series] = Counter()
        self._tools: set[str] = set()

    def refresh(self, reader: Reader) -> None:
        now: Counter[Series] = Counter()
        for row in reader.query(_TOOLS):
            tool = self._label(row["tool"])
            now["tool_calls", tool] += row["calls"]
            for name, column in (("result_tokens", "tokens"), ("carried_tokens", "carried")):
                if row[column] is not None:
                    now[name, tool] += row[column]
            if row["truncation"] != "none":
                now["truncations", tool, row["truncation"]] += row["calls"]
        for row in reader.query(_LOOPS):
            now["loops", self._label(row["tool"]), row["cause"]] += row["loops"]
        for row in reader.query(_TASKS):
            now["dropped_records",], now["input_tokens",] = row["dropped"] or 0, row["input"] or 0
        # Pruning and late records can lower a total, and Prometheus would take that for a restart.
        for series, total in now.items():
            self.counters[series] += max(0, total - self._last[series])
        self._last = now

    def _label(self, tool: str) -> str:
        tool = tool[:_LABEL_CHARS]
        if len(self._tools) < MAX_TOOLS:
            self._tools.add(tool)
        return tool if tool in self._tools else OTHER_TOOLS
