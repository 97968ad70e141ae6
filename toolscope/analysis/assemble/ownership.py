"""Which task a record belongs to.

A span often lacks the task or conversation id that its neighbours carry, and some instrumentors give each
call a trace of its own. Such records follow their links: their trace, the call ids they share, and the
transcript that a request continues.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolscope.analysis.assemble.duplicates import REPORTING_LAG_NS, resemblance
from toolscope.analysis.assemble.identity import distinct, parents_first, time_order
from toolscope.measure import identity_hash
from toolscope.records import OWN_ORIGIN, ModelCall, Record, TaskEvent, TaskKey, ToolCall

# Call ids are not always unique, so a link reaches only this far in time.
LINK_REACH_NS = 24 * 3600 * 10**9
# An MCP connection that has been idle this long starts a new task.
_IDLE_NS = 300 * 10**9
# How many runs may use one link at the same moment, and still be told apart.
_RIVALS = 32
_MAX_DEPTH = 64
_RANK = {"task": 0, "conversation": 1, "file": 2, "trace": 3}


def assign_tasks(records: Iterable[Record]) -> dict[TaskKey, list[Record]]:
    ordered = distinct(records)
    traces: dict[str, list[Record]] = defaultdict(list)
    for record in ordered:
        traces[record.trace_id].append(record)
    owners: dict[int, Record] = {}
    for trace_id, members in traces.items():
        if trace_id and len({(member.variant, member.task_id) for member in members}) > 1:
            owners.update(_owners_in_trace(members))

    owned = [(record, owners.get(id(record), record)) for record in ordered]
    leaders = _follow_links(owned) if any(owner.named_by == "trace" for _, owner in owned) else {}
    tasks: dict[TaskKey, list[Record]] = defaultdict(list)
    for record, owner in owned:
        key = (owner.variant, owner.task_id)
        tasks[leaders.get(key, key)].append(record)
    return tasks


def links(records: Iterable[Record]) -> dict[int, tuple[int, bool]]:
    """For each link of these records: when it was last used, and whether a record may move along it."""
    found: dict[int, tuple[int, bool]] = {}
    traces: dict[str, tuple[int, bool]] = {}
    placed: set[tuple[str, str]] = set()  # only a trace's first call decides where it goes
    for record in parents_first(sorted((record for record in records if record.trace_id), key=time_order)):
        moves = record.named_by != "task" or traces.get(record.trace_id, (0, False))[1]
        traces[record.trace_id] = (record.started_at, moves)
        sought: tuple[str, ...] = ()
        if record.named_by == "trace" and (record.variant, record.trace_id) not in placed:
            sought = tuple(_seeks(record))
            if not isinstance(record, TaskEvent):
                placed.add((record.variant, record.trace_id))
        if isinstance(record, ToolCall) and record.connection and record.named_by == "trace":
            sought += (f"connection:{record.connection}",)
        for name in (*_offers(record), *sought):
            link = identity_hash(f"{record.variant}\0{record.service}\0{name}")
            found[link] = (record.started_at, name in sought or found.get(link, (0, False))[1])
    found.update((identity_hash(trace_id), use) for trace_id, use in traces.items())
    return found


def _may_own(owner: Record, record: Record) -> bool:
    # One service under two variants is one file imported twice, and stays two tasks.
    return owner.variant == record.variant or owner.service != record.service


def _owners_in_trace(members: list[Record]) -> dict[int, Record]:
    by_id = {(member.variant, member.id): member for member in members}
    spans = {member.id: member for member in members}
    parents = {
        id(member): by_id.get((member.variant, member.parent_id)) or spans.get(member.parent_id)
        for member in members
    }
    explicit = [member for member in members if isinstance(member, TaskEvent) and member.named_by == "task"]
    owners: dict[int, Record] = {}
    # Parents come first, so each one's owner is known by the time that its children ask.
    for record in members:
        owner, parent = record, parents[id(record)]
        if record.named_by != "task" and parent is not None and _may_own(parent, record):
            above = owners.get(id(parent), parent)
            owner = above if _RANK[above.named_by] <= _RANK[record.named_by] else record
        if owner.named_by != "task" and parent is None:
            running = (task for task in explicit if task.started_at <= record.started_at <= task.ended_at)
            owner = next((task for task in running if task.service != record.service), owner)
        owners[id(record)] = owner
    _join_conversations(members, parents, owners)
    return owners


def _join_conversations(
    members: list[Record], parents: dict[int, Record | None], owners: dict[int, Record]
) -> None:
    """What is still unnamed joins the conversation nearest to it in the tree, and then in time."""

    def lineage(record: Record | None) -> Iterator[int | None]:
        for _ in range(_MAX_DEPTH):
            if record is None:
                break
            yield id(record)
            record = parents[id(record)]
        yield None  # the whole trace

    below: dict[int | None, list[Record]] = defaultdict(list)
    for record in members:
        if record.named_by == "conversation":
            for above in lineage(record):
                below[above].append(record)
    for record in members if below else ():
        if owners[id(record)].named_by == "trace":
            near = next(below[above] for above in lineage(record) if above in below)
            nearest = near[max(0, bisect_right(near, record.started_at, key=lambda r: r.started_at) - 1)]
            if _may_own(nearest, record):
                owners[id(record)] = owners[id(nearest)]


class _Offer(NamedTuple):
    record: Record
    task: TaskKey
    taken_by: set[str]  # origins; each reports a call only once


def _follow_links(owned: list[tuple[Record, Record]]) -> dict[TaskKey, TaskKey]:
    """A trace joins the task that its first call continues, or is a second report of."""
    leaders: dict[TaskKey, TaskKey] = {}
    offered: dict[tuple[str, str, str], deque[_Offer]] = defaultdict(lambda: deque(maxlen=_RIVALS))
    connections = _lone_calls(owned)
    for record, owner in owned:
        if isinstance(record, TaskEvent) or not record.trace_id:
            continue
        key = (owner.variant, owner.task_id)
        connection = [f"connection:{connections[key]}"] if key in connections else []
        if key not in leaders:
            leaders[key] = key
            for name in (*_seeks(record), *connection) if owner.named_by == "trace" else ():
                if offer := _choose(record, offered.get((record.variant, record.service, name), ()), name):
                    leaders[key] = offer.task
                    break
        for name in (*_offers(record), *connection):
            offered[record.variant, record.service, name].appendleft(_Offer(record, leaders[key], set()))
    return leaders


def _lone_calls(owned: list[tuple[Record, Record]]) -> dict[TaskKey, str]:
    """The MCP connection of each trace that has nothing but one tool call, as a server's traces often do.

    A trace with more calls is a run of its own, even if its client keeps one connection for many runs.
    """
    calls: dict[TaskKey, list[Record]] = defaultdict(list)
    for record, owner in owned:
        if owner.named_by == "trace" and not isinstance(record, TaskEvent):
            calls[owner.variant, owner.task_id].append(record)
    found = {}
    for key, reports in calls.items():
        tools = [report for report in reports if isinstance(report, ToolCall)]
        if len({report.origin for report in tools}) == len(reports):
            # The innermost report is the server's, which knows the session.
            for report in filter(lambda report: report.connection, tools):
                found[key] = report.connection
    return found


def _choose(record: Record, newest_first: Iterable[_Offer], link: str) -> _Offer | None:
    if not link.startswith(("usage:", "running:")):
        reach = _IDLE_NS if link.startswith("connection:") else LINK_REACH_NS
        fitting = [it for it in newest_first if _fits(record, it.record, link)]
        # Runs of one prompt may agree word for word for a while. Each of them is continued once.
        offer = next((it for it in fitting if record.origin not in it.taken_by), next(iter(fitting), None))
        if offer and link.startswith("transcript:"):
            offer.taken_by.add(record.origin)
        return offer if offer and record.started_at - offer.record.started_at <= reach else None
    # Two reports of one call.
    lag = REPORTING_LAG_NS if record.origin == OWN_ORIGIN and isinstance(record, ModelCall) else 0
    free = [
        offer
        for offer in newest_first
        if record.origin not in (offer.record.origin, *offer.taken_by)
        and record.started_at <= offer.record.ended_at + lag
    ]
    offer = max(free, key=lambda offer: resemblance(offer.record, record), default=None)
    if offer:
        offer.taken_by.add(record.origin)
    return offer


def _fits(record: Record, earlier: Record, link: str) -> bool:
    """Unrelated runs reuse ids like `call_0`, so a tool call follows only its request or a copy of itself."""
    if not isinstance(record, ToolCall) or not link.startswith("call:"):
        return True
    if isinstance(earlier, ModelCall):
        return any(
            call_id == record.call_id and record.tool.endswith(tool) for call_id, tool in earlier.issued
        )
    return earlier.origin != record.origin and record.started_at <= earlier.ended_at


def _offers(record: Record) -> Iterator[str]:
    if record.named_by == "task" and record.origin == OWN_ORIGIN:
        return  # whatever ran beside it in that task is stamped with the task too
    if isinstance(record, ModelCall):
        yield from _usage_link(record)
        yield from _held_links(record)
        for call_id, tool in record.issued:
            if call_id:
                yield f"call:{call_id}"
            if not record.parent_id:
                yield f"tool:{tool}"
        if record.response_id:
            yield f"response:{record.response_id}"
        if (request := record.request) and request.opening:
            yield f"transcript:{request.opening}:{request.messages}:{record.reply_digest}"
    elif isinstance(record, ToolCall):
        yield f"running:{record.tool}"
        if record.call_id:
            yield f"call:{record.call_id}"


def _seeks(record: Record) -> Iterator[str]:
    if isinstance(record, ModelCall):
        if record.previous_response_id:
            yield f"response:{record.previous_response_id}"
        yield from _usage_link(record)
        if (request := record.request) and request.opening and request.last_turn:
            for reply in (request.last_turn, 0):  # 0 stands for a reply that was not seen
                yield f"transcript:{request.opening}:{request.earlier}:{reply}"
        yield from _held_links(record)
    elif isinstance(record, ToolCall) and record.call_id:
        yield f"call:{record.call_id}"
    elif isinstance(record, ToolCall) and not record.parent_id:
        # Some frameworks' tool spans are not current while the tool runs, so a span inside starts a trace.
        yield f"running:{record.tool}"
        yield f"tool:{record.tool}"


def _usage_link(call: ModelCall) -> Iterator[str]:
    if call.input_tokens is not None:
        yield f"usage:{call.input_tokens}:{call.output_tokens}"


def _held_links(call: ModelCall) -> Iterator[str]:
    if call.held:
        yield from (f"call:{held.call_id}" for held in (call.held[-1], call.held[0]) if held.call_id)
