"""The process-wide state behind `init` and `flush`, and its life across exit and fork."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

# A fork waits while any thread looks for a module, so this is not left to the measuring thread. It takes 2 ms.
import tiktoken  # noqa: F401
from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from toolscope import at_import
from toolscope.errors import ToolscopeError, shield, warn_once
from toolscope.instrument import exits
from toolscope.instrument.clock import Clock
from toolscope.instrument.jobs import Measured
from toolscope.instrument.recorder import Recorder
from toolscope.instrument.routes import Routes, plan_routes
from toolscope.instrument.scopes import Scope, current_scope
from toolscope.instrument.tracing import Tracing, global_provider
from toolscope.labels import as_labels
from toolscope.measure.forks import after_fork
from toolscope.records import OWN_ORIGIN, Labels, ModelCall, TaskEvent
from toolscope.settings import Settings, load_settings
from toolscope.sources.own_spans import LABELS, SCOPE, TASK_ID, VARIANT, labels_attribute

if TYPE_CHECKING:
    from toolscope.alerts.targets import TargetSpec

EXIT_SECONDS = 5.0
TASK_SPAN = "toolscope.task"

# For frameworks that make no span current: each gives the hook's span that the current code runs in.
parent_finders: list[Callable[[], trace.Span | None]] = []
# For libraries that report a call from another thread: each waits, up to some seconds, for reports under way.
late_reporters: list[Callable[[float], None]] = []


class Runtime:
    def __init__(
        self,
        settings: Settings,
        provider: trace.TracerProvider | None,
        routes: Routes | None = None,
        labels: Labels = (),
    ) -> None:
        self.settings = settings
        self.labels = self._given_labels = labels
        self._routes = routes or Routes()
        self.recorder = Recorder(settings, self._routes, _prepare_for_exit)
        self.tracing = Tracing(provider, _processor, self._joined, self._read_labels)
        self.fallback_scope: Scope | None = None  # the task of calls that are made outside any
        self.clock = Clock()
        self.now = self.clock.now

    def _joined(self) -> None:
        """The application has a provider of its own."""
        self._routes.leave_variables_to_application()
        exits.run_first_at_exit(_close)

    def _read_labels(self, resource: Mapping[str, Any]) -> None:
        kept = {key: resource.get(key) for key in self.settings.labels}
        self.labels = as_labels({**kept, **dict(self._given_labels)})

    @property
    def variant(self) -> str:
        return self.tracing.version if self.settings.variant is None else self.settings.variant

    def begin(
        self, name: str, attributes: Mapping[str, Any] | None = None, under: trace.Span | None = None
    ) -> tuple[trace.Span, dict[str, Any]]:
        """Start a span, and return it with the fields that its record shares with every other."""
        self.tracing.look_for_provider()
        above = current = trace.get_current_span()
        # A generator may be resumed in a context that lacks its task's span, or has another generator's.
        resumed = block.span if (block := current_scope.block()) and block.strayed else None
        if resumed and (getattr(above, "name", "") == TASK_SPAN or _start_of(above) <= _start_of(resumed)):
            above = resumed
        # Of the spans around us, the last to start is the innermost.
        if under is not None and _start_of(under) >= _start_of(above):
            above = under
        for find in parent_finders:
            if (found := find()) is not None and _start_of(found) >= _start_of(above):
                above = found
        within, started_at = None if above is current else trace.set_span_in_context(above), self.now()
        span = self.tracing.tracer.start_span(name, within, attributes=attributes, start_time=started_at)
        return span, self.common(span.get_span_context(), above.get_span_context(), started_at)

    def record(self, kind: type[ModelCall | TaskEvent], span_name: str, **fields: Any) -> None:
        """Record something that takes no time and needs no measuring."""
        span, common = self.begin(span_name)
        self.recorder.submit(Measured(kind, {**common, "ended_at": common["started_at"], **fields}, span))

    def common(self, own: trace.SpanContext, parent: trace.SpanContext, started_at: int) -> dict[str, Any]:
        """The shared fields for a record. Without a span of its own, it gets fresh ids."""
        own_id, parent_id = own.span_id, parent.span_id
        trace_number = own.trace_id or parent.trace_id
        trace_id = trace_number.to_bytes(16, "big").hex() if trace_number else os.urandom(16).hex()
        scope = current_scope.get() or self.fallback_scope
        return {
            "id": own_id.to_bytes(8, "big").hex() if own_id and own_id != parent_id else os.urandom(8).hex(),
            "trace_id": trace_id,
            "parent_id": parent_id.to_bytes(8, "big").hex() if parent_id else "",
            "task_id": scope.task_id if scope else trace_id,
            "named_by": "task" if scope else "trace",
            "variant": scope.variant if scope else self.variant,
            "service": self.tracing.service,
            "labels": (scope and scope.labels) or self.labels,
            "origin": OWN_ORIGIN,
            "started_at": started_at,
        }


def _start_of(span: trace.Span) -> int:
    return getattr(span, "start_time", 0) or 0


class _Processor(SpanProcessor):
    """The SDK guards no processor, so each method here is shielded."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with shield:
            if (scope := current_scope.get()) is not None:
                span.set_attributes({TASK_ID: scope.task_id, VARIANT: scope.variant})
            if labels := (scope and scope.labels) or (_runtime and _runtime.labels):
                span.set_attribute(LABELS, labels_attribute(labels))

    def on_end(self, span: ReadableSpan) -> None:
        with shield:
            if _runtime is not None and getattr(span.instrumentation_scope, "name", "") != SCOPE:
                from toolscope.instrument import foreign  # with the dialects, which many agents never need

                if (job := foreign.job_for(span, _runtime.settings.variant)) is not None:
                    _runtime.recorder.submit(job)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # The SDK stops at the first processor that reports failure, so we never do.
        flush(min(EXIT_SECONDS, timeout_millis / 2000))
        return True

    def shutdown(self) -> None:
        flush(EXIT_SECONDS)


