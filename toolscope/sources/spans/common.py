"""The fields that every span gives its record: ids, times, task, variant and labels."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from toolscope.labels import as_labels
from toolscope.records import Labels
from toolscope.sources.own_spans import LABELS, TASK_ID, VARIANT, labels_in
from toolscope.sources.spans.span import Span

# The Vercel AI SDK puts an application's own values under these: its runtime context, and formerly its metadata.
_VERCEL = ("ai.settings.context.", "ai.telemetry.metadata.")
_TASK = tuple(prefix + TASK_ID for prefix in ("", *_VERCEL))
_VARIANT = tuple(prefix + VARIANT for prefix in ("", *_VERCEL))
_CONVERSATION = (
    *("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id"),
    *("traceloop.association.properties.thread_id", "traceloop.association.properties.session_id"),
    *(prefix + key for prefix in _VERCEL for key in ("sessionId", "session.id", "conversationId")),
)


def common_fields(span: Span, variant: str | None, label_keys: Sequence[str] = ()) -> dict[str, Any]:
    """`variant` overrides the span's own. `label_keys` are the attributes to keep as labels."""
    task, conversation = span.text(*_TASK), span.text(*_CONVERSATION)
    if span.name.startswith("claude_code."):  # it gives each sub-agent a conversation id of its own
        conversation = span.text("session.id") or conversation
    if variant is None:
        stated = span.get(*_VARIANT)
        variant = str(span.resource.get("service.version") or "" if stated is None else stated)
    service = str(span.resource.get("service.name") or "")
    scope = span.scope or "unnamed"
    return {
        "id": span.id,
        "trace_id": span.trace_id,
        "parent_id": span.parent_id,
        "task_id": task or conversation or span.trace_id,
        "named_by": "task" if task else "conversation" if conversation else "trace",
        "variant": variant,
        "service": "" if service.startswith("unknown_service") else service,
        # A library that is both client and server reports a call twice.
        "origin": f"{scope} server" if span.serves else scope,
        "started_at": span.started_at,
        "ended_at": span.ended_at,
        "labels": kept_labels(span.attributes, span.resource, label_keys),
    }


def kept_labels(attributes: Mapping[str, Any], resource: Mapping[str, Any], keys: Sequence[str]) -> Labels:
    """The attributes named in `keys`. A task's own labels come before a span's, and those before a resource's."""
    found: dict[Any, Any] = {}
    for key in keys:
        values = [attributes[name] for name in _label_names(key) if name in attributes]
        if key in resource:
            values.append(resource[key])
        for value in reversed(values):
            if isinstance(value, (str, int, float)) and value != "":  # lists and maps make no label
                found[key] = str(value).lower() if isinstance(value, bool) else value
    if LABELS in attributes:
        # A process puts its resource's labels there too, and those do not outrank the span's.
        for key, value in labels_in(attributes):
            if key not in found or value != resource.get(key):
                found[key] = value
    return as_labels(found)


@functools.cache
def _label_names(key: str) -> tuple[str, ...]:
    return key, *(prefix + key for prefix in _VERCEL)
