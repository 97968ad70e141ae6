"""Which task a record belongs to.

A span often lacks the task or conversation id that its neighbours carry, and some instrumentors give each
call a trace of its own. Such records follow their links: their trace, and the call ids they share.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from toolscope.analysis.twins import REPORTING_LAG_NS
from toolscope.measure import digest
from toolscope.records import OWN_ORIGIN, ModelCall, Record, Task, TaskKey, ToolCall

# Call ids are not always unique, so a link reaches only this far in time.
LINK_REACH_NS = 24 * 3600 * 10**9
_RANK = {"task": 0, "conversation": 1, "trace": 2}


def distinct(records: Iterable[Record]) -> list[Record]:
    """One record for each identity, in order of time. The choice does not depend on the order of arrival."""
    kept: dict[tuple[object, ...], Record] = {}
    for record in records:
        identity = (type(record), record.variant, record.trace_id or record.task_id, record.id)
        rival = kept.setdefault(identity, record)
        if rival is not record and rival != record and _completeness(record) > _completeness(rival):
            kept[identity] = record
    return sorted(kept.values(), key=lambda record: (record.started_at, -record.ended_at, record.id))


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
    for record in records:
        if not record.trace_id:
            continue
        moves = record.named_by != "task" or traces.get(record.trace_id, (0, False))[1]
        traces[record.trace_id] = (record.started_at, moves)
        loose = record.named_by == "trace"
        for name in (*_offers(record), *(_seeks(record) if loose else ())):
            link = digest(f"{record.variant}\0{record.service}\0{name}")
            found[link] = (record.started_at, loose or found.get(link, (0, False))[1])
    found.update((digest(trace_id), use) for trace_id, use in traces.items())
    return found


def _completeness(record: Record) -> tuple[object, ...]:
    known: tuple[object, ...]
    if isinstance(record, ToolCall):
        size = record.result
        known = (size is not None, bool(size and size.digest), bool(size and size.basis == "counted"))
    elif isinstance(record, ModelCall):
        counted = all(held.size is None or held.size.basis == "counted" for held in record.held or ())
        known = (record.input_tokens or 0, record.output_tokens or 0, record.held is not None, counted)
        known += (len(record.issued),)
    else:
        known = (record.outcome != "unknown", record.decided_at, record.ended_at > 0, record.dropped)
    return (*known, -record.started_at, record.ended_at, repr(record))


def _may_own(owner: Record, record: Record) -> bool:
    # One service under two variants is one file imported twice, and stays two tasks.
    return owner.variant == record.variant or owner.service != record.service


def _owners_in_trace(members: list[Record]) -> dict[int, Record]:
    by_id = {(member.variant, member.id): member for member in members}
    spans = {member.id: member for member in members}
    explicit = [member for member in members if isinstance(member, Task) and member.named_by == "task"]
    conversations = [member for member in members if member.named_by == "conversation"]
    starts = [member.started_at for member in conversations]
    owners: dict[int, Record] = {}
    # Parents start first, so each one's owner is known by the time that its children ask.
    for record in members:
        owner = record
        parent = by_id.get((record.variant, record.parent_id)) or spans.get(record.parent_id)
        if record.named_by != "task" and parent is not None and _may_own(parent, record):
            above = owners.get(id(parent), parent)
            owner = above if _RANK[above.named_by] <= _RANK[record.named_by] else record
        if owner.named_by != "task" and parent is None:
            running = (task for task in explicit if task.started_at <= record.started_at <= task.ended_at)
            owner = next((task for task in running if task.service != record.service), owner)
        if owner.named_by == "trace" and conversations:
            nearest = conversations[max(0, bisect_right(starts, record.started_at) - 1)]
            owner = owners.get(id(nearest), nearest) if _may_own(nearest, record) else owner
        owners[id(record)] = owner
    return owners


def _follow_links(owned: list[tuple[Record, Record]]) -> dict[TaskKey, TaskKey]:
    """A trace joins the task that its first call continues."""
    leaders: dict[TaskKey, TaskKey] = {}
    offered: dict[tuple[str, str, str], tuple[Record, TaskKey]] = {}
    for record, owner in owned:
        if isinstance(record, Task) or not record.trace_id:
            continue
        key = (owner.variant, owner.task_id)
        if key not in leaders:
            leaders[key] = key
            for name in _seeks(record) if owner.named_by == "trace" else ():
                offer = offered.get((record.variant, record.service, name))
                if offer and _continues(record, offer[0], name):
                    leaders[key] = offer[1]
                    break
        for name in _offers(record):
            offered[record.variant, record.service, name] = (record, leaders[key])
    return leaders


def _continues(record: Record, earlier: Record, link: str) -> bool:
    if link.startswith("usage:"):  # two instrumentors on one request
        lag = REPORTING_LAG_NS if record.origin == OWN_ORIGIN else 0
        return record.origin != earlier.origin and record.started_at <= earlier.ended_at + lag
    return record.started_at - earlier.started_at <= LINK_REACH_NS


def _offers(record: Record) -> Iterator[str]:
    if isinstance(record, ModelCall):
        yield from _shared_by_both_ends(record)
        for call_id, tool in record.issued:
            if call_id:
                yield f"call:{call_id}"
            if not record.parent_id:
                yield f"tool:{tool}"
        if record.response_id:
            yield f"response:{record.response_id}"
    elif isinstance(record, ToolCall) and record.call_id:
        yield f"call:{record.call_id}"


def _seeks(record: Record) -> Iterator[str]:
    if isinstance(record, ModelCall):
        if record.previous_response_id:
            yield f"response:{record.previous_response_id}"
        yield from _shared_by_both_ends(record)
    elif isinstance(record, ToolCall) and record.call_id:
        yield f"call:{record.call_id}"
    elif isinstance(record, ToolCall) and not record.parent_id:
        yield f"tool:{record.tool}"


def _shared_by_both_ends(call: ModelCall) -> Iterator[str]:
    if call.input_tokens is not None:
        yield f"usage:{call.input_tokens}:{call.output_tokens}"
    if call.held:
        yield from (f"call:{held.call_id}" for held in (call.held[-1], call.held[0]) if held.call_id)
