"""The model calls of a Codex rollout. Each is pieced together, since a reply's items and usage are in many rows.

A fork replays its parent's rows under new times. So a record's id is made of what the replay keeps, and the
store keeps the earlier of the two.
"""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from toolscope.measure import identity_hash
from toolscope.measure.usage import as_count, read_usage
from toolscope.records import ModelCall
from toolscope.sources.transcript import Transcript

Counters = tuple[int, ...]
_COUNTERS = (
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
    "cache_write_input_tokens",
    "reasoning_output_tokens",
)
_COUNTERS_IN_ID = 3  # stores hold ids that were made before Codex counted cache writes


class CodexCalls:
    def __init__(self, transcript: Transcript, provider: str, *, headless: bool) -> None:
        """A `headless` log has lost its first rows."""
        self._transcript, self._provider = transcript, provider
        self._in_cut_turn = headless
        self.model = self.turn = self.tier = ""
        self.last_answer: ModelCall | None = None  # this turn's last call, if it asked for no tool
        self._total: Counters | None = None
        self._unbilled = 0  # calls since the total last rose
        self._usage_leads: bool | None = None  # some releases write a call's usage before its reply

        # The call whose usage has not come yet.
        self._open: ModelCall | None = None
        self.searches = 0
        self._asks = self._answered = False

        # A `token_usage_record` that no `token_count` has repeated yet. A remote compaction's never is.
        self._recorded: dict[str, Any] | None = None
        self._recorded_after_reply = False
        self._last_response: object = None

    def reply_item(self, at: int | None) -> None:
        if not self._usage_leads:
            if self._answered:
                self._close()
            self._open = self._open or self._transcript.draft_call(at)

    def tool_asked(self) -> None:
        self._asks, self.last_answer = True, None

    def tool_answered(self) -> None:
        self._answered = self._open is not None

    def usage_record(self, payload: dict[str, Any], at: int | None) -> None:
        response = payload.get("response_id")
        if not _counters(payload.get("usage")) or (response and response == self._last_response):
            return
        if self._recorded:
            self._close()
        self._recorded, self._last_response = payload, response
        self._recorded_after_reply = self._open is not None
        self._open = self._open or self._transcript.draft_call(at)

    def token_count(self, info: dict[str, Any], at: int | None) -> None:
        total, last = _counters(info.get("total_token_usage")), _counters(info.get("last_token_usage"))
        before = self._total
        if total is not None and before is not None and total[0] == before[0]:
            return  # said again, as it is whenever the rate limits change
        spent = last or total
        # The running total is the bill, unless it has started again or was inherited.
        if total and before and total[0] > before[0] and total != last:
            spent = tuple(max(0, now - then) for now, then in zip(total, before, strict=True))
        if self._recorded:  # the total may since have taken in calls that their own records have billed
            spent = _counters(self._recorded["usage"])
        self._total = total or before
        if not spent or not spent[0]:
            return
        if self._usage_leads is None:
            self._usage_leads = self._open is None
        self._open = self._open or self._transcript.draft_call(at)
        self._close(spent, in_total=bool(total))

    def end_turn(self) -> None:
        if self._in_cut_turn and not self._recorded:
            self._open = None  # where usage leads, this reply's was counted already, or was in the lost rows
        self._close()
        self._usage_leads, self._in_cut_turn = None, False

    def end_log(self, *, usage_may_follow: bool) -> None:
        """In a log that is still being written, the last call waits for its usage."""
        if self._recorded and self._recorded_after_reply:
            spent = _counters(self._recorded["usage"]) or ()
            # The id is the one that it will have when the `token_count` follows.
            self._total = tuple(map(sum, zip(spent, self._total or (0,) * len(spent), strict=True)))
            self._close(spent, in_total=True)
        elif not usage_may_follow:
            self._close()

    def record_id(self, name: object) -> str:
        total = self._total and self._total[:_COUNTERS_IN_ID]
        return f"{identity_hash(f'{self.turn}/{total}/{name}'):016x}"

    def _close(self, spent: Counters | None = None, *, in_total: bool = False) -> None:
        recorded = self._recorded or {}
        if self._open is not None:
            self._unbilled = 0 if in_total else self._unbilled + 1
            spent = spent or _counters(recorded.get("usage"))
            stated = {
                "usage": dict(zip(_COUNTERS, spent or (), strict=False)),
                "model": recorded.get("model") or self.model,
                "id": recorded.get("response_id"),
                "service_tier": "priority" if self.tier == "fast" else self.tier,
            }
            name = self.record_id("billed" if in_total else self._unbilled)
            call = replace(self._open, id=name, provider=self._provider, web_searches=self.searches)
            call = replace(call, **read_usage(stated))
            self._transcript.keep(call)
            self.last_answer = None if self._asks else call
            self.searches, self._asks = 0, False
        self._open, self._answered, self._recorded = None, False, None


def _counters(usage: Any) -> Counters | None:
    if not usage or as_count(usage.get("input_tokens")) is None:
        return None
    return tuple(as_count(usage.get(name)) or 0 for name in _COUNTERS)
