"""Picks out the running tasks that must be analysed at once, since their new records may be worth an alert.

It only suspects, and the analysis is the judge. Each test is a condition that an incident needs, put as a count,
which holds in whatever order the records arrive. A false suspicion costs one analysis.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from toolscope.alerts.incidents import Incident
from toolscope.alerts.state import is_live
from toolscope.analysis.detect.cuts import PILE, find_cuts, is_round, may_be_capped
from toolscope.analysis.detect.loops import MIN_ROUNDS, failed, signature
from toolscope.analysis.detect.stalls import SHORT_ANSWER_CHARS
from toolscope.analysis.tables.tabulate import task_key
from toolscope.analysis.tokens.results import Result
from toolscope.measure import identity_hash
from toolscope.records import Arguments, Held, ModelCall, Record, Size, ToolCall
from toolscope.settings import Settings
from toolscope.store.fold.merge import unpacked
from toolscope.store.interface import Tasks, Waiting

_ANY_ARGUMENTS = Arguments(0)
# Unpacking a longer task would hold up the alerts of the others. Only its waiting records are followed.
_MOST_RECALLED = 100_000
# A result that no source measured is sized by the growth of the input, in the provider's tokens.
_GROWTH_MARGIN = 0.7


class Signs:
    """Follows one task's records."""

    def __init__(self, settings: Settings, stale_steps: int) -> None:
        self._settings, self._stale_steps = settings, stale_steps
        # Whatever is counted is counted for each source, since several may report one call.
        self._counts: Counter[Hashable] = Counter()
        self._held_ids: set[str] = set()
        self._held_length: dict[Hashable, int] = {}
        self._context_tokens: dict[Hashable, int] = {}
        self._returned: dict[str, Size] = {}  # the latest, by call id and by tool
        self._input_tokens = self._last_call_at = 0
        self._has_repeated = False
        self._lowest_unsized_budget: int | None = None

    def add(self, records: Iterable[Record]) -> bool:
        """Whether these records may start an incident, or make one worth telling again."""
        suspect = False
        for record in records:
            if isinstance(record, ToolCall):
                suspect |= self._tool_call(record)
            elif isinstance(record, ModelCall):
                suspect |= self._model_call(record)
        return suspect

    def _tool_call(self, call: ToolCall) -> bool:
        self._last_call_at = max(self._last_call_at, call.started_at)
        if call.result is not None:
            self._returned[call.call_id] = self._returned[call.tool] = call.result
        return self._result(Result(call, call.delivered or call.result), call.origin)

    def _model_call(self, call: ModelCall) -> bool:
        context = (call.origin, call.context, call.agent)
        # One that comes late may show that repeated calls were turns of their own.
        suspect = self._has_repeated and call.started_at < self._last_call_at
        for held in self._newly_held(call.held or (), context):
            suspect |= self._held(held, call)
        if call.user_digest and self._count(call.origin, call.user_digest) > 1:
            suspect |= self._stale_step()
        if call.input_tokens is not None:
            growth = call.input_tokens - self._context_tokens.get(context, call.input_tokens)
            self._context_tokens[context] = call.input_tokens + (call.output_tokens or 0)
            if self._lowest_unsized_budget is not None:
                suspect |= growth > _GROWTH_MARGIN * self._lowest_unsized_budget
        self._input_tokens += (call.input_tokens or 0) + sum(part.input_tokens or 0 for part in call.passes)
        ceiling = self._settings.alerts.task_tokens
        return suspect or (ceiling is not None and self._input_tokens > ceiling)

    def _newly_held(self, held: Sequence[Held], context: Hashable) -> Sequence[Held]:
        """Every request repeats the results of the one before."""
        start = len(held)
        if held and held[-1].call_id:
            while start and held[start - 1].call_id not in self._held_ids:
                start -= 1
            self._held_ids.update(result.call_id for result in held[start:])
        elif held:
            start = min(start - 1, self._held_length.get(context, 0))
        self._held_length[context] = len(held)
        return held[start:]

    def _held(self, held: Held, request: ModelCall) -> bool:
        source = (request.origin, "held")
        call = ToolCall(
            id="",
            task_id="",
            tool=held.tool,
            arguments=held.arguments,
            error="error" if held.error else "",
        )
        suspect = self._result(Result(call, held.size), source)
        returned = self._returned.get(held.call_id or held.tool) or self._returned.get(held.tool)
        if returned and held.size and returned.digest != held.size.digest:
            suspect |= _is_cut_silently(Result(replace(call, result=returned), held.size))
        return suspect

    def _result(self, result: Result, source: Hashable) -> bool:
        return (
            self._repeats(result, source) | self._is_too_large(result, source) | self._is_cut(result, source)
        )

    def _repeats(self, result: Result, source: Hashable) -> bool:
        """A loop needs one call and its result three times. A stall needs enough results that came before."""
        call, size = result.call, result.size
        if call.arguments is None:  # another source may know them
            result = Result(replace(call, arguments=_ANY_ARGUMENTS), size)
        if (same := signature(result)) is None:
            return False
        rounds, same_results = self._count(source, same), self._count(source, same[0], same[2])
        telling = failed(result) or (size is not None and (size.chars or 0) > SHORT_ANSWER_CHARS)
        stale = (rounds > 1 or (same_results > 1 and telling)) and self._stale_step()
        self._has_repeated |= stale or rounds >= MIN_ROUNDS
        return stale or rounds >= MIN_ROUNDS

    def _stale_step(self) -> bool:
        return self._count("stale") >= self._stale_steps

    def _is_too_large(self, result: Result, source: Hashable) -> bool:
        call, size = result.call, result.size
        budget = self._settings.budget_for(call.tool, call.budget)
        if size is None or size.tokens is None:
            self._lowest_unsized_budget = min(budget, self._lowest_unsized_budget or budget)
            return False
        return size.tokens > budget and self._has_doubled(source, call.tool, "over_budget")

    def _is_cut(self, result: Result, source: Hashable) -> bool:
        tool, size = result.call.tool, result.size
        if size is None:
            return False
        if (size.truncation == "silent" or result.call.delivered) and _is_cut_silently(result):
            return self._has_doubled(source, tool, "silent")
        if not may_be_capped(result):
            return False
        piled = self._count(source, tool, "chars", size.chars) >= PILE
        return piled or (is_round(size) and self._count(source, tool, "lines", size.lines) >= PILE)

    def _has_doubled(self, *what: Hashable) -> bool:
        """An incident is told again only when its count has doubled."""
        return self._count(*what).bit_count() == 1

    def _count(self, *what: Hashable) -> int:
        key = hash(what)
        self._counts[key] += 1
        return self._counts[key]


