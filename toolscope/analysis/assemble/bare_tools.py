"""A wrapped tool knows no call id. Among runs side by side, its call belongs to the run that got its result."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import replace

from toolscope.analysis.assemble.evidence import content_keys
from toolscope.records import ModelCall, Record, ToolCall

_NEVER = 2**63
_DEADLINE = attrgetter("answered_by")


@dataclass(eq=False)
class AskedCall:
    """A tool call that a model asked for."""

    asker: ModelCall
    call_id: str
    tool: str
    answered_by: int = _NEVER  # when the first request that held its result began
    keys: list[str] = field(default_factory=list)  # of its result and arguments, as that request shows them
    taken_by: set[str] = field(default_factory=set)  # origins


def with_call_ids(records: list[Record]) -> list[Record]:
    """Give each of a task's tool calls that has no id the one under which a later request holds its result."""
    bare = [record for record in records if isinstance(record, ToolCall) and not record.call_id]
    if not bare:
        return records
    known = {record.call_id for record in records if isinstance(record, ToolCall)}
    asked = asked_calls(record for record in records if isinstance(record, ModelCall))
    ids = {
        id(call): chosen.call_id
        for call, chosen in pair_off(bare, [one for one in asked if one.keys and one.call_id not in known])
    }
    return [replace(record, call_id=ids[id(record)]) if id(record) in ids else record for record in records]


def asked_calls(calls: Iterable[ModelCall]) -> list[AskedCall]:
    """What the model calls of one task asked for, given in order."""
    asked: list[AskedCall] = []
    waiting: dict[str, deque[AskedCall]] = defaultdict(deque)
    for call in calls:
        for held in reversed(call.held or ()):  # the new results come last
            if not waiting.get(held.call_id):
                break
            answered = waiting[held.call_id].popleft()
            answered.answered_by, answered.keys = call.started_at, content_keys(held)
        for call_id, tool in call.issued:
            asked.append(AskedCall(call, call_id, tool))
            waiting[call_id].append(asked[-1])
    return asked


def pair_off(tools: Sequence[ToolCall], asked: list[AskedCall]) -> Iterator[tuple[ToolCall, AskedCall]]:
    """The surest pairs are made first, so that no guess takes their place."""
    for kinds in (("result", "arguments"), ("arguments",), ("result",), ()):
        coming = sorted(asked, key=lambda one: -one.asker.started_at) if tools else []
        by_deadline: dict[tuple[str, ...], list[AskedCall]] = defaultdict(list)
        left = []
        for call in tools:
            while coming and coming[-1].asker.started_at <= call.started_at:
                one = coming.pop()
                if len(keys := [key for key in one.keys if key.startswith(kinds)]) == len(kinds):
                    insort(by_deadline[(one.asker.variant, one.tool, *keys)], one, key=_DEADLINE)
            keys = [key for key in content_keys(call) if key.startswith(kinds)]
            if chosen := _soonest(by_deadline[(call.variant, call.tool, *keys)], call):
                chosen.taken_by.add(call.origin)
                yield call, chosen
            else:
                left.append(call)
        tools = left


def _soonest(by_deadline: list[AskedCall], call: ToolCall) -> AskedCall | None:
    """Taking the one that is answered soonest after the call leaves the most choice to the calls that follow."""
    position = bisect_left(by_deadline, max(call.started_at, call.ended_at), key=_DEADLINE)
    while position < len(by_deadline):
        if call.origin not in (one := by_deadline.pop(position)).taken_by:
            return one
    return None
