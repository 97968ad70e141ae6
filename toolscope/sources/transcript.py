"""Builds one context's records from a log that lists its events in order."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Any, Literal

from toolscope.measure import Meter
from toolscope.measure.usage import Usage
from toolscope.records import ModelCall, Outcome, Record, Size, Task, ToolCall
from toolscope.sources.messages import Answered, Asked, Part

# Events without a time of their own follow each other by this much, which the store can tell apart.
_TICK_NS = 1000
_LATEST_NS = 2**63 - 10**15


def nanoseconds(value: Any) -> int | None:
    """A time given as ISO 8601 (UTC unless it says), or as seconds or milliseconds since the epoch."""
    try:
        if isinstance(value, str):
            text = re.sub(r"\.(\d+)", lambda match: f".{match[1][:6]:0<6}", value.replace("Z", "+00:00"))
            moment = datetime.fromisoformat(text)
            value = moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
        at = round(value * (1000 if value > 1e11 else 10**6)) * 1000
    except (TypeError, ValueError, OverflowError):
        return None
    return at if 0 < at < _LATEST_NS else None


class Transcript:
    """Feed it events; `take()` gives the records so far. A record's id depends only on the log before it."""

    def __init__(self, meter: Meter, *, task_id: str, variant: str, service: str, at: int, context: str = ""):
        self._meter = meter
        self._common: dict[str, Any] = {
            "task_id": task_id,
            "variant": variant,
            "service": service,
            "context": context,
        }
        # Tells this run's records from those of another run, or context, of the same task.
        self.prefix = context
        self._default_time, self._now = at, 0
        self._records: list[Record] = []
        self._asked: list[tuple[Asked, str, int]] = []
        self._overdue: dict[str, tuple[Asked, str, int]] = {}
        self._model_calls = self._tool_calls = self._user_tokens = 0
        self._compaction: Literal["none", "all"] = "none"

    def model_call(self, usage: Usage, at: int | None = None, **fields: Any) -> None:
        self._close_unanswered()
        self._model_calls += 1
        now = self._advance(at)
        known: dict[str, Any] = {"id": f"{self.prefix}m{self._model_calls}", **usage, **fields}
        self._records.append(
            ModelCall(
                **self._common,
                **known,
                started_at=now,
                user_tokens=self._user_tokens or None,
                compaction=self._compaction,
            )
        )
        self._user_tokens, self._compaction = 0, "none"

    def add(self, part: Part, at: int | None = None, returned: Size | None = None) -> None:
        """`returned` is a result's size before the harness cut it, where the log has that too."""
        if isinstance(part, Asked):
            self._asked.append((part, self._next_tool_id(), self._advance(at)))
        elif isinstance(part, Answered):
            self._answer(part, at, returned)
        elif part.role != "assistant" and self._model_calls:
            self._user_tokens += self._meter.count(part.text)

    def compact(self) -> None:
        """The log says that the history was replaced here."""
        self._compaction, self._user_tokens = "all", 0

    def take(self) -> list[Record]:
        records, self._records = self._records, []
        return records

    def finish(self, outcome: Outcome = "unknown", *, step_limit: bool = False) -> list[Record]:
        self._close_unanswered()
        if outcome != "unknown" or step_limit:
            self._records.append(
                Task(
                    **self._common,
                    id=f"{self.prefix}end",
                    outcome=outcome,
                    # An outcome set later always overrides a log's, even one dated by its file.
                    decided_at=int(outcome != "unknown") + (outcome == "resolved"),
                    step_limit=step_limit,
                )
            )
        return self.take()

    def _answer(self, part: Answered, at: int | None, returned: Size | None) -> None:
        waiting = (entry for entry in self._asked if not part.call_id or entry[0].call_id == part.call_id)
        if entry := next(waiting, None) or self._overdue.pop(part.call_id, None):
            if entry in self._asked:
                self._asked.remove(entry)
        else:
            entry = (Asked(part.call_id, part.tool, None), self._next_tool_id(), self._advance(at))
        size = None if part.content is None else self._meter.result(part.content)
        self._add_tool_call(
            entry,
            ended_at=self._advance(at),
            result=returned or size,
            delivered=size if returned else None,
            error="tool_error" if part.error else "",
        )

    def _close_unanswered(self) -> None:
        """A call with no result still counts. If the result comes later, its fuller record replaces this."""
        for entry in self._asked:
            self._add_tool_call(entry)
            self._overdue[entry[0].call_id] = entry
        self._asked.clear()

    def _add_tool_call(self, entry: tuple[Asked, str, int], **fields: Any) -> None:
        asked, record_id, started_at = entry
        self._records.append(
            ToolCall(
                **self._common,
                **fields,
                id=record_id,
                started_at=started_at,
                tool=asked.tool or "unknown",
                call_id=asked.call_id,
                arguments=None if asked.arguments is None else self._meter.arguments(asked.arguments),
            )
        )

    def _next_tool_id(self) -> str:
        self._tool_calls += 1
        return f"{self.prefix}t{self._tool_calls}"

    def _advance(self, at: int | None) -> int:
        self._now = max(self._now + _TICK_NS, at or (0 if self._now else self._default_time))
        return self._now
