"""Joins traces that name no task to the task that they continue, or are a second report of.

Some instrumentors give each call a trace of its own. Such a trace follows its correlation keys: the call ids that
it shares, the transcript that its request continues, or its usage.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolscope.analysis.assemble.bare_tools import asked_calls, pair_off
from toolscope.analysis.assemble.candidates import Candidates
from toolscope.analysis.assemble.evidence import are_other_replies, content_keys, is_logged, resemblance
from toolscope.analysis.assemble.identity import parents_first, time_order
from toolscope.analysis.assemble.log_tasks import log_keys
from toolscope.measure import identity_hash
from toolscope.records import OWN_ORIGIN, ModelCall, Record, TaskEvent, TaskKey, ToolCall

# Call ids are not always unique, so a key reaches only this far in time. One whose time is 0 has no such limit.
CORRELATION_REACH_NS = 24 * 3600 * 10**9
# An MCP connection that has been idle this long starts a new task.
_IDLE_NS = 300 * 10**9
# `model_call(response)` comes just after the instrumented request that it repeats.
_REPORTING_LAG_NS = 5 * 10**9
# Of a request's results, the last few are those that have just been returned.
_ANSWERS = 4

# A record, and the one whose task it has.
Owned = tuple[Record, Record]


def correlation_keys(records: Iterable[Record]) -> dict[int, tuple[int, bool]]:
    """For each key of these records: when it was last used, and whether a record may move along it."""
    ordered = parents_first(sorted(records, key=time_order))
    found: dict[str, tuple[int, bool]] = {}

    def note(name: str, used: int, moves: bool) -> None:
        found[name] = (used, moves or (name in found and found[name][1]))

    for use in log_keys(ordered):
        note(*use)
    placed: set[tuple[str, str]] = set()  # only a trace's first call decides where it goes
    for record in ordered:
        if not record.trace_id:
            continue
        note(record.trace_id, record.started_at, record.named_by != "task")
        if is_logged(record):
            continue
        sought: tuple[str, ...] = ()
        if record.named_by == "trace" and (record.variant, record.trace_id) not in placed:
            sought = tuple(_seeks(record))
            if not isinstance(record, TaskEvent):
                placed.add((record.variant, record.trace_id))
        if isinstance(record, ToolCall) and record.connection and record.named_by == "trace":
            sought += (f"connection:{record.connection}",)
        for name in (*_offers(record), *sought):
            note(f"{record.variant}\0{record.service}\0{name}", record.started_at, name in sought)
    return {identity_hash(name): use for name, use in found.items()}


def keys_of_spare_tools(records: Sequence[Record]) -> dict[int, tuple[int, bool]]:
    """Those of a task's wrapped tool calls that none of its requests can have asked for.

    Among runs side by side that make the same call, another run may have asked for such a one.
    """
    bare = [
        call
        for call in records
        if isinstance(call, ToolCall) and call.named_by == "trace" and not (call.call_id or call.parent_id)
    ]
    if not bare:
        return {}
    asked = asked_calls(call for call in records if isinstance(call, ModelCall))
    placed, tools = {id(call) for call, _ in pair_off(bare, asked)}, {one.tool for one in asked}
    return correlation_keys(call for call in bare if id(call) not in placed and call.tool in tools)


class _Offer(NamedTuple):
    record: Record
    task: TaskKey
    taken_by: set[str]  # origins; each reports a call only once


def follow_keys(owned: list[Owned]) -> dict[TaskKey, TaskKey]:
    """For each trace, the task that its first call continues, or is a second report of."""
    leaders: dict[TaskKey, TaskKey] = {}
    offers: Candidates[_Offer] = Candidates()
    connections = _lone_calls(owned)
    bare: list[tuple[ToolCall, TaskKey]] = []
    for record, owner in owned:
        if isinstance(record, TaskEvent) or not record.trace_id or is_logged(record):
            continue
        key = (owner.variant, owner.task_id)
        connection = [f"connection:{connections[key]}"] if key in connections else []
        if key not in leaders:
            leaders[key] = key
            for name in (*_seeks(record), *connection) if owner.named_by == "trace" else ():
                if offer := _choose(record, offers, name):
                    leaders[key] = offer.task
                    if isinstance(record, ToolCall) and name.startswith("tool:"):
                        bare.append((record, key))
                    break
        own = _Offer(record, key, set())
        for name in (*_offers(record), *connection):
            # Being continued does not use up being reported again.
            offer = own._replace(taken_by=set()) if name.startswith("transcript:") else own
            offers.add((record.variant, record.service, name), offer)
    if bare:
        _place_bare_tools(bare, owned, leaders)
    return {key: _leader(key, leaders) for key in leaders}


def _leader(key: TaskKey, leaders: dict[TaskKey, TaskKey]) -> TaskKey:
    path = [key]
    while leaders[path[-1]] != path[-1]:
        path.append(leaders[path[-1]])
    leaders.update(dict.fromkeys(path, path[-1]))
    return path[-1]


def _place_bare_tools(
    tools: list[tuple[ToolCall, TaskKey]], owned: list[Owned], leaders: dict[TaskKey, TaskKey]
) -> None:
    """So far, each has only followed the latest request for a tool of its name."""
    traces = {id(call): key for call, key in tools}
    # A sub-agent inside such a tool is left out, so that no tool is placed under itself.
    apart = {key: key for _, key in tools}
    unplaced = leaders | apart
    runs: dict[TaskKey, list[ModelCall]] = defaultdict(list)
    for record, owner in owned:
        key = (owner.variant, owner.task_id)
        if isinstance(record, ModelCall) and key in leaders and not record.parent_id:
            runs[_leader(key, unplaced)].append(record)
    tasks = {asked: task for task, calls in runs.items() if task not in apart for asked in asked_calls(calls)}
    for call, asked in pair_off([call for call, _ in tools], list(tasks)):
        if (
            call.service == asked.asker.service
            and call.started_at - asked.asker.started_at <= CORRELATION_REACH_NS
        ):
            leaders[traces[id(call)]] = tasks[asked]


def _lone_calls(owned: list[Owned]) -> dict[TaskKey, str]:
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


def _choose(record: Record, offers: Candidates[_Offer], name: str) -> _Offer | None:
    key = (record.variant, record.service, name)
    if name.startswith(("reply:", "usage:", "running:", "result:", "arguments:")):
        offer = _first_report(record, offers, key)
    else:
        untaken = []
        if name.startswith("transcript:"):
            # Runs of one prompt may agree word for word for a while. Each of them is continued once.
            untaken = offers.open_to(record.origin, key, lambda offer: record.origin in offer.taken_by)
        offer = next(
            (offer for offer in untaken or offers.latest(key) if _fits(record, offer.record, name)), None
        )
        reach = _IDLE_NS if name.startswith("connection:") else CORRELATION_REACH_NS
        if offer and record.started_at - offer.record.started_at > reach:
            return None
        if not untaken:
            return offer
    if offer:
        offer.taken_by.add(record.origin)
    return offer


def _first_report(record: Record, offers: Candidates[_Offer], key: tuple[str, str, str]) -> _Offer | None:
    """The report of this same call from another origin."""
    lag = _REPORTING_LAG_NS if record.origin == OWN_ORIGIN and isinstance(record, ModelCall) else 0
    if key[2].startswith("reply:"):
        lag = CORRELATION_REACH_NS

    def is_closed(offer: _Offer) -> bool:
        taken = record.origin == offer.record.origin or record.origin in offer.taken_by
        return taken or record.started_at > offer.record.ended_at + lag

    def may_be(first: Record) -> bool:
        if isinstance(first, ModelCall) and isinstance(record, ModelCall):
            return not are_other_replies(first, record)
        return isinstance(first, ToolCall) and isinstance(record, ToolCall) and first.tool == record.tool

    free = (offer for offer in offers.open_to(record.origin, key, is_closed) if may_be(offer.record))
    # Taking the one that ended first leaves the most choice to the reports that follow.
    return max(
        free, key=lambda offer: (resemblance(offer.record, record), -offer.record.ended_at), default=None
    )


def _fits(record: Record, earlier: Record, name: str) -> bool:
    """Unrelated runs reuse ids like `call_0`, so a tool call follows only its request or a copy of itself."""
    if not isinstance(record, ToolCall) or not name.startswith("call:"):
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
        yield from _duplicate_keys(record)
        yield from _held_keys(record)
        for call_id, tool in record.issued:
            if call_id:
                yield f"call:{call_id}"
            if not record.parent_id:
                yield f"tool:{tool}"
        if record.held and not record.parent_id and record.named_by == "trace":
            for held in record.held[-_ANSWERS:]:
                yield from content_keys(held)
        if record.response_id:
            yield f"response:{record.response_id}"
        if (request := record.request) and request.opening:
            yield f"transcript:{request.opening}:{request.messages}:{record.reply_digest}"
    elif isinstance(record, ToolCall):
        yield f"running:{record.tool}"
        if record.origin.startswith("hooks."):  # around what may be a wrapped tool
            yield from content_keys(record)
        if record.call_id:
            yield f"call:{record.call_id}"


def _seeks(record: Record) -> Iterator[str]:
    if isinstance(record, ModelCall):
        if record.previous_response_id:
            yield f"response:{record.previous_response_id}"
        yield from _duplicate_keys(record)
        if (request := record.request) and request.opening and request.last_turn:
            for reply in (request.last_turn, 0):  # 0 stands for a reply that was not seen
                yield f"transcript:{request.opening}:{request.earlier}:{reply}"
        yield from _held_keys(record)
    elif isinstance(record, ToolCall) and record.call_id:
        yield f"call:{record.call_id}"
    elif isinstance(record, ToolCall) and not record.parent_id:
        # Some frameworks' tool spans are not current while the tool runs, so a span inside starts a trace.
        yield from content_keys(record)
        yield f"running:{record.tool}"
        yield f"tool:{record.tool}"


def _duplicate_keys(call: ModelCall) -> Iterator[str]:
    if call.input_tokens is not None:
        if call.response_id and not call.parent_id:
            yield f"reply:{call.response_id}:{call.input_tokens}"
        yield f"usage:{call.input_tokens}:{call.output_tokens}"


def _held_keys(call: ModelCall) -> Iterator[str]:
    if call.held:
        yield from (f"call:{held.call_id}" for held in (call.held[-1], call.held[0]) if held.call_id)
