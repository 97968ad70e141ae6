"""Builds one context's records from a log that lists its events in order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from toolscope.measure.usage import Usage, as_count
from toolscope.records import (
    Arguments,
    Held,
    Labels,
    ModelCall,
    Outcome,
    Record,
    Size,
    TaskEvent,
    ToolCall,
)
from toolscope.sources.history import History
from toolscope.sources.log_values import as_totals, stated_usd
from toolscope.sources.messages import COMPACTION, Part, ToolRequest, ToolResult
from toolscope.sources.pieces import Said, measured, said_in
from toolscope.sources.source import Source
from toolscope.sources.waiting_calls import WaitingCalls

# Events without a time of their own follow each other by this much, which the store can tell apart.
TICK_NS = 1000


class Transcript(History):
    """Feed it events; `take()` gives the records so far. A record's id depends only on the log before it.

    A tool call counts once its result is in the log: one that was only asked for may never have run.
    `at` is when it began. `copied` says that other tasks' logs may repeat its calls under the same ids.
    `guessed` says that the log names no task, and that `task_id` was made from its file's name.
    Each sub-agent needs a transcript of its own, from `aside` or with a `context` that names it.
    """

    def __init__(
        self,
        source: Source,
        task_id: str,
        *,
        service: str = "",
        at: int | None = None,
        context: str = "",
        copied: bool = False,
        guessed: bool = False,
    ) -> None:
        super().__init__(source.measurer)
        self._source = source
        self._common: dict[str, Any] = {
            "task_id": task_id,
            "variant": source.variant or "",
            "service": service,
            "context": context,
            "named_by": "file" if guessed else "task",
        }
        # Tells this run's records from those of another run, or context, of the same task.
        self.prefix = context
        self._copied = copied
        self._began_at, self._default_time, self._now = at or 0, at or source.modified_at, 0
        self._records: list[Record] = []
        self._waiting = WaitingCalls()
        self._model_calls = self._tool_calls = 0
        self._last_call = ""  # its id
        self._asides: dict[str, Transcript] = {}

    def model_call(self, usage: Usage, at: int | None = None, *, usd: Any = None, **fields: Any) -> ModelCall:
        """`usd` is what the log says that it cost. `fields` are those of `ModelCall`."""
        self.keep(call := self.draft_call(at, **{**usage, **fields}, stated_usd=stated_usd(usd)))
        return call

    def revise(self, call: ModelCall, usage: Usage) -> ModelCall:
        """For a log that states a call's usage again, as it grows."""
        later = replace(call, **usage)
        if later == call or not later.input_tokens:
            return call
        self.keep(later)
        return later

    def aside(self, name: str) -> Transcript:
        """Another context of the task, such as a sub-agent's. Its records come out with this one's."""
        if name not in self._asides:
            task_id, service, context = (self._common[key] for key in ("task_id", "service", "context"))
            other = self._asides[name] = Transcript(
                self._source,
                task_id,
                service=service,
                at=self._now or self._default_time,
                context=f"{context}/{name}" if context else name,
                copied=self._copied,
                guessed=self._common["named_by"] == "file",
            )
            other._records, other._began_at = self._records, self._began_at
        return self._asides[name]

    def draft_call(self, at: int | None, **fields: Any) -> ModelCall:
        """A model call that takes its place in the order now, to be completed and passed to `keep`."""
        self._waiting.next_turn()
        self._model_calls += 1
        call = ModelCall(
            **self._common,
            **{"id": f"{self.prefix}m{self._model_calls}", **self.briefing.take(), **fields},
            pieces=self.mark.pieces,
            started_at=self._advance(at),
            # With "all", even the results in `held` would be taken for summarised.
            compaction="sent" if self._edited and self._compaction == "all" else self._compaction,
            held=tuple(held for _, held in self.mark.results()) if self._edited else None,
        )
        self._last_call = call.id
        if call.usage_gap != "error":  # a request that failed shows nothing of the context
            self._compaction, self._edited = "none", False
        self._pass_on(call)
        return call

    def keep(self, record: Record) -> None:
        """Of two records with one id, the store keeps the fuller."""
        if self._copied and record.named_by != "file":
            # An id counts within its trace, whatever the task. So each call is a trace of its own.
            record = replace(record, trace_id=record.id, named_by="conversation")
        self._records.append(record)

    def add(
        self, part: Part, at: int | None = None, returned: Size | None = None, record_id: str = ""
    ) -> None:
        """`returned` is a result's size before the harness cut it, where the log has that too."""
        if isinstance(part, ToolRequest):
            self._ask(self._draft_tool_call(part, record_id, at))
        elif isinstance(part, ToolResult):
            self._answer(part, at, returned, record_id)
        elif part is COMPACTION:
            self.compact()
        else:
            self.tell(*said_in(part))

    def tell(self, *texts: Said, restated: bool = False) -> None:
        """Add text whose part of the breakdown is known. `restated` text was said before a compaction."""
        self._pass_on(*texts)
        pieces = measured(self._measurer, texts)
        for said, piece in zip(texts, pieces, strict=True):
            if said.part == "replies" or (self._model_calls and not restated):
                self.briefing.hears(said, piece.tokens)
        self._hold_pieces(*self.mark.pieces, *pieces)

    def mark_paged(self, call_id: str, total_lines: Any) -> None:
        """For a harness that says outside a result that it is only a first page."""
        call = self._waiting.returned.get(call_id)
        if call is None or call.result is None or call.result.truncation != "none":
            return
        lines = as_count(total_lines)
        size = replace(
            call.result,
            truncation="paged",
            evidence="the harness's notice",
            original_size=lines,
            original_unit="" if lines is None else "lines",
        )
        self._keep_result(replace(call, result=size))
        self._resize(call_id, size)

    def total(self, usages: Iterable[Usage], *, before: Iterable[Usage] = (), forked_after: str = "") -> None:
        """What the log says that the whole task has used so far, by model. What no call accounts for is added.

        `before` is the part of that which was used before this log began. A fork that does not state that part
        gives the id of the last call that it copied.
        """
        totals, inherited = as_totals(usages), as_totals(before)
        if totals:
            sums = (sum(total.input_tokens or 0 for total in own) for own in (totals, inherited) if own)
            event = TaskEvent(
                **self._common,
                id=f"{self.prefix}total {'/'.join(map(str, sums))}",
                started_at=self._now + 1,
                totals=totals,
                inherited=inherited,
                totals_after=self._last_call if self._copied else "",
                forked_after=forked_after,
            )
            self.keep(event)

    def restate(self, request: ToolRequest) -> None:
        """Give a call that waits for its result the tool and arguments that the log has since shown."""
        for position, asked in enumerate(self._waiting.asked):
            if asked.call_id == request.call_id:
                self._waiting.asked[position] = replace(
                    asked, tool=request.tool, arguments=self._arguments(request)
                )

    def take(self) -> list[Record]:
        records = self._records.copy()
        self._records.clear()
        return records

    def finish(
        self, outcome: Outcome = "unknown", *, step_limit: bool = False, labels: Labels = ()
    ) -> list[Record]:
        if outcome != "unknown" or step_limit or labels:
            self._records.append(
                TaskEvent(
                    **self._common,
                    id=f"{self.prefix}end",
                    outcome=outcome,
                    # A retry that resolved beats a failure, and an outcome set later beats any log's.
                    decided_at=int(outcome != "unknown") + (outcome == "resolved"),
                    step_limit=step_limit,
                    labels=labels,
                )
            )
        return self.take()

    def _pass_on(self, *events: Said | ModelCall) -> None:
        if listener := self._source.listener:
            for event in events:
                listener(self, event)

    def _ask(self, asked: ToolCall) -> None:
        self._source.counts["requested"] += 1
        if early := self._waiting.early_result(asked.call_id):
            early = replace(early, tool=asked.tool or "unknown", arguments=asked.arguments)
            self._keep_result(replace(early, started_at=asked.started_at, ended_at=self._advance(None)))
        else:
            self._waiting.asked.append(asked)

    def _keep_result(self, call: ToolCall) -> None:
        self.keep(call)
        if call.call_id:
            self._waiting.returned[call.call_id] = call

    def _answer(self, part: ToolResult, at: int | None, returned: Size | None, record_id: str) -> None:
        size = self._size(part.content)
        call = self._waiting.claim(part)
        call = call or self._draft_tool_call(ToolRequest(part.call_id, part.tool, None), record_id, at)
        answered = replace(
            call,
            ended_at=self._advance(at),
            tool=call.tool or "unknown",
            result=returned or size,
            delivered=size if returned else None,
            error="tool_error" if part.error else "",
        )
        self._keep_result(answered)
        # A result from before the transcript began was copied from another task, and may count there.
        if not call.programmatic and not (self._copied and at and at < self._began_at):
            self._hold_next(Held(call.call_id, size, call.tool))

    def _draft_tool_call(self, request: ToolRequest, record_id: str, at: int | None) -> ToolCall:
        self._tool_calls += 1
        return ToolCall(
            **self._common,
            id=record_id or f"{self.prefix}t{self._tool_calls}",
            tool=request.tool,
            call_id=request.call_id,
            arguments=self._arguments(request),
            programmatic=request.programmatic,
            started_at=self._advance(at),
        )

    def _arguments(self, asked: ToolRequest) -> Arguments | None:
        return None if asked.arguments is None else self._measurer.arguments(asked.arguments, asked.tool)

    def _advance(self, at: int | None) -> int:
        if self._copied and at and at < self._began_at:
            at += TICK_NS  # of a call and its copy, the store keeps the earlier
        self._now = max(self._now + TICK_NS, at or (0 if self._now else self._default_time))
        return self._now
