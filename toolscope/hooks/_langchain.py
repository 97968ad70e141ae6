"""The callback handler for LangChain, LangGraph and what is built on them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from opentelemetry.trace import Span

from toolscope.errors import shield
from toolscope.hooks._jobs import MessageRequest
from toolscope.hooks._steps import HookStep, ModelHookStep, RunStep, ToolStep
from toolscope.instrument.runtime import parent_finders
from toolscope.lookup import lookup
from toolscope.measure.usage import read_usage
from toolscope.sources.messages import MessageText, Part, ToolRequest, ToolResult, parts_of

_ORIGIN = "hooks.langchain"
# LangChain reports no end for some cancelled runs. Past this many open ones, the oldest is given up.
_OPEN_RUNS = 20_000


class Handler(BaseCallbackHandler):
    run_inline = True  # in an async run, the alternative is a hop to a thread for every event

    def __init__(self) -> None:
        # For each open run: the step that it runs in, and whether that step is its own.
        self._runs: dict[UUID | None, tuple[HookStep, bool]] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **run: Any) -> None:
        with shield:
            place = self._place(run)
            parent, agent = place["parent"], str(lookup(run, "metadata.lc_agent_name") or "")
            if isinstance(parent, RunStep) and agent in ("", parent.agent):
                self._open(run_id, parent, own=False)
            else:
                self._open(run_id, RunStep(_ORIGIN, agent=agent, **place))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **run: Any) -> None:
        with shield:
            if isinstance(step := self._close(run_id), RunStep):
                step.finished()

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **run: Any
    ) -> None:
        with shield:
            parts = (part for message in messages[0] for part in _parts(message))
            request = MessageRequest(parts, lookup(run, "invocation_params.tools", "options.tools"))
            self._open(run_id, ModelHookStep(_ORIGIN, request, _model_fields(run), **self._place(run)))

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **run: Any) -> None:
        with shield:
            self._open(run_id, ModelHookStep(_ORIGIN, None, _model_fields(run), **self._place(run)))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **run: Any) -> None:
        with shield:
            if isinstance(step := self._within(run_id), ModelHookStep):
                step.fields["usage_gap"] = "streaming"

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        with shield:
            if isinstance(step := self._close(run_id), ModelHookStep):
                step.answered(**_answer(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        with shield:
            if isinstance(step := self._close(run_id), ModelHookStep):
                step.answered(usage_gap="streaming" if isinstance(error, GeneratorExit) else "error")

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **run: Any) -> None:
        with shield:
            tool = str(lookup(serialized, "name") or run.get("name") or "unknown")
            arguments = input_str if run.get("inputs") is None else run["inputs"]
            call_id = run.get("tool_call_id") or ""
            self._open(run_id, ToolStep(_ORIGIN, tool, call_id, arguments, **self._place(run)))

    def on_tool_end(self, output: Any, *, run_id: UUID, **run: Any) -> None:
        with shield:
            if isinstance(step := self._close(run_id), ToolStep):
                step.returned(_result(output, step.call_id))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        with shield:
            if (step := self._close(run_id)) is not None:
                step.failed(error)

    on_tool_error = on_chain_error

    def current_span(self) -> Span | None:
        """LangChain makes no span current, but it does know which of its runs the code is in."""
        step = self._within(lookup(var_child_runnable_config.get(), "callbacks.parent_run_id"))
        return step.span if step else None

    def _place(self, run: dict[str, Any]) -> dict[str, Any]:
        conversation = lookup(run, "metadata.thread_id", "metadata.session_id", "metadata.conversation_id")
        return {"parent": self._within(run.get("parent_run_id")), "conversation": conversation}

    def _within(self, run_id: UUID | None) -> HookStep | None:
        return self._runs.get(run_id, (None,))[0]

    def _open(self, run_id: UUID, step: HookStep, *, own: bool = True) -> None:
        self._runs[run_id] = (step, own)
        if len(self._runs) > _OPEN_RUNS and (oldest := self._close(next(iter(self._runs)))):
            oldest.failed(None)

    def _close(self, run_id: UUID | None) -> HookStep | None:
        step, own = self._runs.pop(run_id, (None, False))
        return step if own else None


def _parts(message: BaseMessage) -> Iterator[Part]:
    if isinstance(message, ToolMessage):
        yield ToolResult(
            message.tool_call_id, message.content or "", message.status == "error", message.name or ""
        )
    elif isinstance(message, AIMessage):
        yield MessageText("assistant", "")
        # The provider's own blocks show what it did by itself. The agent's tool calls are listed apart.
        calls, blocks = (*message.tool_calls, *message.invalid_tool_calls), list(_blocks(message))
        listed = {call["id"] for call in calls}
        yield from (part for part in blocks if isinstance(part, MessageText) or part.call_id not in listed)
        from_code = {part.call_id for part in blocks if isinstance(part, ToolRequest) and part.programmatic}
        for call in calls:
            yield ToolRequest(call["id"] or "", call["name"] or "", call["args"], call["id"] in from_code)
    else:
        yield MessageText("system" if message.type == "system" else "user", str(message.text))


def _blocks(message: AIMessage) -> Iterator[Part]:
    for block in message.content if isinstance(message.content, list) else [message.content]:
        # The items of OpenAI's Responses stand among the blocks.
        is_item = lookup(block, "type") in ("mcp_call", "tool_search_call", "tool_search_output")
        yield from parts_of(block if is_item else {"role": "assistant", "content": [block]})


def _model_fields(run: dict[str, Any]) -> dict[str, Any]:
    return {
        "model": str(lookup(run, "metadata.ls_model_name") or ""),
        "provider": str(lookup(run, "metadata.ls_provider") or ""),
        "previous_response_id": str(lookup(run, "invocation_params.previous_response_id") or ""),
    }


def _answer(response: LLMResult) -> dict[str, Any]:
    first = next((generation for listed in response.generations for generation in listed), None)
    if not isinstance(message := getattr(first, "message", None), AIMessage):
        return dict(read_usage(lookup(response.llm_output, "token_usage")))
    usage: dict[str, Any] = dict(read_usage(message))
    stated = lookup(message, "response_metadata.id") or usage["response_id"]
    # LangChain makes up an id when the provider's is not passed on.
    usage["response_id"] = "" if str(stated).startswith(("lc_", "run-")) else str(stated)
    usage["said"] = list(_parts(message))
    return usage


def _result(output: Any, call_id: str) -> Any:
    """A tool may answer with a LangGraph `Command`, which holds its message among other updates."""
    if type(output).__name__ != "Command":
        return output
    messages = lookup(output, "update.messages")
    listed = messages if isinstance(messages, (list, tuple)) else [messages]
    return next((one for one in listed if isinstance(one, ToolMessage) and one.tool_call_id == call_id), None)


# One for the process, so that LangChain sees a handler given twice as the same one.
handler = Handler()
parent_finders.append(handler.current_span)
