"""Tells a second run from a copy of the first, or from the first after its log has grown.

A reader whose calls may have no ids marks each record with a hash of its run so far, and one of the whole run.
Those are keyed, so runs under different keys are compared by the lengths of their messages and by their calls.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from toolscope.analysis.assemble.evidence import is_logged, result_chars
from toolscope.records import ModelCall, Record, TaskEvent, TaskKey


@dataclass(eq=False)
class _Run:
    variant: str
    whole: int  # the hash of all of it
    guessed: bool  # its log names no task
    records: list[Record] = field(default_factory=list)
    repeats: list[Record] = field(default_factory=list)  # of runs that it has taken in

    def sizes(self) -> int:
        return next((record.run_sizes for record in self.records if record.run_so_far == self.whole), 0)

    def first_import(self) -> tuple[int, str]:
        """When it was first seen, and under which name. It keeps that name as it grows or is renamed."""
        own_kind = (record for record in self.repeats if (record.named_by == "file") == self.guessed)
        return min((record.imported_at, record.task_id) for record in (*self.records, *own_kind))


def settle_runs(records: Iterable[Record]) -> list[Record]:
    """Drop each run that another repeats, and give different runs that share a made-up name a task each."""
    settled: list[Record] = []
    found: dict[tuple[str, str, int], _Run] = {}
    for record in records:
        if not record.run:
            settled.append(record)
            continue
        guessed = record.named_by == "file"
        key = (record.variant, "" if guessed else record.task_id, record.run)
        if key not in found:
            found[key] = _Run(record.variant, record.run, guessed)
        found[key].records.append(record)
    if not found:
        return settled
    runs = _without_rekeyed(_longest(found.values()))
    settled = _without_unmarked_repeats(settled, runs)
    taken = {(record.variant, record.task_id) for record in settled if not isinstance(record, TaskEvent)}
    for run in sorted(runs, key=lambda run: (run.guessed, run.first_import(), run.whole)):
        _, task_id = run.first_import()
        if run.guessed and (run.variant, task_id) in taken:
            task_id += f"-{run.whole % 2**32:08x}"
        taken.add((run.variant, task_id))
        settled += _placed(run, task_id)
    return settled


def _longest(runs: Iterable[_Run]) -> list[_Run]:
    """Those that no other begins with. Each takes in the ones that it begins with."""
    marks = {run: {record.run_so_far for record in run.records} for run in runs}
    # By variant, task id and hash. The id is empty for any task, which a run with a made-up name may join.
    passing: dict[tuple[str, str, int], _Run] = {}
    kept = []
    for run in sorted(marks, key=lambda run: (-len(marks[run]), run.guessed, run.first_import(), run.whole)):
        task_id = "" if run.guessed else run.records[0].task_id
        if longer := passing.get((run.variant, task_id, run.whole)):
            longer.repeats += run.records
            continue
        kept.append(run)
        for mark in marks[run]:
            passing.setdefault((run.variant, task_id, mark), run)
            passing.setdefault((run.variant, "", mark), run)
    return kept


def _without_rekeyed(runs: list[_Run]) -> list[_Run]:
    """Of a run that was imported under several keys, the longest and then the latest import stays."""
    keys = {run: max(record.key_id for record in run.records) for run in runs}
    if len(set(keys.values())) < 2:
        return runs
    facts = {run: _facts(run.records) for run in runs}
    sizes = {run: run.sizes() for run in runs}
    told_apart = Counter((keys[run], sizes[run]) for run in runs)

    def precedence(run: _Run) -> tuple[int, ...]:
        # Several runs of the same sizes give way only to as many, so that none is lost.
        return -len(facts[run]), run.guessed, -told_apart[keys[run], sizes[run]], -run.records[0].imported_at

    passing: dict[tuple[str, str, int], list[_Run]] = defaultdict(list)  # as in `_longest`
    matched: set[tuple[_Run, int]] = set()  # under one key, only one of several like runs is this one
    kept = []
    for run in sorted(runs, key=precedence):
        task_id = "" if run.guessed else run.records[0].task_id
        alike = (other for other in passing[run.variant, task_id, sizes[run]] if facts[run] <= facts[other])
        if same := next((other for other in alike if (other, keys[run]) not in matched), None):
            same.repeats += (*run.records, *run.repeats)
        else:
            kept.append(same := run)
            for mark in {record.run_sizes for record in run.records}:
                for name in {task_id, ""}:
                    passing[run.variant, name, mark].append(run)
        matched.add((same, keys[run]))
    return kept


def _without_unmarked_repeats(records: list[Record], runs: list[_Run]) -> list[Record]:
    """Stores of format 2 hold such runs without hashes, so those are compared by what their calls were.

    Where runs shared a name, such a store holds a mixture of them. It goes once they have all been read again.
    """
    named: dict[TaskKey, dict[_Run, None]] = defaultdict(dict)
    for run in runs:
        for record in (*run.records, *run.repeats):
            named[record.variant, record.task_id][run] = None
    kept: list[Record] = []
    unmarked: dict[tuple[TaskKey, str], list[Record]] = defaultdict(list)
    for record in records:
        task = (record.variant, record.task_id)
        if task in named and is_logged(record) and not getattr(record, "late", ""):
            unmarked[task, record.context].append(record)
        else:
            kept.append(record)
    facts = {run: _facts(run.records) for task, _ in unmarked for run in named[task]}
    for (task, _), stored in unmarked.items():
        known = _facts(stored)
        if known and known <= set().union(*(facts[run] for run in named[task])):
            max(named[task], key=lambda run: len(known & facts[run])).repeats += stored
            continue
        kept += stored
        for run in named[task]:
            if facts[run] and facts[run] < known and run in runs:  # an earlier state of its log
                runs.remove(run)
    return kept


def _facts(records: Iterable[Record]) -> set[tuple[object, ...]]:
    """Each call's position, and what no change of settings or of the hash key alters."""
    facts: set[tuple[object, ...]] = set()
    for call in records:
        position = call.id.removeprefix(call.context)
        if isinstance(call, ModelCall):
            facts.add((position, call.response_id, call.cache_read_tokens or call.input_tokens))
        elif not isinstance(call, TaskEvent):
            facts.add((position, call.call_id, call.tool, result_chars(call)))
    return facts


def _placed(run: _Run, task_id: str) -> Iterator[Record]:
    """Its records under their final name, with the labels and the outcomes of the runs that it took in."""
    oldest_first = sorted(
        (*run.repeats, *run.records), key=lambda record: (record.imported_at, record.labels)
    )
    labels = tuple(sorted({key: value for record in oldest_first for key, value in record.labels}.items()))
    for record in run.records:
        same = record.task_id == task_id and record.labels == labels
        yield record if same else replace(record, task_id=task_id, labels=labels)
    if not any(isinstance(record, TaskEvent) for record in run.records):
        named_by = run.records[0].named_by
        marks = {"task_id": task_id, "named_by": named_by, "run": run.whole, "run_so_far": run.whole}
        yield from (replace(end, labels=labels, **marks) for end in run.repeats if isinstance(end, TaskEvent))
