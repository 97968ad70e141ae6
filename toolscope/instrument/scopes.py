"""Which task the running code is in.

A context variable says so, except in a generator: each of its steps runs in the context of whoever resumes it, which
under Starlette is a new one every time. A task that is open in a generator is therefore found on the stack, and is
handed to the pool threads that its steps use, as frameworks run tools in those.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, Token
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.trace import Span

from toolscope.errors import shield
from toolscope.records import Labels

T = TypeVar("T")

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ENTERING = frozenset({"__enter__", "__aenter__", "enter_context", "enter_async_context"})


class Scope(NamedTuple):
    """The task that the current code runs in."""

    task_id: str
    variant: str
    labels: Labels = ()  # the process's own included


class TaskBlock(Struct, eq=False):
    """One `with` block of a task."""

    scope: Scope | None
    outer: TaskBlock | None = None  # what the context held when it began
    inside: TaskBlock | None = None  # the generator's block that was running then
    generator: int = 0  # the id of its frame, if it is in a generator
    span: Span | None = None
    strayed: bool = False  # contexts other than its first hold it, and cannot be told of its end
    ended: bool = False
    token: Token[TaskBlock | None] | None = None
    resumed_by: object = None  # set on the copy that is put in the context of a generator's later step

    def is_left_over(self) -> bool:
        """Whether a context holds it only because a generator ran there."""
        return (self.ended and self.strayed) or (self.resumed_by is not None and self.resumed_by == _runner())


class _Handed(threading.local):
    block: TaskBlock | None = None  # of the generator whose step gave this pool thread its present work


class _CurrentScope:
    def __init__(self) -> None:
        self._block: ContextVar[TaskBlock | None] = ContextVar("toolscope_task", default=None)
        self._in_generators: dict[int, list[TaskBlock]] = {}  # by the id of the frame, the innermost last
        self._handed = _Handed()

    def get(self) -> Scope | None:
        return block.scope if (block := self.block()) else None

    def block(self) -> TaskBlock | None:
        held = block = self._block.get()
        while block is not None and block.is_left_over():
            block = block.outer
        running = self._on_stack() if self._in_generators else None
        handed = self._handed.block
        if running is None and handed is not None and (block is None or block is handed.outer):
            return handed
        if running is None or running is block or (block and not block.generator and block.inside is running):
            return block
        running.strayed = True
        if held is None or held.span is not running.span:
            # For the threads and asyncio tasks that this step starts.
            self._block.set(replace(running, outer=block, resumed_by=_runner()))
        return running

    def set(self, scope: Scope | None, opened_in: FrameType | None = None) -> TaskBlock:
        """`opened_in` is the frame that entered the block, if the block can span a `yield`."""
        block = TaskBlock(scope, self.block(), self._on_stack() if self._in_generators else None)
        if (frame := _with_statement(opened_in)) is not None and frame.f_code.co_flags & _GENERATOR:
            block.generator = id(frame)
            _hand_tasks_to_pools()
            self._in_generators.setdefault(block.generator, []).append(block)
        block.token = self._block.set(block)
        return block

    def reset(self, block: TaskBlock) -> bool:
        """False if the block ends in another context than it began in, where there is nothing to undo."""
        block.ended, token, block.token = True, block.token, None
        if block in (blocks := self._in_generators.get(block.generator, [])):
            blocks.remove(block)
            if not blocks:
                del self._in_generators[block.generator]
        if token is not None:
            with contextlib.suppress(ValueError):
                self._block.reset(token)
                return True
        block.strayed = bool(block.generator)
        return False

    def handing_on(self, work: Callable[..., Any]) -> Callable[..., Any]:
        """`work` for a pool, within the task of the generator that is running here, if one is."""
        block = self.block() if self._in_generators else None
        if block is None or not block.generator:
            return work
        block.strayed = True

        def within_task(*args: Any, **kwargs: Any) -> Any:
            self._handed.block = block
            try:
                return work(*args, **kwargs)
            finally:
                self._handed.block = None

        return within_task

    def _on_stack(self) -> TaskBlock | None:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if (blocks := self._in_generators.get(id(frame))) and frame.f_code.co_flags & _GENERATOR:
                return blocks[-1]
            frame = frame.f_back
        return None


@functools.cache
def _hand_tasks_to_pools() -> None:
    """Python has no event for a generator's step, nor for work that goes to a pool, so `submit` is wrapped."""
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def submit_within_task(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        with shield:
            if type(pool).__name__ != "InterpreterPoolExecutor":  # which would have to pickle our function
                work = current_scope.handing_on(work)
        return submit(pool, work, *args, **kwargs)

    setattr(ThreadPoolExecutor, "submit", submit_within_task)  # noqa: B010


def _runner() -> tuple[int, int]:
    """The running thread, and its asyncio task."""
    task = None
    if asyncio := sys.modules.get("asyncio"):
        with contextlib.suppress(RuntimeError):  # no loop is running
            task = asyncio.current_task()
    return threading.get_ident(), id(task)


def _with_statement(frame: FrameType | None) -> FrameType | None:
    """The frame whose code the block holds, past context managers that wrap a task."""
    while frame is not None:
        caller = frame.f_back
        is_context_manager = (
            frame.f_code.co_flags & _GENERATOR and caller and caller.f_code.co_name in _ENTERING
        )
        if frame.f_code.co_name not in _ENTERING and not is_context_manager:
            break
        frame = caller
    return frame


current_scope = _CurrentScope()
# The id that a framework or an MCP session gives the conversation, where a hook sees it.
current_conversation: ContextVar[str] = ContextVar("toolscope_conversation", default="")


@contextlib.contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable this value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # closed from another asyncio task, with nothing to undo there
            variable.reset(token)
