"""Spans from other instrumentation, as they end in the application's provider."""

from __future__ import annotations

from opentelemetry.sdk.trace import ReadableSpan

from toolscope.instrument.jobs import Job


def job_for(span: ReadableSpan) -> Job | None:
    """Runs in the agent's thread for every span of the application, so it only decides and weighs."""
    return None
