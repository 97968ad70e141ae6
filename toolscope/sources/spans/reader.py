"""Turns spans into records, for the live processor, `import` and the OTLP receiver alike.

Each span is read by itself. Which spans report one call, and which task has them, is settled in `analysis`.
"""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from toolscope.measure import Content, Measurer
from toolscope.measure.memory import Memory
from toolscope.records import ModelCall, Record, Size, TaskEvent, ToolCall
from toolscope.sources.exchange import with_reply
from toolscope.sources.own_spans import SCOPE, from_attributes
from toolscope.sources.spans.common import common_fields
from toolscope.sources.spans.dialects import read_dialect
from toolscope.sources.spans.history import Histories, visible
from toolscope.sources.spans.parents import AwaitedParents
from toolscope.sources.spans.reading import Excerpt, JsonRequest, ModelSpan, ToolSpan, cut_at, parsed
from toolscope.sources.spans.span import Span


class SpanReader:
    """Give it spans in the order that they ended. `variant` overrides the spans' own.

    Readers that share a `memory` skip the messages that any of them has read.
    """

    def __init__(self, measurer: Measurer, variant: str | None = None, memory: Memory | None = None) -> None:
        self._measurer, self._variant = measurer, variant
        self._parents = AwaitedParents()
        self._histories = Histories(measurer, memory)

    def read(self, span: Span, *, is_parent: bool = False, variant: str | None = None) -> list[Record]:
        """The span's records. One that says nothing of an agent has none, unless a recorded span is its child.

        A caller that sifts spans itself says so with `is_parent`. `variant` overrides the reader's.
        """
        variant = self._variant if variant is None else variant
        record = self._own(span, variant) if span.scope == SCOPE else None
        if record is None:
            reading = read_dialect(span)
            if reading is None and not is_parent and span.id not in self._parents:
                return []
            common = common_fields(span, variant, self._measurer.settings.labels)
            if isinstance(reading, ToolSpan):
                record = self._tool_call(span, reading, common)
            elif isinstance(reading, ModelSpan):
                record = self._model_call(span, reading, common)
            else:
                record = TaskEvent(**common, agent=reading.agent if reading else "")
        self._parents.add(span.parent_id)
        return [record]

    def _own(self, span: Span, variant: str | None) -> Record | None:
        common = common_fields(span, variant, self._measurer.settings.labels)
        try:
            return from_attributes(span.attributes, **common)
        except (msgspec.ValidationError, TypeError):
            return None  # damaged on its way; the conventions' attributes may still tell of the call

    def _tool_call(self, span: Span, tool: ToolSpan, common: dict[str, Any]) -> ToolCall:
        error = span.text("error.type")
        if not error and (
            span.failed or tool.failed or (isinstance(tool.result, Content) and tool.result.error)
        ):
            error = str(span.event("exception").get("exception.type") or "tool_error")
        arguments = visible(tool.arguments, span.attribute_limit)
        return ToolCall(
            **common,
            agent=tool.agent,
            context=tool.context,
            tool=tool.tool or "unknown",
            call_id=tool.call_id,
            arguments=None if arguments is None else self._measurer.arguments(arguments, tool.tool),
            result=self._size(visible(tool.result, span.attribute_limit)),
            error=error,
            connection=tool.connection,
        )

    def _size(self, result: Any) -> Size | None:
        if not isinstance(result, Excerpt):
            return None if result is None else self._measurer.result(result)
        size = self._measurer.excerpt(result.head, result.chars)
        return replace(size, bytes=result.bytes, tokens=result.tokens or size.tokens)

    def _model_call(self, span: Span, call: ModelSpan, common: dict[str, Any]) -> ModelCall:
        request, limit = call.request, call.attribute_limit
        asked = None
        if request is not None:
            continues = bool(call.previous_response_id)
            # Requests that each have a trace of their own become one task when they continue a transcript.
            task = (common["variant"], "" if common["named_by"] == "trace" else common["task_id"])
            asked = self._histories.describe(
                request, span.attribute_limit or limit, task, continues=continues
            )
            if asked is None and isinstance(request, JsonRequest):
                limit = cut_at(request.messages, parsed(request.messages))
        exchange = with_reply(self._measurer, asked, call.reply, call.tools)
        if call.compacted:
            exchange.setdefault("compaction", "sent")
        if not call.whole_reply:
            exchange["reply_digest"] = 0
        return ModelCall(
            **common,
            **call.usage,
            **exchange,
            agent=call.agent,
            context=call.context,
            provider=call.provider,
            usage_gap=_usage_gap(span, call),
            attribute_limit=limit,
            previous_response_id=call.previous_response_id,
            unbilled_requests=call.unbilled_requests,
        )


def _usage_gap(span: Span, call: ModelSpan) -> str:
    if call.usage.get("input_tokens") is not None:
        return ""
    if span.failed or span.get("error.type"):
        return "error"
    return "dropped_attributes" if span.dropped_attributes else "streaming" if call.streamed else ""
