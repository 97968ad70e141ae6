"""Which model calls held which results: observed in their requests, or inferred from order and usage."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from toolscope.analysis.tokens.compactions import all_summarised
from toolscope.analysis.tokens.matching import Matcher, without_telemetry_cuts
from toolscope.analysis.tokens.results import NEVER, Context, Growth, Result, Stay
from toolscope.records import OWN_ORIGIN, Call, Held, ModelCall, Size, ToolCall

# What a request spends on wrapping one result: its role, its call id and separators.
FRAMING_TOKENS = 7
# A smaller fall in input is dropped reasoning.
_COMPACTION_FALL = 0.1


def trace_holding(contexts: dict[str, list[Call]]) -> list[Context]:
    every = without_telemetry_cuts([call for calls in contexts.values() for call in calls])
    results = {call.id: Result(call, call.result) for call in every if isinstance(call, ToolCall)}
    for result in results.values():
        result.take_size(result.call.delivered)
    matcher = Matcher(results.values())
    traced = []
    for name, calls in contexts.items():
        walk = _Walk(Context(name), matcher)
        for call in calls:
            if isinstance(call, ToolCall):
                walk.returned(results[call.id])
            else:
                walk.sent(call)
        traced.append(walk.context)
    return traced


class _Walk:
    """Goes through one context's calls, keeping the results that its transcript holds."""

    def __init__(self, context: Context, matcher: Matcher) -> None:
        self.context = context
        self._matcher = matcher
        self._issued: dict[str, str] = {}  # call id -> tool
        self._open_at: dict[str, int] = {}  # response id -> how many results its request held
        self._unsent: list[Result] = []
        self._open: list[Stay] = []
        self._request: tuple[Held, ...] = ()  # what the last visible request said of `_open`
        self._held_tokens = 0
        self._opening: int | None = None
        self._output_tokens = 0  # since the last compaction; any of it may be reasoning
        self._billed: ModelCall | None = None  # the last call with usage
        self._summarised: set[str | int] = set()  # results that the provider's own compaction replaced
        self._cleared = 0  # how many results the provider's context editing has taken out

    def returned(self, result: Result) -> None:
        calls = self.context.model_calls
        # An inferred call for a summary may stand between a result and the call that asked for it.
        result.turn = len(calls) - (2 if calls and calls[-1].inferred else 1)
        self.context.results.append(result)
        if not result.stays:
            self._unsent.append(result)

    def sent(self, call: ModelCall) -> None:
        if call.held is not None:
            self._observe(call, self._as_read(call, call.held))
        elif call.usage_gap != "error":
            self._infer(call)
        self._issued.update(call.issued)
        self._open_at[call.response_id] = len(self._open)
        self.context.model_calls.append(call)
        self._output_tokens += call.output_tokens or 0
        if call.input_tokens is not None:
            self._billed = call
            if self._opening is None:
                self._opening = max(0, call.input_tokens - self._held_tokens)

    def _as_read(self, call: ModelCall, request: tuple[Held, ...]) -> tuple[Held, ...]:
        """Mark the results that the provider summarised or cleared, which the client still sends.

        The model does not read them. It does not read a programmatic result either, so they get that flag.
        """
        if all_summarised(call):
            self._summarised.update(_key(held.call_id, held.size) for held in request)
            if call.previous_response_id:
                self._close_oldest(len(self._open))
        if not self._summarised and not call.cleared_results:
            return request
        to_clear, read = call.cleared_results, []
        for held in request:
            if held.programmatic or _key(held.call_id, held.size) in self._summarised:
                read.append(replace(held, programmatic=True))
            else:
                read.append(replace(held, programmatic=True) if to_clear > 0 else held)
                to_clear -= 1
        return tuple(read)

    def _observe(self, call: ModelCall, request: tuple[Held, ...]) -> None:
        if call.previous_response_id:
            kept = min(self._open_at.get(call.previous_response_id, NEVER), len(self._open))
            self._request, added = (), request
        else:
            kept = _common_prefix(self._request, request)
            self._request, added = request, request[kept:]
        former: dict[str | int, list[Stay]] = defaultdict(list)
        left = {stay.result: stay for stay in self._open[kept:] if stay.end == NEVER}
        for stay in reversed(self._open[kept:]):
            former[stay.key].append(stay)
            self._close(stay)
        del self._open[kept:]

        found: list[tuple[Held, Result, Stay | None]] = []
        taken: set[Result] = set()
        for held in added:
            earlier = former.get(_key(held.call_id, held.size))
            result = earlier.pop().result if earlier else self._identify(held, call, taken)
            taken.add(result)
            if result.call.programmatic:
                held = replace(held, programmatic=True)
            found.append((held, result, None if held.programmatic else left.pop(result, None)))
        new = []
        for held, result, _ in found:
            if not result.observed:
                # A log may show a request only once the harness has masked a result that was sent whole.
                if not (result.stays and result.size and result.basis == "counted" and result.tokens):
                    result.take_size(held.size)
                result.observed = True
            if not result.stays and not held.programmatic:
                new.append(result)
        stated = call.compaction == "sent" and self._billed and self._billed.compaction != "sent"
        if left or stated:
            self.context.compactions.add(len(self.context.model_calls))
        self._size_from_growth(call, new)
        for held, result, same in found:
            if held.programmatic:
                self._pass_over(result, _key(held.call_id, held.size))
                continue
            # A size that telemetry cut short says less than the one that we have.
            exact = held.size is not None and held.size.basis == "counted"
            changed = (
                held.size is not None and result.size is not None and held.size.chars != result.size.chars
            )
            self._hold(result, held.size.tokens if held.size and (exact or changed) else result.tokens, same)
            self._open[-1].key = _key(held.call_id, held.size)
        self._unsent.clear()

    def _identify(self, held: Held, call: ModelCall, taken: set[Result]) -> Result:
        """The tool call behind a result in a request. One that is seen only there still counts."""

        def is_free(result: Result) -> bool:
            is_open = any(stay.context is self.context and stay.end == NEVER for stay in result.stays)
            return not is_open and result not in taken

        held = held if held.tool else replace(held, tool=self._issued.get(held.call_id, ""))
        result = self._matcher.find(held, call, self._unsent, is_free)
        if result is None:
            result = Result(_seen_only_in(call, held, len(self.context.results)), held.size)
            result.turn = len(self.context.model_calls) - 1
            self.context.results.append(result)
        elif result in self._unsent:
            self._unsent.remove(result)
        self._matcher.complete(result, held)
        return result

    def _infer(self, call: ModelCall) -> None:
        new = [result for result in self._unsent if not result.call.programmatic]
        self._unsent, self._request = [], ()
        previous = self._billed.input_tokens if self._billed and not call.inferred else None
        fall = previous - call.input_tokens if previous and call.input_tokens is not None else None
        # The conventions' flag stays set on later calls, which lose nothing.
        restated = self._billed and self._billed.compaction == "sent" and fall is not None and fall <= 0
        if all_summarised(call):
            self._close_oldest(len(self._open))
            new, self._cleared = [], 0
        elif call.compaction == "sent" and not restated:
            self._close_oldest(len(self._open))
            self._cleared = 0
        elif call.cleared_results > self._cleared:
            more, self._cleared = call.cleared_results - self._cleared, call.cleared_results
            new = new[max(0, more - len(self._open)) :]
            self._close_oldest(more)
        elif fall is not None and previous and fall > previous * _COMPACTION_FALL:
            room = previous - fall - (self._opening or 0)
            if fall > self._output_tokens or self._held_tokens > room:
                lost = fall + sum(result.tokens or 0 for result in new)
                # A summary replaces everything; a smaller loss is the oldest results being cleared.
                if lost > self._held_tokens / 2:
                    self._close_oldest(len(self._open))
                elif lost > (self._open[0].tokens or 0) / 2:
                    self._close_tokens(lost)
        self._size_from_growth(call, new)
        for result in new:
            self._hold(result, result.tokens if result.sent_tokens is None else result.sent_tokens)

    def _close_tokens(self, tokens: int) -> None:
        gone = 0
        while gone < len(self._open) and tokens > 0:
            tokens -= self._open[gone].tokens or 0
            gone += 1
        self._close_oldest(gone)

    def _close_oldest(self, count: int) -> None:
        for stay in self._open[:count]:
            self._close(stay)
        del self._open[:count]
        self._output_tokens = 0
        self.context.compactions.add(len(self.context.model_calls))

    def _size_from_growth(self, call: ModelCall, new: list[Result]) -> None:
        """Use the growth of the input for results that were not counted, or cannot have gone whole."""
        calls = self.context.model_calls
        if not new or not calls or calls[-1].input_tokens is None or call.input_tokens is None:
            return
        if call.inferred or calls[-1].inferred:
            return
        growth = call.input_tokens - calls[-1].input_tokens - (calls[-1].output_tokens or 0)
        growth -= call.user_tokens or 0
        if growth <= 0 or len(calls) in self.context.compactions:
            return
        growth -= FRAMING_TOKENS * len(new)
        fits = call.input_tokens
        if len(new) == 1 and _cut_by_telemetry(new[0], growth):
            new[0].call, new[0].size, new[0].tokens = replace(new[0].call, result=None), None, None
        vague = [
            result
            for result in new
            if result.tokens is None
            or result.basis != "counted"
            or (result.tokens > fits and not result.observed)
        ]
        known = sum(result.tokens or 0 for result in new if result not in vague)
        if not vague:
            has_media = any(result.size and result.size.media_count for result in new)
            if not call.user_tokens and calls[-1].output_tokens is not None and not has_media:
                self.context.growths.append(Growth(growth, known, tuple(new)))
            return
        left = max(len(vague), growth - known)
        guessed = sum(result.tokens or 0 for result in vague)
        all_guessed = all(result.tokens is not None for result in vague)
        if all_guessed and guessed <= fits and not 0.5 < guessed / left < 2:
            return  # something else grew too, so the estimate is the better figure
        shares = [_share(result.size) for result in vague]
        for result, share in zip(vague, shares, strict=True):
            if result.tokens is not None and result.basis == "counted":
                result.sent_tokens = left * share // sum(shares)
            else:
                result.tokens, result.basis = left * share // sum(shares), "usage"

    def _hold(self, result: Result, tokens: int | None, former: Stay | None = None) -> None:
        if former is not None and former.tokens == tokens:
            stay = former
            stay.end = NEVER
        else:
            stay = Stay(result, self.context, len(self.context.model_calls), tokens)
            stay.key = _key(result.call.call_id, result.size)
            result.stays.append(stay)
            self.context.stays.append(stay)
        self._open.append(stay)
        self._held_tokens += tokens or 0

    def _pass_over(self, result: Result, key: str | int) -> None:
        """Keep the place in the request of a result that the model did not read. Nothing is charged to it."""
        now = len(self.context.model_calls)
        self._open.append(Stay(result, self.context, now, 0, end=now, key=key))

    def _close(self, stay: Stay) -> None:
        stay.end = min(stay.end, len(self.context.model_calls))
        self._held_tokens -= stay.tokens or 0


def _cut_by_telemetry(result: Result, growth: int) -> bool:
    """A span shows a cut that it does not explain, and yet the model got far more than the span has."""
    call, size = result.call, result.size
    foreign = call.trace_id and call.origin != OWN_ORIGIN and not result.observed
    return bool(foreign and size and size.truncation == "silent" and growth > 2 * (size.tokens or NEVER))


def _share(size: Size | None) -> int:
    return (size and (size.chars or size.bytes or size.tokens)) or 1


def _key(call_id: str, size: Size | None) -> str | int:
    return call_id or (size.digest if size else 0)


def _common_prefix(before: tuple[Held, ...], after: tuple[Held, ...]) -> int:
    if after[: len(before)] == before:
        return len(before)
    pairs = enumerate(zip(before, after, strict=False))
    return next((index for index, (old, new) in pairs if old != new), len(after))


def _seen_only_in(call: ModelCall, held: Held, position: int) -> ToolCall:
    return ToolCall(
        id=f"{call.id}/{position}",
        task_id=call.task_id,
        started_at=call.started_at - 1,
        tool=held.tool or "unknown",
    )
