"""The google-genai client.

One `generate_content` makes several requests when it calls functions by itself, and returns the usage of only
the last. A finished client has no extension point, and sends through httpx, aiohttp or requests. So the four
methods that all its requests pass through are wrapped, on that client alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from google.genai.client import AsyncClient, Client

from toolscope.errors import ToolscopeError, shield
from toolscope.hooks._patching import OnResult, warn_of_misfit, wrap
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._watching import WatchedStream
from toolscope.hooks._wire import StreamedEvents, WireReply, WireRequest
from toolscope.measure.content import encode

_HOOK = "google_genai"
_MODEL_PATH = re.compile(r"([^/]+):(?:streamG|g)enerateContent\b")


def hook(client: Any) -> None:
    if not isinstance(client, (Client, AsyncClient)):
        raise ToolscopeError(f"hooks.{_HOOK} takes a google.genai client, not {type(client).__name__}.")
    api = getattr(client, "_api_client", None)
    calling = partial(_calling, "gcp.vertex_ai" if getattr(api, "vertexai", False) else "gcp.gemini")
    whole = partial(calling, lambda step, response: step.answered(WireReply(_body(response))))
    streamed = partial(calling, lambda step, chunks: iter(_watched(step, chunks)))
    async_streamed = partial(calling, lambda step, chunks: aiter(_watched(step, chunks)))
    wrap(_HOOK, api, {"request": whole, "request_streamed": streamed})
    wrap(_HOOK, api, {"async_request": whole, "async_request_streamed": async_streamed}, awaited=True)


@contextmanager
def _calling(
    provider: str,
    on_result: Callable[[ModelHookStep, Any], Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Iterator[OnResult | None]:
    """Only a request to a model has a step."""
    step = None
    with shield:
        given = {**dict(zip(("http_method", "path", "request_dict"), args, strict=False)), **kwargs}
        if not isinstance(given.get("path"), str) or "request_dict" not in given:
            warn_of_misfit(_HOOK, "its `request` methods take other arguments")
        elif model := _MODEL_PATH.search(given["path"]):
            fields = {"provider": provider, "model": model[1]}
            step = ModelHookStep(f"hooks.{_HOOK}", WireRequest(encode(given["request_dict"])), fields)
    try:
        yield None if step is None else partial(on_result, step)
    except BaseException:
        with shield:
            if step is not None:
                step.failed(None)
        raise


def _watched(step: ModelHookStep, chunks: Any) -> WatchedStream:
    return WatchedStream(chunks, step, StreamedEvents(_body))


def _body(response: Any) -> str:
    return str(response.body or "")
