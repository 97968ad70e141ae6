"""The things that a hook sees begin and end: an agent's run, a tool call and a model call.

Each has a span of ours, named and attributed so that no backend takes it for a second GenAI span.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from opentelemetry import context, trace

from toolscope.errors import shield
from toolscope.hooks._jobs import ModelJob, Prompt, Unread
from toolscope.instrument.jobs import Job, Measured, ToolJob, keep
from toolscope.instrument.runtime import active
from toolscope.instrument.scopes import current_conversation, setting
from toolscope.instrument.tasks import STEP_LIMIT_ERRORS
from toolscope.measure.content import encode
from toolscope.records import TaskEvent

# How LangGraph and pydantic-ai put a tool call off. It comes again under the same id.
_POSTPONED = frozenset({"GraphInterrupt", "CallDeferred", "ApprovalRequired"})

current_step: ContextVar[HookStep | None] = ContextVar("toolscope_step", default=None)


class HookStep:
    """Only the first ending counts. When recording is off, every method does nothing."""

    _name: str

    def __init__(
        self, origin: str, parent: HookStep | None = None, conversation: Any = None, agent: str = ""
    ):
        parent = parent or current_step.get()
        # A sub-agent's work belongs to its caller's conversation.
        self.conversation: str = (parent and parent.conversation) or str(conversation or "")
        self.agent = agent
        self.span: trace.Span = trace.INVALID_SPAN
        self._runtime = runtime = active()
        if runtime is None:
            return
        attributes = {"gen_ai.conversation.id": self.conversation} if self.conversation else None
        self.span, self._common = runtime.begin(self._name, attributes, parent.span if parent else None)
        self._common.update(origin=origin, agent=agent)
        if self.conversation and self._common["named_by"] == "trace":
            self._common.update(task_id=self.conversation, named_by="conversation")

    def failed(self, error: BaseException | None) -> None:
        raise NotImplementedError

    def _end(self, ended_at: int = 0) -> bool:
        if self._runtime is None or "ended_at" in self._common:
            return False
        self._common["ended_at"] = ended_at or self._runtime.now()
        return True

    def _submit(self, job: Job) -> None:
        if (runtime := active()) is not None:
            runtime.recorder.submit(job)


class RunStep(HookStep):
    _name = "toolscope.run"

    def finished(self, *, step_limit: bool = False) -> None:
        if self._end():
            self._submit(Measured(TaskEvent, {**self._common, "step_limit": step_limit}, self.span))

    def failed(self, error: BaseException | None) -> None:
        self.finished(step_limit=type(error).__name__ in STEP_LIMIT_ERRORS)


class ToolStep(HookStep):
    _name = "toolscope.tool_call"

    def __init__(self, origin: str, tool: str, call_id: str, arguments: Any, **place: Any) -> None:
        self.call_id = call_id
        self._fields = {"tool": tool, "call_id": call_id}
        self._arguments = arguments if isinstance(arguments, (str, type(None))) else encode(arguments)
        super().__init__(origin, **place)

    def returned(self, result: Any) -> None:
        """A result of None is unknown: each framework has its own words for it."""
        if self._end():
            kept = None if result is None else keep(result)
            self._submit(ToolJob(self._common, self.span, self._fields, self._arguments, kept))

    def failed(self, error: BaseException | None) -> None:
        """What the model is told of an error is the framework's text, and shows in the next request."""
        if type(error).__name__ not in _POSTPONED:
            self._fields["error"] = "tool_error" if error is None else type(error).__qualname__
            self.returned(None)
        elif self._end():
            self._submit(Measured(TaskEvent, self._common, self.span))


class ModelHookStep(HookStep):
    _name = "toolscope.model_call"

    def __init__(
        self, origin: str, request: Unread[Prompt] | None, fields: dict[str, Any], **place: Any
    ) -> None:
        self.request, self.fields = request, fields
        super().__init__(origin, **place)

    def opened(self) -> None:
        """A stream may never be read or closed, so it is recorded at once. Its ending replaces that record."""
        if self._runtime is not None:
            common = {**self._common, "ended_at": self._runtime.now()}
            self._submit(ModelJob(common, None, {**self.fields, "usage_gap": "streaming"}))

    def answered(self, reply: Unread[dict[str, Any]] | None = None, ended_at: int = 0, **fields: Any) -> None:
        """A `usage_gap` among the fields is kept only if the input tokens stay unknown."""
        if self._end(ended_at):
            request, self.request = self.request, None
            stated = {name: value for name, value in fields.items() if value not in (None, "")}
            self._submit(ModelJob(self._common, self.span, {**self.fields, **stated}, request, reply))

    def failed(self, error: BaseException | None) -> None:
        self.answered(usage_gap="error")


@contextmanager
def inside(step: HookStep | None) -> Iterator[None]:
    """Make a step the parent of whatever starts in this block, and fail it on an exception."""
    if step is None or step.span is trace.INVALID_SPAN:
        yield
        return
    token, attached = current_step.set(step), context.attach(trace.set_span_in_context(step.span))
    try:
        with setting(current_conversation, step.conversation):
            yield
    except BaseException as error:
        with shield:
            step.failed(error)
        raise
    finally:
        with suppress(ValueError):  # closed from another asyncio task, where there is nothing to undo
            current_step.reset(token)
            context.detach(attached)
