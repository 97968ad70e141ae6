"""Finds the tool call behind a result that stands in a request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from toolscope.analysis.tokens.results import Result
from toolscope.records import Call, Held, ModelCall, ToolCall

# Of the calls that share an id or a hash, only the latest can be meant.
_RECENT = 64


class Matcher:
    """Knows all of a task's results, since a transcript may be handed from one agent to another."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._by_call_id: dict[str, list[Result]] = defaultdict(list)
        self._by_digest: dict[int, list[Result]] = defaultdict(list)  # those without an id
        for result in results:
            if result.call.call_id:
                self._by_call_id[result.call.call_id].append(result)
            elif result.size and result.size.digest:
                self._by_digest[result.size.digest].append(result)

    def find(
        self, held: Held, call: ModelCall, unsent: Collection[Result], is_free: Callable[[Result], bool]
    ) -> Result | None:
        """`unsent` are the results since the last request. `is_free` rules out those that it holds already."""
        if held.call_id and (own := next((r for r in unsent if r.call.call_id == held.call_id), None)):
            return own

        def fits(result: Result) -> bool:
            return _same_tool(held, result.call) and not (held.call_id and result.call.call_id)

        def earlier(results: list[Result]) -> list[Result]:
            ended = max(call.started_at, call.ended_at)
            return [r for r in results[-_RECENT:] if r.call.started_at <= ended and is_free(r)]

        named = earlier(self._by_call_id.get(held.call_id, []))
        if named and _same_tool(held, named[-1].call):
            return named[-1]
        digest = (held.size and held.size.digest) or -1
        near = list(filter(fits, unsent))
        choices = (
            *(result for result in near if result.size and result.size.digest == digest),
            *(result for result in near if held.arguments and result.call.arguments == held.arguments),
            *(r for r in earlier(self._by_digest.get(digest, [])) if fits(r) and not r.observed),
            *near[:1],
        )
        return choices[0] if choices else None

    def complete(self, result: Result, held: Held) -> None:
        """Fill in what the request says of a call."""
        call = result.call
        result.call = replace(
            call,
            call_id=call.call_id or held.call_id,
            arguments=call.arguments or held.arguments,
            error=call.error or ("tool_error" if held.error else ""),
        )
        if held.call_id and not call.call_id:
            self._by_call_id[held.call_id].append(result)


def _same_tool(held: Held, call: ToolCall) -> bool:
    # MCP clients prefix a tool's name with its server's.
    return call.tool == "unknown" or held.tool.endswith(call.tool) or call.tool.endswith(held.tool)


def without_telemetry_cuts(calls: list[Call]) -> list[Call]:
    """A result exactly as long as the limit that cut a request's attribute was cut by that limit too."""
    models = (call for call in calls if isinstance(call, ModelCall))
    limits = {(call.origin, call.attribute_limit) for call in models if call.attribute_limit}

    def as_known(call: Call) -> Call:
        if isinstance(call, ToolCall) and call.result and (call.origin, call.result.chars) in limits:
            return replace(call, result=None)
        return call

    return list(map(as_known, calls)) if limits else calls
