"""The OpenAI and Anthropic clients, hooked where every way of calling them meets: the HTTP request.

Both libraries come from one generator, so they share these three methods.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from weakref import WeakSet

from toolscope.errors import ToolscopeError, shield
from toolscope.hooks._steps import ModelStep
from toolscope.hooks._tap import watch
from toolscope.hooks._wire import WireRequest

_PATHS = frozenset({"/chat/completions", "/responses", "/v1/messages"})
_SEAMS = ("request", "_build_request", "_process_response")

# True while a framework's hook wants the calls of every client.
every_client: ContextVar[bool] = ContextVar("toolscope_every_client", default=False)
_libraries: set[str] = set()
_clients: WeakSet[Any] = WeakSet()
_patched: set[object] = set()
_patching = threading.Lock()


@dataclass(slots=True)
class _Exchange:
    """One call of `request`. Its step waits here from the building of a request until a response comes."""

    library: str
    client: Any
    step: ModelStep | None = None


_exchange: ContextVar[_Exchange | None] = ContextVar("toolscope_exchange", default=None)


def hook(library: str, client: Any) -> Any:
    bases = patch(library)
    if client is None:
        _libraries.add(library)
    elif isinstance(client, bases):
        _include(client)
    else:
        raise ToolscopeError(f"hooks.{library} takes an {library} client, not {type(client).__name__}.")
    return client


def patch(library: str) -> tuple[Any, Any]:
    """Prepare a library's two client classes, and return them. No client is recorded for this alone."""
    module = import_module(f"{library}._base_client")
    sync, asynchronous = (getattr(module, name, None) for name in ("SyncAPIClient", "AsyncAPIClient"))
    if not all(hasattr(base, seam) for base in (sync, asynchronous) for seam in _SEAMS):
        raise ToolscopeError(
            f"this version of {library} cannot be hooked. Use toolscope.model_call(response)."
        )
    wrap(sync, "request", functools.partial(_request, library))
    wrap(asynchronous, "request", functools.partial(_async_request, library))
    for base in (sync, asynchronous):
        wrap(base, "_build_request", _build_request)
        wrap(base, "_process_response", _process_response)
    return sync, asynchronous


def wrap(owner: Any, name: str, wrapper: Callable[[Any], Callable[..., Any]]) -> None:
    """Replace a method, once."""
    with _patching:
        if (owner, name) not in _patched and (method := getattr(owner, name, None)) is not None:
            _patched.add((owner, name))
            setattr(owner, name, functools.wraps(method)(wrapper(method)))


def _include(client: Any) -> None:
    _clients.add(client)
    for name in ("copy", "with_options"):
        wrap(type(client), name, _copy)


def _copy(method: Any) -> Callable[..., Any]:
    def copy(self: Any, *args: Any, **kwargs: Any) -> Any:
        copied = method(self, *args, **kwargs)
        with shield:
            if self in _clients:
                _include(copied)
        return copied

    return copy


def _request(library: str, method: Any) -> Callable[..., Any]:
    def request(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _exchanging(library, self, args, kwargs):
            return method(self, *args, **kwargs)

    return request


def _async_request(library: str, method: Any) -> Callable[..., Any]:
    async def request(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _exchanging(library, self, args, kwargs):
            return await method(self, *args, **kwargs)

    return request


@contextmanager
def _exchanging(library: str, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
    exchange = None
    with shield:
        if library in _libraries or every_client.get() or client in _clients:
            options = args[1] if len(args) > 1 else kwargs["options"]
            if options.method.lower() == "post" and options.url.partition("?")[0] in _PATHS:
                exchange = _Exchange(library, client)
    token = _exchange.set(exchange)
    try:
        yield
    finally:
        with suppress(ValueError):  # closed from another asyncio task, where there is nothing to undo
            _exchange.reset(token)
        with shield:
            if exchange is not None and exchange.step is not None:
                exchange.step.failed(None)


def _build_request(method: Any) -> Callable[..., Any]:
    def build_request(self: Any, *args: Any, **kwargs: Any) -> Any:
        built = method(self, *args, **kwargs)
        with shield:
            if (exchange := _exchange.get()) is not None and exchange.client is self:
                # The client's own retries are one model call.
                library = exchange.library
                exchange.step = exchange.step or ModelStep(f"hooks.{library}", None, {"provider": library})
                exchange.step.request = WireRequest(built.content)
        return built

    return build_request


def _process_response(method: Any) -> Callable[..., Any]:
    def process_response(self: Any, *args: Any, **kwargs: Any) -> Any:
        with shield:
            exchange = _exchange.get()
            if exchange and exchange.client is self and exchange.step and kwargs["response"].is_success:
                step, exchange.step = exchange.step, None
                watch(kwargs["response"], step)
        return method(self, *args, **kwargs)

    return process_response
