"""`tool`: the wrapper. It keeps a function's kind, signature, results, exceptions and cancellation."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import CoroutineType
from typing import Any, NamedTuple, TypeVar, cast, overload

from toolscope.instrument.calls import Call, Options, Tool
from toolscope.records import MAX_COUNT

F = TypeVar("F", bound=Callable[..., Any])

_NO_OPTIONS = Options()


class _WrapperMark(NamedTuple):
    """What a wrapper of ours carries, so that another around it can tell."""

    wrapper: Callable[..., Any]
    tool: Tool
    function: Callable[..., Any]


@overload
def tool(
    function: F,
    /,
    *,
    name: str | None = ...,
    budget: int | None = ...,
    operation: str | None = ...,
    copy: bool | None = ...,
) -> F: ...
@overload
def tool(
    *, name: str | None = ..., budget: int | None = ..., operation: str | None = ..., copy: bool | None = ...
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    budget: int | None = None,
    operation: str | None = None,
    copy: bool | None = None,
) -> F | Callable[[F], F]:
    """Record the size of a tool's results.

    `budget` is the most tokens that one result should have. `operation` names the argument whose value says
    which use of the tool a call is, such as "action".

    A result that is not a string is copied at once, in case the agent changes it. If nothing will, `copy=False`
    spares the agent's thread that work.
    """
    if budget is not None and (isinstance(budget, bool) or not isinstance(budget, int) or budget <= 0):
        raise ValueError(f"budget is a number of tokens above zero, not {budget!r}")
    if operation is not None and not isinstance(operation, str):
        raise ValueError(f"operation is the name of one of the tool's arguments, not {operation!r}")
    options = Options(budget and min(int(budget), MAX_COUNT), operation, None if copy is None else bool(copy))
    decorate = functools.partial(_decorate, None if name is None else str(name), options)
    return cast("Callable[[F], F]", decorate) if function is None else cast("F", decorate(function))


def _decorate(name: str | None, options: Options, function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(_decorate(name, options, function.__func__))
    if not callable(function):
        raise TypeError(
            f"toolscope.tool wraps a function, not {type(function).__name__}. "
            "Give a name as name=..., and put @toolscope.tool below a framework's own decorator."
        )
    if inspect.isfunction(function) and (mark := _mark_on(function)) and mark.wrapper is function:
        # Wrapped twice, it would be recorded twice.
        function, name, options = mark.function, name or mark.tool.name, options.over(mark.tool.options)
    return wrap(function, describe(function, name, options))


def describe(function: Callable[..., Any], name: str | None = None, options: Options = _NO_OPTIONS) -> Tool:
    """`functools.wraps` carries a wrapper's mark outwards, so one below other decorators is found too."""
    mark = _mark_on(function.func if isinstance(function, functools.partial) else function)
    if mark is None:
        return Tool(function, name or name_of(function), options)
    return Tool(function, name or mark.tool.name, options.over(mark.tool.options), mark.tool.name)


def _mark_on(function: Any) -> _WrapperMark | None:
    return mark if isinstance(mark := getattr(function, "_toolscope", None), _WrapperMark) else None


def wrap(function: F, described: Tool) -> F:
    wrapper = functools.wraps(function)(_wrapper_for(function)(function, described))
    wrapper.__name__ = name_of(function)
    vars(wrapper)["_toolscope"] = _WrapperMark(wrapper, described, function)
    return cast("F", wrapper)


def name_of(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__))


def _wrapper_for(function: Callable[..., Any]) -> Callable[[Any, Tool], Callable[..., Any]]:
    for candidate in (function, type(function).__call__):
        if inspect.isasyncgenfunction(candidate):
            return _wrap_async_generator
        if inspect.iscoroutinefunction(candidate):
            return _wrap_coroutine
        if inspect.isgeneratorfunction(candidate):
            return _wrap_generator
    return _wrap_function


def _wrap_function(function: Callable[..., Any], described: Tool) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Call(described, args, kwargs)
        try:
            with call:
                result = function(*args, **kwargs)
        except BaseException as error:
            call.raised(error)
            raise
        # From a lambda, or a plain decorator over a coroutine function. `isinstance` would ask a proxy for its
        # class, which may raise.
        if type(result) is CoroutineType:
            return _awaited(call, lambda: result)
        call.returned(result)
        return result

    return wrapper


def _wrap_coroutine(function: Callable[..., Awaitable[Any]], described: Tool) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(Call(described, args, kwargs), lambda: function(*args, **kwargs))

    return wrapper


async def _awaited(call: Call, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        with call:
            result = await start()
    except BaseException as error:
        call.raised(error)
        raise
    call.returned(result)
    return result


# Python has no `yield from` for async generators, nor one that lets us act between steps, so this and the next
# spell it out.
def _wrap_generator(function: Callable[..., Generator[Any, Any, Any]], described: Tool) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        call = Call(described, args, kwargs)
        resume: Callable[[Any], Any] = inner.send
        value: Any = None
        with call.streaming():
            while True:
                try:
                    with call:
                        item = resume(value)
                except StopIteration as stop:
                    return stop.value
                call.yielded(item)
                try:
                    resume, value = inner.send, (yield item)
                except GeneratorExit:
                    with call:
                        inner.close()
                    raise
                except BaseException as thrown:
                    resume, value = inner.throw, thrown

    return wrapper


def _wrap_async_generator(
    function: Callable[..., AsyncGenerator[Any, Any]], described: Tool
) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        call = Call(described, args, kwargs)
        resume: Callable[[Any], Awaitable[Any]] = inner.asend
        value: Any = None
        with call.streaming():
            while True:
                try:
                    with call:
                        item = await resume(value)
                except StopAsyncIteration:
                    return
                call.yielded(item)
                try:
                    resume, value = inner.asend, (yield item)
                except GeneratorExit:
                    with call:
                        await inner.aclose()
                    raise
                except BaseException as thrown:
                    resume, value = inner.athrow, thrown

    return wrapper
