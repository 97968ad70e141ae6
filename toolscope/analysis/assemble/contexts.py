"""Splits a task's calls into contexts: one for each transcript that a model re-reads."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict

from toolscope.analysis.assemble.breaks import RunningSubAgents, attempts, split_side_calls
from toolscope.records import Call, Record, TaskEvent, ToolCall

# The tool call or agent span under which a record runs, and its agent's name.
_Place = tuple[str, str]


def split_contexts(records: list[Record]) -> dict[str, list[Call]]:
    """The calls of each context, in order, under a name to show."""
    by_id = {record.id: record for record in records}
    ends, concurrent_blocks = attempts(records)
    places = _Places(by_id, _concurrent_agents(records, by_id) | concurrent_blocks)
    running = RunningSubAgents(records)
    grouped: dict[_Place, list[Call]] = defaultdict(list)
    for record in records:
        if not isinstance(record, TaskEvent):
            under, agent = ("", record.context) if record.context else places.of(record)
            if not under and not record.context:
                under = running.above(record, places.missing_above(record), agent)
            grouped[under or f"attempt {bisect_left(ends, record.started_at)}", agent].append(record)
    _adopt_unnamed_tools(grouped)

    contexts: dict[str, list[Call]] = {}
    taken: Counter[str] = Counter()
    for (under, agent), calls in grouped.items():
        main = agent or getattr(by_id.get(under), "tool", "sub-agent" if under in running.spans else "main")
        for lane in _lanes(calls):
            for name, part in zip((main, f"{main}, side calls"), split_side_calls(lane), strict=False):
                taken[name] += 1
                contexts[name if taken[name] == 1 else f"{name} ({taken[name]})"] = part
    return contexts


class _Places:
    def __init__(self, by_id: dict[str, Record], concurrent: set[str]) -> None:
        self._by_id, self._concurrent = by_id, concurrent
        self._known: dict[str, _Place] = {}
        self._missing: dict[str, str] = {}

    def missing_above(self, record: Record) -> str:
        """The id of its nearest ancestor that has not been reported, once `of` has placed it."""
        return self._missing.get(record.id, "")

    def of(self, record: Record) -> _Place:
        if not record.parent_id:
            return "", record.agent
        chain, seen = [record], {record.id}
        while chain[-1].id not in self._known:
            parent = self._by_id.get(chain[-1].parent_id)
            if parent is None or parent.id in seen:
                break
            chain.append(parent)
            seen.add(parent.id)
        under, agent = self._known.get(chain[-1].id, ("", ""))
        missing = self._missing.get(chain[-1].id, chain[-1].parent_id)
        above: Record | None = None
        for span in reversed(chain):
            if span.id not in self._known:
                if isinstance(above, ToolCall):
                    under, agent = above.id, ""
                starts_agent = isinstance(span, TaskEvent) and span.agent and agent and span.agent != agent
                if starts_agent or span.id in self._concurrent:
                    under = span.id
                agent = span.agent or agent
                self._known[span.id] = (under, agent)
                self._missing[span.id] = missing
            above = span
        return under, agent


def _concurrent_agents(records: list[Record], by_id: dict[str, Record]) -> set[str]:
    """Agent spans that start while a sibling of the same name is still running."""
    busy_until: dict[tuple[str, str], int] = {}
    concurrent = set()
    for record in records:
        if isinstance(record, TaskEvent) and record.agent:
            parent = by_id.get(record.parent_id)
            if parent is not None and parent.agent == record.agent:
                continue
            key = (record.parent_id, record.agent)
            if record.started_at < busy_until.get(key, 0):
                concurrent.add(record.id)
            else:
                busy_until[key] = record.ended_at
    return concurrent


def _adopt_unnamed_tools(grouped: dict[_Place, list[Call]]) -> None:
    """Join a place's tool calls and model calls when only one kind names its agent."""
    agents: dict[str, list[str]] = defaultdict(list)
    for under, agent in grouped:
        agents[under].append(agent)
    for under, names in agents.items():
        if len(names) == 2 and "" in names:
            named, unnamed = grouped[under, max(names)], grouped[under, ""]
            if not {type(call) for call in named} & {type(call) for call in unnamed}:
                named.extend(grouped.pop((under, "")))
                named.sort(key=lambda call: call.started_at)


def _lanes(calls: list[Call]) -> list[list[Call]]:
    """Tell interleaved transcripts apart by what their requests hold, where requests are visible."""
    lanes: list[list[Call]] = [[]]
    current = lanes[0]
    lane_of: dict[str, list[Call]] = {}
    begun = False
    for call in calls:
        if isinstance(call, ToolCall):
            lane_of.get(call.call_id or f"tool:{call.tool}", current).append(call)
            continue
        if call.previous_response_id:
            current = lane_of.get(f"response:{call.previous_response_id}", current)
        elif call.held:
            current = lane_of.get(call.held[-1].call_id) or lane_of.get(call.held[0].call_id, current)
        elif call.held is not None and begun and call.compaction == "none":
            lanes.append(current := [])
        current.append(call)
        begun = bool(call.held or call.issued)
        names = [f"response:{call.response_id}", *(held.call_id for held in (call.held or ())[:1])]
        for call_id, tool in call.issued:
            names += (call_id, f"tool:{tool}")
        lane_of.update((name, current) for name in names if name)
    return [lane for lane in lanes if lane]