_processor = _Processor()
_runtime: Runtime | None = None
_configured = False
_isolated = False
# An agent that never calls `init` may have moved to a scratch folder by the time of its first call.
_first_folder = at_import.FOLDER
_configuring = threading.RLock()


def init(
    *,
    store: str | os.PathLike[str] | None = None,
    variant: str | None = None,
    tracer_provider: trace.TracerProvider | None = None,
    alerts: Iterable[TargetSpec] = (),
    endpoint: str | None = None,
    labels: Mapping[str, object] | None = None,
) -> None:
    """Start recording. Arguments override the environment and the settings file.

    `alerts` are URLs, or functions that take an alert. With `endpoint`, the address of `toolscope serve`,
    records go there, and to a store only if one is named. Every task of this process gets the `labels`.

    Calling it again flushes, and carries on with the new settings. Raises `ToolscopeError` on a bad setting.
    """
    if _isolated:
        return
    if labels is not None and not isinstance(labels, Mapping):
        raise ToolscopeError('labels is a dict, as in labels={"region": "eu"}.')
    settings = load_settings(
        store=None if store is None else os.fspath(store),
        variant=None if variant is None else str(variant),
        endpoint=endpoint,
    )
    _start(settings, Path(), tracer_provider, alerts, as_labels(labels), store_given=store is not None)


def _start(
    settings: Settings,
    folder: Path,
    tracer_provider: trace.TracerProvider | None = None,
    alerts: Iterable[TargetSpec] = (),
    labels: Labels = (),
    store_given: bool = False,
) -> None:
    global _runtime, _configured
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    joined = tracer_provider is not None or global_provider() is not None
    routes = None if disabled else plan_routes(settings, alerts, store_given=store_given, joined=joined)
    with _configuring:
        shutdown()
        if not disabled:
            _runtime = Runtime(_anchored(settings, folder), tracer_provider, routes, labels)
            exits.run_first_at_exit(_close)
        _configured = True


def default_settings() -> Settings:
    """Those of an agent that never calls `init`."""
    return _anchored(load_settings(folder := _default_folder()), folder)


def _default_folder() -> Path:
    return Path(_first_folder if os.path.isdir(_first_folder) else "").absolute()


def _anchored(settings: Settings, folder: Path) -> Settings:
    """With paths that stay the same wherever the agent goes."""
    paths = {name: getattr(settings, name) for name in ("store", "vocabulary", "spill_folder")}
    absolute = {
        name: str((folder / os.path.expanduser(path)).absolute())
        for name, path in paths.items()
        if path and "://" not in path
    }
    return replace(settings, **absolute)


def flush(timeout: float = 30.0) -> bool:
    """Wait until everything recorded so far is stored or sent. False if that failed or took too long."""
    with shield:
        deadline = time.monotonic() + timeout
        for wait in late_reporters:
            wait(timeout / 2)
        return _runtime is None or _runtime.recorder.flush(deadline - time.monotonic())
    return False


def active() -> Runtime | None:
    """The runtime, set up from the environment on first use. None when recording is off."""
    global _configured
    if not _configured:
        with _configuring:
            try:
                if not _configured:
                    _start(load_settings(folder := _default_folder()), folder)
            except ToolscopeError as error:
                _configured = True
                warn_once("settings", f"nothing is recorded. {error}")
    return _runtime


def shutdown() -> None:
    """Flush and stop. The next use sets up afresh, from the environment and the working folder."""
    global _runtime, _configured, _first_folder
    _close()
    _runtime, _configured, _first_folder = None, False, ""


@contextmanager
def isolated(settings: Settings) -> Iterator[Runtime]:
    """For one test: record apart, whatever the code under test passes to `init`, and then carry on as before."""
    global _runtime, _configured, _isolated
    before = _runtime, _configured, _isolated
    own = Runtime(settings, TracerProvider(shutdown_on_exit=False))
    _runtime, _configured, _isolated = own, True, True
    try:
        yield own
    finally:
        own.recorder.close(EXIT_SECONDS)
        _runtime, _configured, _isolated = before


def _close(seconds: float = EXIT_SECONDS) -> None:
    with shield:
        if _runtime is not None:
            _runtime.recorder.close(seconds)


def _prepare_for_exit() -> None:
    exits.run_first_at_exit(_close)
    exits.prepare_child(_close)


def _after_fork() -> None:
    global _configuring
    _configuring = threading.RLock()
    if _runtime is not None:
        _runtime.recorder.reset()


after_fork(_after_fork)
