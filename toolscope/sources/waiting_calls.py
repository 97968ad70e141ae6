"""Pairs the results in a transcript with the calls that asked for them, in whichever order a log has the two."""

from __future__ import annotations

from toolscope.records import ToolCall
from toolscope.sources.messages import ToolResult


class WaitingCalls:
    """A call waits as a record without a result, so that no text is kept between rows."""

    def __init__(self) -> None:
        self.asked: list[ToolCall] = []  # by the latest model call
        self.returned: dict[str, ToolCall] = {}  # since that call, by call id
        self._overdue: dict[str, ToolCall] = {}
        self._unasked: dict[str, ToolCall] = {}  # the results before it whose calls were not in the log

    def next_turn(self) -> None:
        self._overdue.update((asked.call_id, asked) for asked in self.asked if asked.call_id)
        self._unasked = {name: call for name, call in self.returned.items() if call.tool == "unknown"}
        self.asked, self.returned = [], {}

    def early_result(self, call_id: str) -> ToolCall | None:
        """A log may have a quick tool's result before the reply that called it."""
        early = self._unasked.pop(call_id, None) or self.returned.get(call_id)
        return early if early and early.tool == "unknown" else None

    def claim(self, answer: ToolResult) -> ToolCall | None:
        """The call that a result answers: by its id; without one, by its tool, or else the first."""
        for position, asked in enumerate(self.asked):
            matches = asked.call_id == answer.call_id if answer.call_id else answer.tool in ("", asked.tool)
            if matches:
                return self.asked.pop(position)
        if answer.call_id in self._overdue:
            return self._overdue.pop(answer.call_id)
        unnamed = self.asked and not (answer.call_id and self.asked[0].call_id)
        return self.asked.pop(0) if unnamed else None
