"""Keeps our own requests out of the host's logs and traces, where their URLs would give secrets away."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context

_QUIET = context.create_key("toolscope_quiet")
_LOGGERS = (
    "apprise",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.poolmanager",
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
)


def _is_the_hosts(record: logging.LogRecord) -> bool:
    return not context.get_value(_QUIET)


@contextmanager
def quietly() -> Iterator[None]:
    """Applies to this thread only."""
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_is_the_hosts)
    untraced = context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True)
    token = context.attach(context.set_value(_QUIET, True, untraced))
    try:
        yield
    finally:
        context.detach(token)
