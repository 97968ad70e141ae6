"""Span dialects. Each is a module with `MARKS` and `read(span)`.

`MARKS` are attribute names. `read` sees only spans that have one of them, and returns None to pass a span on.
"""

from __future__ import annotations

from typing import Protocol

from toolscope.sources.spans.dialects import (
    augments,
    claude_code,
    genai,
    google_adk,
    mcp,
    openinference,
    openllmetry,
    promptise,
    smolagents,
    strands,
    vercel,
)
from toolscope.sources.spans.reading import Reading
from toolscope.sources.spans.span import Span


class Dialect(Protocol):
    @property
    def MARKS(self) -> tuple[str, ...]: ...

    def read(self, span: Span) -> Reading | None: ...


# Those that build on another come before it.
DIALECTS: tuple[Dialect, ...] = (
    augments,
    smolagents,
    openinference,
    claude_code,
    vercel,
    openllmetry,
    promptise,
    google_adk,
    strands,
    mcp,
    genai,
)
MARKS = frozenset(mark for dialect in DIALECTS for mark in dialect.MARKS)
CONVERSATION_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "gcp.vertex.agent.session_id",
    "traceloop.association.properties.thread_id",
    "traceloop.association.properties.session_id",
    "ai.telemetry.metadata.sessionId",
)


def read_dialect(span: Span) -> Reading | None:
    if marks := MARKS.intersection(span.attributes):
        for dialect in DIALECTS:
            if not marks.isdisjoint(dialect.MARKS) and (reading := dialect.read(span)) is not None:
                return reading
    return None
