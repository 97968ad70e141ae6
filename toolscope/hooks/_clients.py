"""The OpenAI and Anthropic clients, observed through the event hooks of their httpx client.

An event hook is not told which client sends, nor that a request failed for good. So the `request` method,
where every way of calling either library meets, is wrapped to mark where a model call begins and ends.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from weakref import WeakSet

from toolscope.errors import ToolscopeError, shield
from toolscope.hooks._jobs import BEDROCK
from toolscope.hooks._patching import OnResult, warn_of_misfit, wrap
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._tap import watch
from toolscope.hooks._wire import WireRequest
from toolscope.instrument.scopes import setting
from toolscope.lookup import lookup

_PATHS = ("/chat/completions", "/responses", "/responses/compact", "/v1/messages")
# On Bedrock and Vertex AI, the client moves the model's name from the body into the path.
_CLOUD_PATH = re.compile(r"/models?/(.+)(?:/invoke(?:-with-response-stream)?|:(?:streamR|r)awPredict)$")
_PROVIDER_HOST = re.compile(r"\b(openrouter|groq|deepseek|together|mistral|fireworks|cerebras|azure)\.\w+$")
_OLLAMA_PORT = 11434

# True while a framework's hook wants the calls of every client.
every_client: ContextVar[bool] = ContextVar("toolscope_every_client", default=False)
_libraries: set[str] = set()
_clients: WeakSet[Any] = WeakSet()


@dataclass(slots=True)
class _RequestCall:
    """One call of `request`. Its step waits here from the sending of a request until a response comes."""

    library: str
    step: ModelHookStep | None = None
    observed: bool = False


_exchange: ContextVar[_RequestCall | None] = ContextVar("toolscope_exchange", default=None)


def hook(library: str, client: Any) -> Any:
    if client is not None and not any(kind.__module__.startswith(library) for kind in type(client).__mro__):
        raise ToolscopeError(f"hooks.{library} takes an {library} client, not {type(client).__name__}.")
    prepare(library)
    if client is None:
        _libraries.add(library)
    elif hasattr(client, "with_options"):
        _include(library, client)
    else:
        raise ToolscopeError(f"hooks.{library} takes the client itself, not its {type(client).__name__}.")
    return client


def prepare(library: str) -> None:
    """Wrap `request` of a library's clients. No client is recorded for this alone."""
    for name, event_hooks in _EVENT_HOOKS.items():
        base = lookup(import_module(library), f"_base_client.{name}")
        around = functools.partial(_exchanging, library, event_hooks)
        for owner in (base, *_overriding(base)):
            wrap(library, owner, {"request": around}, awaited=name.startswith("Async"))


def _overriding(base: Any) -> Iterator[type]:
    """Other instrumentation puts its own `request` on a subclass, where it hides the one that we wrap."""
    kinds: list[type] = base.__subclasses__() if isinstance(base, type) else []
    for kind in kinds:
        if "request" in vars(kind):
            yield kind
        yield from _overriding(kind)


def _include(library: str, client: Any) -> None:
    _clients.add(client)
    wrap(library, type(client), dict.fromkeys(("copy", "with_options"), functools.partial(_copying, library)))


@contextmanager
def _copying(library: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[OnResult]:
    yield lambda copied: _include(library, copied) if args[0] in _clients else None


@contextmanager
def _exchanging(
    library: str, event_hooks: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[None]:
    if (outer := _exchange.get()) and not outer.observed:  # a subclass's `request` has called its base's
        yield
        return
    exchange = None
    with shield:
        client, *arguments = *args, *kwargs.values()
        wanted = library in _libraries or every_client.get() or client in _clients
        if wanted and _is_model_call(library, arguments):
            exchange = _RequestCall(library)
            for event, listed in (lookup(client, "_client.event_hooks") or {}).items():
                if event in event_hooks and event_hooks[event] not in listed:
                    listed.append(event_hooks[event])
    try:
        with setting(_exchange, exchange):
            yield
        if exchange is not None and not exchange.observed:
            warn_of_misfit(library, "a request did not pass through the client's httpx event hooks")
    finally:
        with shield:
            if exchange is not None and exchange.step is not None:
                exchange.step.failed(None)


def _is_model_call(library: str, arguments: list[Any]) -> bool:
    options = next((one for one in arguments if isinstance(getattr(one, "url", None), str)), None)
    if options is None:
        warn_of_misfit(library, "its `request` method is not given a URL")
        return False
    return bool(options.method.lower() == "post" and options.url.partition("?")[0] in _PATHS)


def _on_request(request: Any) -> None:
    with shield:
        if (exchange := _exchange.get()) is None:
            return
        cloud = _CLOUD_PATH.search(request.url.path)
        # Any other request is for a token, or follows a redirect.
        if request.method == "POST" and (cloud or request.url.path.endswith(_PATHS)):
            library, exchange.observed = exchange.library, True
            fields = {"provider": _provider(library, request.url), "model": cloud[1] if cloud else ""}
            # The client's own retries are one model call.
            exchange.step = exchange.step or ModelHookStep(f"hooks.{library}", None, fields)
            with suppress(RuntimeError):  # after a redirect the body is a stream, and we have it already
                exchange.step.request = WireRequest(request.content)


def _provider(library: str, url: Any) -> str:
    """Many services speak these two APIs, each with prices of its own."""
    if url.path.endswith(("/invoke", "/invoke-with-response-stream")):
        return BEDROCK
    if url.port == _OLLAMA_PORT:
        return "ollama"
    return known[1] if (known := _PROVIDER_HOST.search(url.host)) else library


def _on_response(response: Any) -> None:
    with shield:
        if (exchange := _exchange.get()) and exchange.step and response.is_success:
            step, exchange.step = exchange.step, None
            watch(response, step)


async def _on_async_request(request: Any) -> None:
    _on_request(request)


async def _on_async_response(response: Any) -> None:
    _on_response(response)


# By the base class of the clients that take them.
_EVENT_HOOKS: dict[str, dict[str, Any]] = {
    "SyncAPIClient": {"request": _on_request, "response": _on_response},
    "AsyncAPIClient": {"request": _on_async_request, "response": _on_async_response},
}
