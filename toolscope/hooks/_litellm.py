"""The callback for LiteLLM."""

from __future__ import annotations

import threading
from datetime import datetime
from typing import Any

import litellm
from cachetools import FIFOCache
from litellm.constants import openai_compatible_providers
from litellm.integrations.custom_logger import CustomLogger

from toolscope.errors import shield
from toolscope.hooks._jobs import MessageRequest
from toolscope.hooks._steps import ModelHookStep
from toolscope.hooks._wire import read_reply, request_parts
from toolscope.instrument.runtime import late_reporters
from toolscope.lookup import lookup
from toolscope.measure.forks import after_fork

_MODEL_CALLS = ("completion", "responses", "anthropic_messages")
# LiteLLM reports no end for a cancelled call or a dropped stream. Past this many, the oldest is given up.
_OPEN_CALLS = 1_000
# It reports an answer from another thread, a moment after the caller has it. A flush waits this long for that.
_REPORT_SECONDS = 2.0


class _OpenSteps(FIFOCache[str, ModelHookStep]):
    def popitem(self) -> tuple[str, ModelHookStep]:
        call_id, step = super().popitem()
        step.answered(usage_gap="streaming")
        return call_id, step


class ToolscopeLogger(CustomLogger):
    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        """A forked child must wait neither for its parent's calls, nor for a lock that another thread held."""
        self._steps = _OpenSteps(_OPEN_CALLS)
        self._unawaited: set[str] = set()  # the open calls that no flush has waited for yet
        self._changed = threading.Condition()

    def log_pre_api_call(self, model: Any, messages: Any, kwargs: Any) -> None:
        """The one event that comes in the caller's own context, where its task and span are known."""
        with shield:
            call_type, call_id = str(kwargs.get("call_type")), kwargs["litellm_call_id"]
            # The async form of each has an "a" before its name.
            is_model_call = call_type in _MODEL_CALLS or call_type.removeprefix("a") in _MODEL_CALLS
            if call_id in self._steps or not is_model_call:
                return
            options = kwargs.get("optional_params")
            system = lookup(options, "instructions") if "responses" in call_type else None
            parts = request_parts({"system": system, "messages": messages})
            fields = {
                "model": str(model or ""),
                "provider": str(kwargs.get("custom_llm_provider") or ""),
                "previous_response_id": str(lookup(options, "previous_response_id") or ""),
            }
            request = None if parts is None else MessageRequest(parts, lookup(options, "tools"))
            step = ModelHookStep("hooks.litellm", request, fields)
            if kwargs.get("stream"):
                step.opened()
            with self._changed:
                self._steps[call_id] = step
                self._unawaited.add(call_id)

    def log_success_event(self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any) -> None:
        with shield:
            self._end(kwargs, end_time, _answer(kwargs, response_obj))

    def log_failure_event(self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any) -> None:
        with shield:
            self._end(kwargs, end_time, {"usage_gap": "error"})

    async def async_log_success_event(
        self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        self.log_success_event(kwargs, response_obj, start_time, end_time)

    async def async_log_failure_event(
        self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        self.log_failure_event(kwargs, response_obj, start_time, end_time)

    async def async_post_call_success_deployment_hook(
        self, request_data: Any, response: Any, call_type: Any
    ) -> None:
        """Comes before the caller gets the answer, whereas the success event is lost if the loop then closes."""
        with shield:
            if not request_data.get("stream"):
                self.log_success_event(request_data, response, None, None)

    def wait(self, timeout: float) -> None:
        with self._changed:
            awaited, self._unawaited = self._unawaited, set()
            self._changed.wait_for(lambda: awaited.isdisjoint(self._steps), min(timeout, _REPORT_SECONDS))

    def _end(self, call: Any, ended: datetime | None, fields: dict[str, Any]) -> None:
        with self._changed:
            self._unawaited.discard(call_id := call.get("litellm_call_id"))
            if (step := self._steps.pop(call_id, None)) is not None:
                step.answered(None, int(ended.timestamp() * 1e9) if ended else 0, **fields)
            self._changed.notify_all()


def _answer(call: Any, response: Any) -> dict[str, Any]:
    fields = read_reply(lookup(response, "response") or response)
    if not call.get("stream"):
        return fields
    if _is_estimated(call, response):
        fields = {name: fields[name] for name in ("model", "response_id", "said")}
    return {**fields, "usage_gap": "streaming"}


def _is_estimated(call: Any, response: Any) -> bool:
    """When a Chat stream brings no usage, LiteLLM counts the tokens itself, and does not say so."""
    chat_providers = ("openai", "azure", *openai_compatible_providers)
    return (
        call.get("custom_llm_provider") in chat_providers
        and lookup(response, "usage.prompt_tokens") is not None
        and lookup(response, "usage.prompt_tokens_details") is None
        and not lookup(call, "additional_args.complete_input_dict.stream_options.include_usage")
        and not lookup(call, "optional_params.stream_options.include_usage")
    )


_callback = ToolscopeLogger()
after_fork(_callback.reset)
late_reporters.append(_callback.wait)


def install() -> None:
    litellm.logging_callback_manager.add_litellm_callback(_callback)
