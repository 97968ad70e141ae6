"""Counts each call once where a task has several logs that overlap, as a log and its last part do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from toolscope.analysis.assemble.evidence import (
    Billed,
    call_ids,
    is_logged,
    provider_ids,
    result_chars,
    usage_key,
    with_bills,
)
from toolscope.analysis.assemble.identity import parents_first, time_order
from toolscope.records import Call, ModelCall, Record, TaskEvent, ToolCall

# Two copies of a log may date one row this far apart, since rows of one moment are spread out to keep their order.
_SPREAD_NS = 10**6


@dataclass(eq=False)
class _KeptCall:
    billed: Billed
    call: Call
    until: float = float("inf")  # when the next model call of its context began


def merge_overlaps(records: list[Record], combine: Callable[[Call, Call], Call]) -> list[Record]:
    """`combine` fills the gaps of a call from its duplicate."""
    logs: dict[tuple[str, int], list[Record]] = defaultdict(list)
    others: list[Record] = []
    for record in records:
        logged = not isinstance(record, TaskEvent) and is_logged(record)
        (logs[record.task_id, record.run] if logged else others).append(record)
    if len(logs) < 2:
        return records
    merged = _Merged(combine)
    for log in sorted(logs.values(), key=_precedence):
        merged.add(list(with_bills(log)))
    return parents_first(sorted([*others, *(kept.call for kept in merged.calls)], key=time_order))


def _precedence(log: list[Record]) -> tuple[object, ...]:
    """The log that starts earliest comes first. Runs of one file share its time, and follow its lines."""
    first = log[0]
    place = next((call.source for call in log if isinstance(call, ToolCall)), "")
    return first.named_by == "file", first.started_at, len(place), place, first.task_id, first.run


class _Merged:
    def __init__(self, combine: Callable[[Call, Call], Call]) -> None:
        self.calls: list[_KeptCall] = []
        self._combine = combine
        self._by_key: dict[Hashable, list[_KeptCall]] = defaultdict(list)
        self._latest: dict[str, int] = {}  # for each context, the time of its last call
        self._model_calls: dict[str, _KeptCall] = {}  # the last of each context
        self._ids: set[str] = set()

    def add(self, log: list[Billed]) -> None:
        keys = _keys(log)
        originals = self._originals(log, keys)
        shared = {log[position].call.context: kept.call.context for position, kept in originals.items()}
        contexts = {own: shared.get(own, self._name(call)) for own, call in _contexts(log).items()}
        first_shared = min(originals, default=len(log))
        head = min((position for position in originals if usage_key(log[position].call)), default=len(log))
        for position, billed in enumerate(log):
            if kept := originals.get(position):
                kept.call = self._combine(kept.call, billed.call)
            elif originals and position < head and self._covers(billed.call):
                continue
            else:
                kept = self._keep(billed, contexts[billed.call.context], follows=position > first_shared)
            for key in (*keys[position], usage_key(billed.call)):
                if key and kept not in self._by_key[key][-1:]:
                    self._by_key[key].append(kept)

    def _originals(self, log: list[Billed], keys: list[list[Hashable]]) -> dict[int, _KeptCall]:
        """For each position in the log, the call that it repeats. Ids go first, and then usage."""
        found: dict[int, _KeptCall] = {}
        taken: set[_KeptCall] = set()

        def take(position: int, candidates: Iterable[_KeptCall]) -> None:
            if kept := next((kept for kept in candidates if kept not in taken), None):
                found[position] = kept
                taken.add(kept)

        for position, billed in enumerate(log):
            named = (kept for key in keys[position] for kept in self._by_key.get(key, ()))
            take(position, (kept for kept in named if not kept.billed.contradicts(billed)))
        for position, (call, _) in enumerate(log):
            if position not in found and call.service:
                alike = self._by_key.get(usage_key(call), ())
                take(position, (kept for kept in alike if _is_same_turn(kept, call)))
        return found

    def _covers(self, call: Call) -> bool:
        """A log that has lost its head may take a running total for one call. The earlier log knows better."""
        first, last = self.calls[0].call, self.calls[-1].call
        return not call.run and not first.run and first.started_at < call.started_at <= last.started_at

    def _name(self, call: Call) -> str:
        """A second run may open as the first did, and so come with the same context."""
        if call.run and call.context in self._latest:
            return f"{call.context or 'run'}-{call.run % 2**24:06x}"
        return call.context

    def _keep(self, billed: Billed, context: str, *, follows: bool) -> _KeptCall:
        call = replace(billed.call, context=context)
        if call.id in self._ids:
            call = replace(call, id=f"{call.id}/{len(self.calls)}")
        latest = self._latest.get(context, 0)
        if follows and call.run and call.started_at <= latest:  # it is dated only by its file
            call = replace(call, started_at=latest + 1000, ended_at=call.ended_at and latest + 1000)
        self._ids.add(call.id)
        self._latest[context] = max(latest, call.started_at)
        self.calls.append(kept := _KeptCall(billed, call))
        if isinstance(call, ModelCall):
            if earlier := self._model_calls.get(context):
                earlier.until = call.started_at
            self._model_calls[context] = kept
        return kept


def _contexts(log: list[Billed]) -> dict[str, Call]:
    return {call.context: call for call, _ in log}


def _is_same_turn(kept: _KeptCall, call: Call) -> bool:
    """A log that starts in the middle of a turn dates that turn's call late."""
    if kept.call.run and call.run:
        return False
    return kept.call.started_at - _SPREAD_NS <= call.started_at < kept.until


def _keys(log: list[Billed]) -> list[list[Hashable]]:
    """Each call's ids. A call without any is known by how far it lies from the nearest ones that have."""
    keys: list[list[Hashable]] = [[*call_ids(call)] for call, _ in log]
    for own, (call, _) in zip(keys, log, strict=True):
        # A counted id tells a call, with the time of its result.
        if isinstance(call, ToolCall) and not call.run:
            own.append((call.call_id, call.ended_at // _SPREAD_NS, result_chars(call)))
    positions = range(len(log))
    for direction, order in (("before", reversed(positions)), ("after", positions)):
        for position, anchor, distance in _distances(log, order):
            call = log[position].call
            # Two runs may branch after a shared call, but not before one.
            facts = (usage_key(call), getattr(call, "tool", "")) if direction == "after" else ()
            keys[position].append((direction, anchor, distance, facts))
    return keys


def _distances(log: list[Billed], order: Iterable[int]) -> Iterator[tuple[int, Hashable, int]]:
    anchors: dict[str, tuple[Hashable, int]] = {}  # by context
    for position in order:
        call = log[position].call
        if ids := provider_ids(call):
            anchors[call.context] = (ids[0], 0)
        elif call.context in anchors:
            anchor, distance = anchors[call.context]
            anchors[call.context] = (anchor, distance + 1)
            yield position, anchor, distance + 1
