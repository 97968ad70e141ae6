"""A fold: new records are appended in parcels, and only the tasks that are due are analysed.

What a task's rows say does not depend on the order in which its records arrive, so any may be put off.
"""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from toolscope.analysis.assemble.correlation import correlation_keys
from toolscope.analysis.cost.charges import Pricing
from toolscope.analysis.cost.rates import listed_rates
from toolscope.analysis.tables.stacks import is_traced
from toolscope.measure import identity_hash
from toolscope.records import Record
from toolscope.store.codec import pack
from toolscope.store.fold import due
from toolscope.store.fold.merge import Rewrite, by_task, merged, unpacked
from toolscope.store.interface import Tasks, Trigger, Waiting
from toolscope.store.schema import RecordsRow

# A tool call that fits none of the nearest few runs is offered to this many.
_RUNS_IN_A_CROWD = 1000


def plan_fold(
    tasks: Tasks,
    records: Sequence[Record],
    *,
    trigger: Trigger | None = None,
    thorough: bool = True,
    pricing: Pricing = listed_rates,
) -> Rewrite:
    """With `thorough`, every task counts as due."""
    now, arrived, waiting = due.microseconds_now(), by_task(records), tasks.waiting()
    suspects = trigger.suspects(tasks, arrived, waiting, now) if trigger else ()
    new: dict[Waiting, list[Record]] = {}
    for key, members in arrived.items():
        urgency = due.SUSPECT if key in suspects else due.FINISHED * any(map(due.finishes, members))
        new.update(_parts(key, members, now, urgency))
    chosen = _chosen(
        due.grouped(tasks, [*waiting, *new]), new, thorough, trigger.longest_suspect if trigger else 0
    )
    fresh = [record for key in arrived.keys() & chosen for record in arrived[key]]
    rewrite = plan_analysis(tasks, chosen, fresh, pricing)
    rewrite.parcels.extend(
        _parcel(part, members) for part, members in new.items() if part.task_key not in chosen
    )
    return rewrite


def plan_analysis(
    tasks: Tasks, keys: Collection[int], fresh: Sequence[Record] = (), pricing: Pricing = listed_rates
) -> Rewrite:
    """Analyse these tasks, with the records that wait for them and the `fresh` ones."""
    parcels = tasks.packed_tasks(tasks.parcels(keys))
    groups = by_task([*unpacked(parcels), *fresh])
    correlated = tasks.correlated_tasks(correlation_keys(_flat(groups.values())))
    entries = tasks.entries(groups.keys() | correlated.keys())
    long = {key for key, entry in entries.items() if entry.size > due.LONG_TASK and key not in keys}
    leads = {shared: key for key in long for shared in correlated.get(key, ())}
    put_off = _put_off(groups, long, leads) if long else []
    stored = tasks.packed_tasks(entries.keys() - long)
    rewrite = merged(stored, _flat(groups.values()), tasks.settings, pricing)
    if spare_tools := {key: use for task in rewrite.tasks for key, use in task.spare_tools.items()}:
        crowd = tasks.entries(tasks.correlated_tasks(spare_tools, _RUNS_IN_A_CROWD).keys() - entries.keys())
        if more := tasks.packed_tasks([key for key, entry in crowd.items() if entry.size <= due.LONG_TASK]):
            rewrite = merged(stored | more, _flat(groups.values()), tasks.settings, pricing)
    return Rewrite(rewrite.old | parcels.keys(), rewrite.tasks, put_off)


def copies_for(key: int, records: Sequence[Record]) -> RecordsRow:
    """A parcel of records that may belong to this task. It has no trace, so that it holds up no other task."""
    now = due.microseconds_now()
    return _parcel(Waiting(key, 0, len(records), now, now, due.ROUTINE), records)


def _parts(key: int, records: Iterable[Record], now: int, urgency: int) -> dict[Waiting, list[Record]]:
    by_trace = defaultdict(list)
    for record in records:
        by_trace[record.trace_id if is_traced(record) else ""].append(record)
    return {
        Waiting(key, identity_hash(trace) if trace else 0, len(members), now, now, urgency): members
        for trace, members in by_trace.items()
    }


def _parcel(part: Waiting, records: Sequence[Record]) -> RecordsRow:
    return RecordsRow(
        secrets.randbits(63),
        pack(records),
        part.size,
        part.last_at,
        waits_for=part.task_key,
        trace=part.trace,
        urgency=part.urgency,
        variant=records[0].variant,
        task_id=records[0].task_id,
    )


def _chosen(
    groups: Iterable[due.Group], new: Collection[Waiting], thorough: bool, longest_suspect: int
) -> set[int]:
    """The size of a portion of the spool bounds the new records, so only the earlier ones are counted."""
    chosen, room = set(), due.RECORDS_A_FOLD
    for group in groups:
        cannot_wait = group.urgency == due.SUSPECT and group.longest <= longest_suspect
        if cannot_wait or (not group.is_long and (thorough or group.is_due())):
            earlier = group.stored + sum(part.size for part in group.parts if part not in new)
            if room > 0 or not earlier:
                chosen |= group.keys
                room -= earlier
    return chosen


def _put_off(
    groups: dict[int, list[Record]], long: Collection[int], leads: Mapping[int, int]
) -> list[RecordsRow]:
    """Takes out of `groups` what belongs to a long task, such as the unnamed spans of its traces.

    Any other correlation may be chance, such as a tool of the same name. Those records are analysed now, so
    that their alerts are not late, and a copy waits in case they belong to the long task after all.
    """
    now, parcels = due.microseconds_now(), list[RecordsRow]()
    for key, records in list(groups.items()):
        unnamed = all(record.named_by == "trace" for record in records)
        if owner := key if key in long else unnamed and leads.get(identity_hash(records[0].trace_id)):
            parts = _parts(owner, groups.pop(key), now, due.FINISHED)
            parcels += (_parcel(part, members) for part, members in parts.items())
        elif leads and (shared := leads.keys() & correlation_keys(records).keys()):
            parcels.append(copies_for(leads[min(shared)], records))
    return parcels


def _flat(groups: Iterable[list[Record]]) -> list[Record]:
    return [record for group in groups for record in group]
