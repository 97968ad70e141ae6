"""Bedrock's Converse and ConverseStream, through botocore's events. aiobotocore has the same ones."""

from __future__ import annotations

from typing import Any

from toolscope.errors import ToolscopeError, shield
from toolscope.hooks._jobs import BEDROCK
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._watching import WatchedStream
from toolscope.hooks._wire import StreamedEvents, WireReply, WireRequest
from toolscope.lookup import lookup
from toolscope.measure.content import encode

# Keys in the context that botocore passes from each event of a call to the next.
_MODEL, _STEP = "toolscope_model", "toolscope_step"


def hook(client: Any) -> None:
    if lookup(client, "meta.service_model.service_name") != "bedrock-runtime":
        raise ToolscopeError(f"hooks.bedrock takes a bedrock-runtime client, not {type(client).__name__}.")
    handlers = {
        "before-parameter-build": _note_model,
        "before-call": _begin,
        "after-call": _answered,
        "after-call-error": _failed,
    }
    for operation in ("Converse", "ConverseStream"):
        for event, handler in handlers.items():
            name = f"{event}.bedrock-runtime.{operation}"
            client.meta.events.register(name, handler, unique_id=f"toolscope.{name}")


def _note_model(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    with shield:
        context[_MODEL] = str(params.get("modelId") or "")  # the response does not name it


def _begin(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    with shield:
        fields = {"provider": BEDROCK, "model": context.get(_MODEL, "")}
        context[_STEP] = ModelHookStep("hooks.bedrock", WireRequest(params["body"]), fields)


def _answered(http_response: Any, parsed: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    with shield:
        if (step := context.pop(_STEP, None)) is None:
            return
        if http_response.status_code >= 300:
            step.failed(None)
            return
        step.fields["response_id"] = lookup(parsed, "ResponseMetadata.RequestId")
        if "stream" in parsed:
            parsed["stream"] = WatchedStream(parsed["stream"], step, StreamedEvents(encode))
        else:
            step.answered(WireReply(encode(parsed)))


def _failed(context: dict[str, Any], **_: Any) -> None:
    with shield:
        if (step := context.pop(_STEP, None)) is not None:
            step.failed(None)
