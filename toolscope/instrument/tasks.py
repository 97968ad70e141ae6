"""`task`, `set_outcome`, `model_call` and `carry`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from contextvars import Token, copy_context
from types import TracebackType
from typing import Any, ParamSpec, TypeVar, get_args

from opentelemetry import context, trace

from toolscope.errors import shield, warn_once
from toolscope.instrument.jobs import Measured
from toolscope.instrument.runtime import TASK_SPAN, Runtime, active
from toolscope.instrument.scopes import Scope, TaskBlock, current_scope
from toolscope.labels import as_labels
from toolscope.measure.usage import as_count, read_usage
from toolscope.records import Labels, ModelCall, Outcome, TaskEvent

P = ParamSpec("P")
R = TypeVar("R")

# How the OpenAI Agents SDK, LangGraph and pydantic-ai say that an agent ran out of steps.
STEP_LIMIT_ERRORS = frozenset({"MaxTurnsExceeded", "GraphRecursionError", "UsageLimitExceeded"})


class Task:
    """A unit of work with an outcome. Made by `toolscope.task`."""

    def __init__(self, task_id: str, variant: str | None, labels: Mapping[str, object] | None = None) -> None:
        self.id = task_id
        self._variant: str | None = None
        self._labels: Labels = ()
        with shield:
            self._variant = None if variant is None else str(variant)
            self._labels = as_labels(labels)
        self._outcome: Outcome = "unknown"
        self._step_limit = False
        self._common: dict[str, Any] = {}
        self._block: TaskBlock | None = None
        self._attached: Token[context.Context] | None = None

    def resolve(self) -> None:
        self._decide("resolved", step_limit=False)

    def fail(self, *, step_limit: bool = False) -> None:
        """Pass `step_limit=True` if the agent ran out of steps."""
        self._decide("failed", step_limit)

    def __enter__(self) -> Task:
        with shield:
            if (runtime := active()) is not None:
                runtime.tracing.look_for_provider()
                if self._variant is None:
                    self._variant = runtime.variant
                if self._labels:
                    self._labels = as_labels(dict((*runtime.labels, *self._labels)))
            # Guards keep tasks apart with recording off, too.
            scope = Scope(self.id, self._variant or "", self._labels)
            self._block = current_scope.set(scope, sys._getframe(1))
            if runtime is not None:
                self._span, self._common = runtime.begin(TASK_SPAN)
                self._block.span = self._span
                self._attached = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with shield:
            block, attached = self._block, self._attached
            self._block = self._attached = None
            in_own_context = block is not None and current_scope.reset(block)
            if attached is None:
                return
            if in_own_context:
                context.detach(attached)
            clean_exit = isinstance(error, GeneratorExit) or (
                isinstance(error, SystemExit) and not error.code
            )
            if kind is not None and not clean_exit:
                self._outcome = "failed"
                self._step_limit = self._step_limit or kind.__name__ in STEP_LIMIT_ERRORS
                self._span.set_status(trace.StatusCode.ERROR)
                self._span.set_attribute("error.type", kind.__qualname__)
            if (runtime := active()) is not None:
                ended = {**self._common, "ended_at": runtime.now(), **self._verdict(runtime)}
                runtime.recorder.submit(Measured(TaskEvent, ended, self._span))

    async def __aenter__(self) -> Task:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _decide(self, outcome: Outcome, step_limit: bool) -> None:
        self._outcome, self._step_limit = outcome, step_limit
        with shield:
            # It may be decided after the block has ended.
            if self._common and self._block is None and (runtime := active()) is not None:
                own = {name: self._common[name] for name in ("task_id", "named_by", "variant", "labels")}
                runtime.record(TaskEvent, TASK_SPAN, **own, **self._verdict(runtime))

    def _verdict(self, runtime: Runtime) -> dict[str, Any]:
        decided_at = 0 if self._outcome == "unknown" else runtime.now()
        return {"outcome": self._outcome, "decided_at": decided_at, "step_limit": self._step_limit}


def task(
    task_id: str | int, *, variant: str | None = None, labels: Mapping[str, object] | None = None
) -> Task:
    """Group the calls made inside `with` or `async with`. An exception fails the task.

    `labels`, such as `{"tenant": "acme"}`, are for filtering and grouping reports. They add to those of `init`.
    """
    return Task(str(task_id), variant, labels)


def set_outcome(task_id: str | int, outcome: Outcome | bool, *, variant: str | None = None) -> None:
    """Set a task's outcome, at any later time and from any process. The last one set stands.

    Without `variant`, it goes to the task of that id under this process's variant if there is one, and
    otherwise under whichever variants have it. It never makes a task: it waits for one that has not come.
    """
    with shield:
        if isinstance(outcome, bool):
            outcome = "resolved" if outcome else "failed"
        if outcome not in get_args(Outcome):
            warn_once(
                "outcome", "set_outcome takes 'resolved', 'failed', 'unknown' or a bool; nothing was set."
            )
        elif (runtime := active()) is not None:
            # Where and when this is called says nothing about the task.
            unplaced = {"trace_id": "", "parent_id": "", "labels": (), "started_at": 0}
            runtime.record(
                TaskEvent,
                "toolscope.outcome",
                **unplaced,
                task_id=str(task_id),
                named_by="task",
                variant=runtime.variant if variant is None else str(variant),
                outcome=outcome,
                decided_at=runtime.now(),
                late="any_variant" if variant is None else "this_variant",
            )


def model_call(
    response: Any = None,
    *,
    model: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    compacted: bool = False,
) -> None:
    """Record a model call, from a provider's response or from plain numbers, which take precedence.

    `input_tokens` includes cache reads and writes. `compacted` says that earlier results were taken out of
    the history before this call.
    """
    with shield:
        if (runtime := active()) is None:
            return
        fields: dict[str, Any] = {} if response is None else dict(read_usage(response))
        numbers = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
        }
        fields.update((name, as_count(number)) for name, number in numbers.items() if number is not None)
        if model is not None:
            fields["model"] = str(model)
        runtime.record(
            ModelCall, "toolscope.model_call", compaction="sent" if compacted else "none", **fields
        )


def carry(function: Callable[P, R]) -> Callable[P, R]:
    """Bind a function to the current task and span, to run in another thread: `pool.map(carry(f), items)`."""
    captured = copy_context()
    with shield:
        captured.run(current_scope.set, current_scope.get())

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> R:
        return captured.copy().run(function, *args, **kwargs)

    return carried
