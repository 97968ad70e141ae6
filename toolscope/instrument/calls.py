"""One running call of a wrapped tool. Every method is shielded: none can raise into the agent."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from opentelemetry import context, trace

from toolscope.errors import shield
from toolscope.instrument.arguments import Binder
from toolscope.instrument.calling_tool import calling_tool, has_artifact
from toolscope.instrument.jobs import KeptResult, ToolJob, Uncopied, keep
from toolscope.instrument.runtime import Runtime, active
from toolscope.measure import Content, snapshot

# Of a generator's output, this much is kept to be measured. The rest is estimated from its length.
_STREAM_CHARS = 4_000_000

current_call: ContextVar[Call | None] = ContextVar("toolscope_call", default=None)
# Told of each call as it ends, in the agent's thread. Empty unless `guard.break_loops` is in use.
watchers: list[Callable[[Call, ToolJob], None]] = []


class Options(NamedTuple):
    """What `@tool(...)` was given, besides a name. None was not given."""

    budget: int | None = None
    operation: str | None = None
    copy: bool | None = None

    def over(self, earlier: Options) -> Options:
        return earlier._replace(
            **{name: value for name, value in self._asdict().items() if value is not None}
        )


class Tool:
    """What is the same for every call of a tool. `inner` names a further wrapper of it, inside this one."""

    owner: Any = None  # the LangChain tool whose function this is, when that is known beforehand

    def __init__(self, function: Any, name: str, options: Options | None, inner: str | None = None) -> None:
        self.name, self.options, self.inner = name, options or Options(), inner
        self.budget = self.options.budget
        self.binder = Binder(function, self.options.operation)
        self.span_name = f"execute_tool {name}"
        self.attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
        }


class Call:
    """`with call:` makes its span current. A generator does that for each step, and never across a yield.

    Of several wrappers around one tool, the outermost records the call and the others join it.
    """

    _runtime: Runtime | None = None
    _tokens: Any = None
    _stream: _Stream | None = None
    _unguarded: KeptResult | None = None
    _joined: Call | None = None
    _arguments: str | bytes | None = None
    watched = False  # `break_loops` has added it to its history, so the watchers are not told

    def __init__(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tool, self.budget = tool, tool.budget
        self._expects = tool.inner  # a wrapper with this name joins the call
        self.fields: dict[str, Any] = {"tool": tool.name}  # further fields of the `ToolCall`
        self._first_argument = args[0] if args else None
        with shield:
            if (outer := current_call.get()) is not None and outer._expects == tool.name:
                self._joined, outer.budget = outer, outer.budget or tool.budget
            elif (runtime := active()) is not None:
                with shield:
                    self._arguments = tool.binder.encoded(args, kwargs)
                self._span, self.common = runtime.begin(tool.span_name, tool.attributes)
                self._runtime, self._began = runtime, time.monotonic_ns()

    def __enter__(self) -> None:
        if self._joined is not None:
            self._joined._expects = self.tool.inner  # a tool that calls itself makes a new call
        elif self._runtime is not None:
            with shield:
                self._tokens = current_call.set(self), context.attach(trace.set_span_in_context(self._span))

    def __exit__(self, *exception: object) -> None:
        if self._joined is not None:
            self._joined._expects = self.tool.name
        elif self._tokens is not None:
            (call, attached), self._tokens = self._tokens, None
            try:
                current_call.reset(call)
            except ValueError:
                return  # closed from another asyncio task, where there is nothing to undo
            context.detach(attached)

    def guarded(self, guard: str, before: Content) -> None:
        """Note that a guard changed the result. Of stacked guards, the innermost saw the tool's own."""
        self.fields["guard"] = "+".join(filter(None, (self.fields.get("guard"), guard)))
        self._unguarded = self._unguarded or KeptResult(before)

    def returned(self, value: Any) -> None:
        with shield:
            if type(value) is str:
                return self._finish(KeptResult(Content(value)), "")
            if type(value) is tuple and has_artifact(
                value, self.tool.owner or calling_tool(self._first_argument)
            ):
                value = value[0]
            if self.tool.options.copy is False:
                return self._finish(Uncopied(value), "")
            kept = keep(value) if self._runtime else None
            self._finish(kept, "tool_error" if kept and kept.content.error else "")

    def raised(self, error: BaseException) -> None:
        with shield:
            # An error is a result too, but a cancelled call gave the model nothing.
            kept = keep(error) if self._runtime and isinstance(error, Exception) else None
            self._finish(kept, type(error).__qualname__)

    def yielded(self, item: Any) -> None:
        with shield:
            if self._runtime is not None:
                self._stream = self._stream or _Stream()
                self._stream.add(item)

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Around all of a generator's steps. One that is closed early has given what it yielded so far."""
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self.raised(error)
            raise
        finally:
            with shield:
                self._finish((self._stream or _Stream()).kept(), "")

    def _finish(self, result: KeptResult | Uncopied | None, error: str) -> None:
        runtime, self._runtime = self._runtime, None
        if runtime is None:
            return
        self.common["ended_at"] = runtime.clock.end(self.common["started_at"], self._began)
        if error:
            # The message is content, so only the type goes on the span.
            self._span.set_status(trace.StatusCode.ERROR)
            self._span.set_attribute("error.type", error)
            self.fields["error"] = error
        self.fields["budget"] = self.budget
        job = ToolJob(
            self.common, self._span, self.fields, self._arguments, result, self._unguarded, self.tool.binder
        )
        for watcher in () if self.watched else watchers:
            with shield:
                watcher(self, job)
        (active() or runtime).recorder.submit(job)


class _Stream:
    """A generator's output as a model would get it: text joined, and other items as a JSON list."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._all_json = True
        self._chars = self._media_count = self._media_bytes = 0

    def add(self, item: Any) -> None:
        if (content := snapshot(item)) is None:
            return
        text = content.text()
        self._all_json = self._all_json and isinstance(content.body, bytes)
        if self._chars < _STREAM_CHARS:
            self._pieces.append(text)
        self._chars += len(text) + 2 * self._all_json
        self._media_count += content.media_count
        self._media_bytes += content.media_bytes

    def kept(self) -> KeptResult:
        text = f"[{', '.join(self._pieces)}]" if self._pieces and self._all_json else "".join(self._pieces)
        whole = self._chars < _STREAM_CHARS or self._chars <= len(text)
        return KeptResult(Content(text, self._media_count, self._media_bytes), None if whole else self._chars)
