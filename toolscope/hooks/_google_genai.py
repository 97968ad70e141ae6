"""The google-genai client.

One `generate_content` makes several requests when it calls functions by itself, and returns the usage of only
the last. A finished client has no extension point, and sends through httpx, aiohttp or requests. So the four
methods that all its requests pass through are wrapped, on that client alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from google.genai.client import AsyncClient, Client

from toolscope.errors import ToolscopeError, shield
from toolscope.hooks._events import StreamWatch
from toolscope.hooks._patching import warn_of_misfit, wrap
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._wire import WireReply, WireRequest
from toolscope.measure.content import encode

_HOOK = "google_genai"
_MODEL_PATH = re.compile(r"([^/]+):(?:streamG|g)enerateContent\b")


def hook(client: Any) -> None:
    if not isinstance(client, (Client, AsyncClient)):
        raise ToolscopeError(f"hooks.{_HOOK} takes a google.genai client, not {type(client).__name__}.")
    wrappers = {
        "request": _request,
        "request_streamed": _request_streamed,
        "async_request": _async_request,
        "async_request_streamed": _async_request_streamed,
    }
    wrap(_HOOK, getattr(client, "_api_client", None), wrappers)


def _request(method: Any) -> Callable[..., Any]:
    def request(*args: Any, **kwargs: Any) -> Any:
        with _calling(method, args, kwargs) as step:
            return _answered(step, method(*args, **kwargs))

    return request


def _async_request(method: Any) -> Callable[..., Any]:
    async def request(*args: Any, **kwargs: Any) -> Any:
        with _calling(method, args, kwargs) as step:
            return _answered(step, await method(*args, **kwargs))

    return request


def _request_streamed(method: Any) -> Callable[..., Any]:
    def request(*args: Any, **kwargs: Any) -> Any:
        with _calling(method, args, kwargs) as step:
            return _watched(step, method(*args, **kwargs), StreamWatch.over)

    return request


def _async_request_streamed(method: Any) -> Callable[..., Any]:
    async def request(*args: Any, **kwargs: Any) -> Any:
        with _calling(method, args, kwargs) as step:
            return _watched(step, await method(*args, **kwargs), StreamWatch.over_async)

    return request


@contextmanager
def _calling(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[ModelHookStep | None]:
    """The step of a request to a model, or None for any other request."""
    step = None
    with shield:
        given = {**dict(zip(("http_method", "path", "request_dict"), args, strict=False)), **kwargs}
        if not isinstance(given.get("path"), str) or "request_dict" not in given:
            warn_of_misfit(_HOOK, "its `request` methods take other arguments")
        elif model := _MODEL_PATH.search(given["path"]):
            on_vertex = getattr(getattr(method, "__self__", None), "vertexai", False)
            fields = {"provider": "gcp.vertex_ai" if on_vertex else "gcp.gemini", "model": model[1]}
            step = ModelHookStep(f"hooks.{_HOOK}", WireRequest(encode(given["request_dict"])), fields)
    try:
        yield step
    except BaseException:
        with shield:
            if step is not None:
                step.failed(None)
        raise


def _answered(step: ModelHookStep | None, response: Any) -> Any:
    with shield:
        if step is not None:
            step.answered(WireReply([_body(response).encode("utf-8", "replace")]))
    return response


def _watched(step: ModelHookStep | None, chunks: Any, over: Callable[[StreamWatch, Any], Any]) -> Any:
    with shield:
        if step is not None:
            watch = StreamWatch(step, _body)
            watch.end_with(watched := over(watch, chunks))
            return watched
    return chunks


def _body(response: Any) -> str:
    return str(response.body or "")
