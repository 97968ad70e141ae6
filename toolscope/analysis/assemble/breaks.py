"""Where one transcript gives way to another, when only order and usage can tell."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

from toolscope.records import OWN_ORIGIN, Call, ModelCall, Record, TaskEvent, ToolCall

# At most this many side calls come in a row.
_SIDE_CALLS = 3


def attempts(records: list[Record]) -> tuple[list[int], set[str]]:
    """For a task entered several times: when each attempt ended, and the blocks that ran beside another.

    A block whose input goes on growing from the last one's is the same conversation, and no retry.
    """
    blocks = [
        record
        for record in records
        if isinstance(record, TaskEvent) and record.origin == OWN_ORIGIN and record.named_by == "task"
        if record.ended_at > record.started_at > 0 and not record.agent
    ]
    billed = [
        (call.started_at, call.input_tokens)
        for call in records
        if isinstance(call, ModelCall) and call.input_tokens
    ]
    starts = [started_at for started_at, _ in billed]
    ids = {block.id for block in blocks}
    ends, concurrent, busy_until = [], set(), 0
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        if block.started_at < busy_until and block.parent_id not in ids:
            concurrent.add(block.id)
        busy_until = max(busy_until, block.ended_at)
        if following is not None and following.started_at < busy_until:
            continue
        position = bisect_right(starts, busy_until)
        if 0 < position < len(billed):
            is_over = billed[position][1] <= billed[position - 1][1]
        else:
            is_over = block.outcome != "unknown"
        if is_over:
            ends.append(busy_until)
    return ends, concurrent


def split_side_calls(calls: list[Call]) -> list[list[Call]]:
    """Set apart model calls that did not hold the transcript, such as a guardrail's or a title's.

    Like a compaction, such a call is far smaller than the last. Unlike one, the input comes straight back
    with no results to explain it.
    """
    billed: list[tuple[ModelCall, int, float]] = []  # each with its input, and the results' tokens so far
    returned = 0.0
    for call in calls:
        if isinstance(call, ToolCall):
            size = call.delivered or call.result
            returned += size.tokens if size and size.tokens is not None else 1e9
        elif call.input_tokens is not None:
            billed.append((call, call.input_tokens, returned))
    aside: list[Call] = []
    main = None
    for position, (call, tokens, before) in enumerate(billed):
        if main and call.held is None and call.compaction == "none" and not call.previous_response_id:
            small = tokens < main[1] * (0.5 if call.model == main[0].model else 0.9)
            later = billed[position + 1 : position + 1 + _SIDE_CALLS] if small else ()
            if any(back - 1.3 * (after - before) >= 0.9 * main[1] for _, back, after in later):
                aside.append(call)
                continue
        main = call, tokens
    if not aside:
        return [calls]
    apart = set(map(id, aside))
    return [[call for call in calls if id(call) not in apart], aside]


class RunningSubAgents:
    """Finds the calls of sub-agents whose spans, and the tool calls above them, have not ended yet.

    A span is reported when it ends, so all that such calls show is a parent that is missing. So do the calls
    of the main agent. A sub-agent's first call differs in that it comes while its caller waits for a tool.
    """

    def __init__(self, records: list[Record]) -> None:
        self.spans: set[str] = set()
        self._sees_tools = any(isinstance(record, ToolCall) for record in records)
        self._callers: dict[str, _Caller] = {}  # by the agent's name
        self._of_callers: set[str] = set()

    def above(self, call: Call, missing: str, agent: str) -> str:
        """`missing` if that span is a sub-agent's, or else nothing. Give it the calls in order."""
        if missing in self.spans:
            return missing
        caller = self._callers.get(agent)
        if isinstance(call, ToolCall):
            for waiting in [caller] if caller else self._callers.values():
                waiting.awaited -= 1
            return ""
        if missing and missing not in self._of_callers and caller and self._is_called_by(caller, call):
            self.spans.add(missing)
            return missing
        self._of_callers.add(missing)
        self._callers[agent] = _Caller(call, max(1, len(call.issued)))
        return ""

    def _is_called_by(self, caller: _Caller, call: ModelCall) -> bool:
        last = caller.last
        if caller.awaited <= 0 or last.trace_id != call.trace_id or last.origin != call.origin:
            return False
        if call.held or call.previous_response_id or call.compaction != "none" or last.usage_gap == "error":
            return False
        smaller = (call.input_tokens or 0) < (last.input_tokens or 0) and call.input_tokens is not None
        return smaller or (bool(last.issued) and self._sees_tools)


@dataclass(slots=True)
class _Caller:
    last: ModelCall
    awaited: int  # the tool calls that have not returned since
