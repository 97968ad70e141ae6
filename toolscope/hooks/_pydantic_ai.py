"""The capability for pydantic-ai."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    BaseToolCallPart,
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext

from toolscope.errors import shield
from toolscope.hooks._jobs import MessageRequest
from toolscope.hooks._steps import ModelHookStep, RunStep, ToolStep, current_step, inside
from toolscope.lookup import lookup
from toolscope.measure import Content
from toolscope.measure.usage import read_usage
from toolscope.sources.messages import COMPACTION, MessageText, Part, ToolRequest, ToolResult

_ORIGIN = "hooks.pydantic_ai"


class _AgentRun(RunStep):
    owner: object
    waiting: ModelHookStep | None = None  # a model call that has not been answered

    def give_up(self) -> None:
        if self.waiting is not None:
            self.waiting.failed(None)


@dataclass
class Toolscope(AbstractCapability[Any]):
    """Innermost, so that it sees a result before other capabilities change it, and a request after."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        run = None
        with shield:
            if ctx.run_id not in _runs:  # given twice, the first one records
                name = (ctx.agent and ctx.agent.name) or ""
                run = _runs[ctx.run_id] = _AgentRun(_ORIGIN, conversation=ctx.conversation_id, agent=name)
                run.owner = self
        try:
            with inside(run):
                return await handler()
        finally:
            with shield:
                if run is not None:
                    del _runs[ctx.run_id]
                    run.give_up()
                    run.finished()

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        with shield:
            if (run := self._run(ctx)) is not None:
                run.give_up()
                fields = {"model": request_context.model.model_name, "provider": request_context.model.system}
                run.waiting = ModelHookStep(_ORIGIN, _transcript(request_context), fields, parent=run)
        return request_context

    if not hasattr(AbstractCapability, "prepare_model_request"):  # older releases make one attempt a request
        before_model_request = prepare_model_request

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        with shield:
            if (run := self._run(ctx)) is not None and run.waiting is not None:
                # The history may have been compacted since the request was prepared.
                run.waiting.request = _transcript(request_context)
                fields: dict[str, Any] = {
                    **read_usage(response),
                    "response_id": response.provider_response_id,
                    "said": list(_parts(response)),
                    "usage_gap": "streaming" if request_context.streaming else "",
                }
                run.waiting.answered(**fields)
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        step = None
        with shield:
            if (run := self._run(ctx)) is not None:
                step = ToolStep(_ORIGIN, call.tool_name, call.tool_call_id, call.args or {}, parent=run)
        with inside(step):
            result = await handler(args)
        with shield:
            if step is not None:
                step.returned(result)  # if another capability answered in the tool's place
        return result

    async def after_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, result: Any
    ) -> Any:
        with shield:
            if isinstance(step := current_step.get(), ToolStep) and step.call_id == call.tool_call_id:
                step.returned(result)
        return result

    def _run(self, ctx: RunContext[Any]) -> _AgentRun | None:
        run = _runs.get(ctx.run_id)
        return run if run is not None and run.owner is self else None


_runs: dict[str | None, _AgentRun] = {}


def _transcript(request: ModelRequestContext) -> MessageRequest:
    parameters = request.model_request_parameters
    declared = (*parameters.declared_function_tools, *parameters.output_tools)
    tools = [_definition(tool, request.model) for tool in declared]
    system = MessageText("system", getattr(request.messages[-1], "instructions", None) or "")
    return MessageRequest(
        [system, *(part for message in request.messages for part in _parts(message))], tools
    )


def _definition(tool: ToolDefinition, model: Model) -> dict[str, Any]:
    """About as the provider gets it. pydantic-ai makes the real form later, out of a capability's sight."""
    named = {"name": tool.name, "description": tool.description or ""}
    if model.system != "openai":
        return {**named, "input_schema": tool.parameters_json_schema}
    function = {**named, "parameters": tool.parameters_json_schema}
    if "Responses" in type(model).__name__:
        return {"type": "function", **function, "strict": bool(tool.strict)}
    return {"type": "function", "function": {**function, **({"strict": True} if tool.strict else {})}}


def _parts(message: ModelMessage) -> Iterator[Part]:
    if isinstance(message, ModelResponse):
        yield MessageText("assistant", "")
    for part in message.parts:
        if isinstance(part, TextPart):
            yield MessageText("assistant", part.content)
        elif isinstance(part, SystemPromptPart):
            yield MessageText("system", part.content)
        elif part.part_kind == "compaction":
            yield COMPACTION
        elif isinstance(part, BaseToolCallPart):  # the agent's own tools, and those that the provider runs
            from_code = lookup(part, "provider_details.anthropic_caller") is not None
            yield ToolRequest(part.tool_call_id, part.tool_name, part.args or {}, from_code)
        elif part.part_kind == "builtin-tool-return":
            # What the model reads of a web search is encrypted or left out, so its size is unknown.
            text = None if part.tool_name == "web_search" else part.model_response_str()
            yield ToolResult(part.tool_call_id, text, part.outcome != "success", part.tool_name, hosted=True)
        elif isinstance(part, ToolReturnPart):
            sizes = [len(getattr(file, "data", b"")) for file in part.files]
            content = Content(part.model_response_str(), len(sizes), sum(sizes))
            yield ToolResult(part.tool_call_id, content, part.outcome != "success", part.tool_name)
        elif isinstance(part, RetryPromptPart) and part.tool_name:
            yield ToolResult(part.tool_call_id, part.model_response(), True, part.tool_name)
        elif isinstance(part, RetryPromptPart):
            yield MessageText("user", part.model_response())
        elif isinstance(part, UserPromptPart):
            pieces = [part.content] if isinstance(part.content, str) else part.content
            yield from (MessageText("user", piece) for piece in pieces if isinstance(piece, str))