def _is_cut_silently(result: Result) -> bool:
    return any(kind == "silent" for kind, _ in find_cuts([result]).values())


@dataclass(slots=True)
class _Followed:
    signs: Signs
    stored_in: Collection[int]  # the tasks that hold its earlier records
    waiting: tuple[int, int] = (0, 0)  # how many of its records we left waiting, and when


class AlertTrigger:
    """A `Trigger` for a fold. It remembers only tasks with waiting records, and recalls others from the store."""

    def __init__(self, settings: Settings, longest_suspect: int = 0) -> None:
        self._settings, self.longest_suspect = settings, longest_suspect
        self._followed: dict[int, _Followed] = {}
        self._open: set[int] = set()

    def note_incidents(self, incidents: Iterable[Incident], now: float) -> None:
        """Any step may end a loop or a stall. Other incidents end if their task seems to have gone quiet."""
        settings = self._settings.alerts
        self._open = {
            task_key((incident.variant, incident.task_id))
            for incident in incidents
            if is_live(incident, now, settings)
            and (incident.kind in ("loop", "stall") or now - incident.active_at > settings.quiet_seconds / 4)
        }

    def suspects(
        self, tasks: Tasks, arrived: Mapping[int, Sequence[Record]], waiting: Sequence[Waiting], now: int
    ) -> set[int]:
        found: dict[int, tuple[int, int]] = defaultdict(lambda: (0, 0))
        for part in waiting:
            size, last_at = found[part.task_key]
            found[part.task_key] = size + part.size, max(last_at, part.last_at)
        # What we know of a task is out of date once it was analysed, or another process added to it.
        self._followed = {key: task for key, task in self._followed.items() if task.waiting == found.get(key)}
        if unknown := {key: records for key, records in arrived.items() if key not in self._followed}:
            self._recall(tasks, unknown, waiting=unknown.keys() & found.keys())
        suspects = set()
        for key, records in arrived.items():
            task = self._followed[key]
            task.waiting = found[key][0] + len(records), now
            if task.signs.add(records) or not self._open.isdisjoint(task.stored_in):
                suspects.add(key)
        return suspects

    def _recall(
        self, tasks: Tasks, arrived: Mapping[int, Sequence[Record]], waiting: Collection[int]
    ) -> None:
        entries = tasks.entries(arrived)
        stored_in = {key: {key} for key in arrived}
        # Spans without a task id are stored in the task of their trace.
        unnamed = {
            identity_hash(first.trace_id): (key, first.started_at)
            for key, (first, *_) in arrived.items()
            if key not in entries and first.named_by != "task" and first.trace_id
        }
        owners = tasks.correlated_tasks({trace: (used, True) for trace, (_, used) in unnamed.items()})
        for owner, traces in owners.items():
            for trace in traces:
                stored_in[unnamed[trace][0]].add(owner)
        entries.update(tasks.entries(owners))
        parcels = defaultdict(list)
        for parcel, key in tasks.parcels(waiting).items():
            parcels[key].append(parcel)
        recalled = [key for key, entry in entries.items() if entry.size <= _MOST_RECALLED]
        packed = tasks.packed_tasks([*recalled, *chain.from_iterable(parcels.values())])
        for key in arrived:
            sources = packed.keys() & {*stored_in[key], *parcels[key]}
            earlier = unpacked({source: packed[source] for source in sources})
            signs = Signs(self._settings, tasks.settings.stalls.stale)
            signs.add(sorted(earlier, key=lambda record: record.started_at))
            self._followed[key] = _Followed(signs, stored_in[key])
