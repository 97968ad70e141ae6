"""Puts a guard around a tool. The wrapper records the call, as `toolscope.tool` does."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass
from types import CoroutineType
from typing import Annotated, Any, ClassVar, NamedTuple, ParamSpec, Protocol, TypeVar, cast, overload

from toolscope.errors import shield, warn_once
from toolscope.guard._frameworks import Parameter, guard_tool_object
from toolscope.guard._limit import NO_LIMIT, GuardError, Limit, outer_limit
from toolscope.guard._payload import Payload, open_payload
from toolscope.instrument.calling_tool import calling_tool, has_artifact, model_parameters, returns_artifact
from toolscope.instrument.calls import Tool, current_call
from toolscope.instrument.experiments import is_treated
from toolscope.instrument.scopes import setting
from toolscope.instrument.tools import describe, name_of, wrap
from toolscope.labels import experiment_label
from toolscope.measure import Content
from toolscope.measure.encoding import encode
from toolscope.measure.json_text import parse_json

P = ParamSpec("P")
T = TypeVar("T")


class GuardedCall(NamedTuple):
    """One call of a guarded tool. `added` is the value of the guard's own parameter, named `parameter`."""

    tool: str
    arguments: dict[str, Any]
    parameter: str = ""
    added: Any = None
    caller: Any = None  # the LangChain tool, if it is one


@dataclass(kw_only=True)
class Guard:
    experiment: str | None = None

    name: ClassVar[str]
    parameter: ClassVar[Parameter | None] = None
    compares_arguments = False  # so it needs them as they were before the tool could change them
    shows_arguments = False  # to the model, so it gets only those that the model chose

    def __post_init__(self) -> None:
        if self.experiment is not None:
            experiment_label(self.experiment)  # refuses a bad name now, and not in the agent's run

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        """What stands in the result's place, or an exception to raise. None leaves the result as it is."""
        raise NotImplementedError

    def answer(self, request: GuardedCall) -> Any:
        """The result of a call that sets the guard's own parameter, or None to have the tool run."""
        raise NotImplementedError

    def limit_on_pages(self) -> Limit:
        """The limit that a `page` inside this guard has to hold."""
        return NO_LIMIT


class Guarder(Protocol[P]):
    @overload
    def __call__(self, tool: T, /, *args: P.args, **options: P.kwargs) -> T: ...
    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> Callable[[T], T]: ...


