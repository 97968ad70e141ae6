"""Which task a record belongs to.

A span often lacks the task or conversation id that its neighbours carry, and takes it from its trace.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from toolscope.analysis.assemble.correlation import follow_keys
from toolscope.analysis.assemble.identity import distinct, parents_first, time_order
from toolscope.analysis.assemble.log_tasks import in_reported_sessions, join_logs
from toolscope.analysis.assemble.stated_totals import with_inherited_totals
from toolscope.records import Record, TaskEvent, TaskKey

_MAX_DEPTH = 64
_RANK = {"task": 0, "conversation": 1, "file": 2, "trace": 3}


def assign_tasks(records: Iterable[Record]) -> dict[TaskKey, list[Record]]:
    ordered = with_inherited_totals(in_reported_sessions(distinct(records)))
    traces: dict[str, list[Record]] = defaultdict(list)
    for record in ordered:
        traces[record.trace_id].append(record)
    owners: dict[int, Record] = {}
    for trace_id, members in traces.items():
        if trace_id and len({(member.variant, member.task_id) for member in members}) > 1:
            owners.update(_owners_in_trace(members))

    owned = [(record, owners.get(id(record), record)) for record in ordered]
    leaders = follow_keys(owned) if any(owner.named_by == "trace" for _, owner in owned) else {}
    tasks: dict[TaskKey, list[Record]] = defaultdict(list)
    for record, owner in owned:
        key = (owner.variant, owner.task_id)
        tasks[leaders.get(key, key)].append(record)
    joined = join_logs(tasks)
    for key, leader in joined.items():
        tasks[leader] += tasks.pop(key)
    for leader in set(joined.values()):
        tasks[leader] = parents_first(sorted(tasks[leader], key=time_order))
    return tasks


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
            following = bisect_right(near, record.started_at, key=lambda other: other.started_at)
            nearest = near[max(0, following - 1)]
            if _may_own(nearest, record):
                owners[id(record)] = owners[id(nearest)]