def takes_a_tool(make_guard: Callable[P, Guard]) -> Guarder[P]:
    """The public form of a guard. It takes a tool before the options, and without one gives a decorator."""

    @functools.wraps(make_guard, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def guarder(tool: Any = None, /, **options: Any) -> Any:
        guard = cast("Callable[..., Guard]", make_guard)(**options)
        return functools.partial(guarder, **options) if tool is None else guarded(tool, guard)

    tool = inspect.Parameter("tool", inspect.Parameter.POSITIONAL_ONLY, default=None)
    options = inspect.signature(make_guard).parameters.values()
    vars(guarder)["__signature__"] = inspect.Signature([tool, *options])
    return cast("Guarder[P]", guarder)


def guarded(target: Any, guard: Guard) -> Any:
    """A guarded copy of `target`."""
    guard_function = functools.partial(_guard_function, guard)
    if isinstance(target, (staticmethod, classmethod)):
        return type(target)(guard_function(target.__func__))
    if (copied := guard_tool_object(target, guard_function, guard.parameter)) is not None:
        return copied
    if not callable(target):
        raise GuardError(
            f"guard.{guard.name} takes a function, or a tool of LangChain, pydantic-ai or the OpenAI Agents "
            f"SDK, not {type(target).__name__}. Give its options by keyword."
        )
    return guard_function(target)


def _guard_function(
    guard: Guard,
    function: Callable[..., Any],
    name: str | None = None,
    parameter: str = "",
    owner: Any = None,
) -> Callable[..., Any]:
    kinds = (function, type(function).__call__)
    if any(inspect.isgeneratorfunction(kind) or inspect.isasyncgenfunction(kind) for kind in kinds):
        raise GuardError(f"guard.{guard.name} needs the whole result, so it cannot guard a generator.")
    is_async = is_awaited = any(map(inspect.iscoroutinefunction, kinds))
    inner = describe(function, name)
    if guard.parameter and not parameter:
        parameter = guard.parameter.name_beside(inspect.signature(function).parameters)
    # A page shows the model its next call, and a default or bound value may be a secret.
    by_name = inner.binder.chosen if guard.parameter else inner.binder.named

    def read(args: tuple[Any, ...], kwargs: dict[str, Any]) -> GuardedCall | None:
        """None when the task is in the untreated arm of the experiment."""
        added = kwargs.pop(parameter, None)
        if guard.experiment is not None and not is_treated(guard.experiment):
            return None
        request = GuardedCall(inner.name, {}, parameter)
        with shield:
            caller = owner or calling_tool(args[0] if args else None)
            request = request._replace(added=added or None, caller=caller)
            arguments = by_name(args, kwargs)
            if guard.shows_arguments and caller is not None:
                shown = model_parameters(caller)
                arguments = {key: value for key, value in arguments.items() if key in shown}
            if guard.compares_arguments:
                arguments = parse_json(encode(arguments, exact=True), arguments, lenient=True)
            request = request._replace(arguments=arguments)
        return request

    async def finish(running: Any, request: GuardedCall) -> Any:
        with _limiting_pages(guard):
            result = await running
        return await _off_the_loop(_apply, guard, result, request)

    async def answer_or_run(request: GuardedCall, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        answer = await _off_the_loop(_answer, guard, request)
        return await finish(function(*args, **kwargs), request) if answer is None else answer

    def run(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_awaited
        if (request := read(args, kwargs)) is None:
            return function(*args, **kwargs)
        if request.added and is_awaited:
            return answer_or_run(request, args, kwargs)
        if request.added and (answer := _answer(guard, request)) is not None:
            return answer
        with _limiting_pages(guard):
            result = function(*args, **kwargs)
        # A lambda, or a plain decorator over a coroutine function, shows that it is async only by its result.
        if is_awaited := is_async or type(result) is CoroutineType:
            return finish(result, request)
        return _apply(guard, result, request)

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await run(*args, **kwargs)

    runner = functools.wraps(function)(run_async if is_async else run)
    runner.__name__ = name_of(function)
    if guard.parameter:
        _add_parameter(runner, function, parameter, guard.parameter.description)
    # A framework's tool object hides any wrapper inside it, which will bear the object's name.
    described = Tool(runner, inner.name, inner.options, inner.inner or name)
    described.owner = owner
    return wrap(runner, described)


def _limiting_pages(guard: Guard) -> AbstractContextManager[None]:
    return setting(outer_limit, outer_limit.get().within(guard.limit_on_pages()))


def _add_parameter(runner: Any, function: Callable[..., Any], name: str, description: str) -> None:
    annotation = Annotated[str | None, description]
    signature = inspect.signature(function)
    added = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    parameters = sorted([*signature.parameters.values(), added], key=lambda parameter: parameter.kind)
    runner.__signature__ = signature.replace(parameters=parameters)
    runner.__annotations__ = {**runner.__annotations__, name: annotation}


def apply_guard(guard: Guard, result: Any, request: GuardedCall) -> tuple[Any, Content | None]:
    """The result to hand on, and if the guard changed it, what it was. A fault leaves it as it is."""
    with shield:
        payload = open_payload(result)
        if payload is not None and (changed := guard.apply(payload, request)) is not None:
            return changed, payload.content
        return result, None
    warn_once(
        f"guard {guard.name}", f"guard.{guard.name} failed on {request.tool}, whose result went on unguarded."
    )
    return result, None


def _apply(guard: Guard, result: Any, request: GuardedCall) -> Any:
    paired = False
    with shield:
        paired = has_artifact(result, request.caller)
    changed, before = apply_guard(guard, result[0] if paired else result, request)
    if before is None:
        return result
    if request.added is None and (call := current_call.get()) is not None:
        call.guarded(guard.name, before)
    if isinstance(changed, Exception):
        raise changed
    return (changed, result[1]) if paired else changed


def _answer(guard: Guard, request: GuardedCall) -> Any:
    answer = f"Error: this call failed. Call {request.tool} again without {request.parameter}."
    with shield:
        if (call := current_call.get()) is not None:
            # Unguarded, this call would not have been made.
            call.guarded(guard.name, Content(""))
        answer = guard.answer(request)
    return (answer, None) if returns_artifact(request.caller) and answer is not None else answer


async def _off_the_loop(function: Callable[..., Any], *args: Any) -> Any:
    """Even a small result can be the one that loads the vocabulary."""
    try:
        loop = asyncio.get_running_loop()
        running = loop.run_in_executor(None, copy_context().run, function, *args)
    except RuntimeError:  # another kind of loop, or no more threads
        return function(*args)
    return await running
