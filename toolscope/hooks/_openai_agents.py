"""The OpenAI Agents SDK.

Its tracing is often switched off, and its run hooks are not passed on to sub-agents, so we add ours to each
run. They do not show tool definitions; the OpenAI client does, and is recorded too for the length of a run.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import agents.run
from agents import RunHooks, get_current_trace
from agents.lifecycle import RunHooksBase

from toolscope.errors import shield
from toolscope.hooks._clients import every_client, prepare
from toolscope.hooks._jobs import MessageRequest
from toolscope.hooks._patching import OnResult, wrap
from toolscope.hooks._steps import ModelHookStep, RunStep, ToolStep, inside
from toolscope.hooks._wire import read_reply, request_parts
from toolscope.instrument.scopes import setting
from toolscope.lookup import lookup

_ORIGIN = "hooks.openai_agents"


def install() -> None:
    prepare("openai")
    runner = getattr(agents.run, "AgentRunner", None)
    wrap("openai_agents", runner, {"run": partial(_running, streaming=False)}, awaited=True)
    wrap("openai_agents", runner, {"run_streamed": partial(_running, streaming=True)})


class _Hooks(RunHooks[Any]):
    """One run's hooks. Each also calls the host's own."""

    def __init__(self, agent: Any, options: dict[str, Any], streaming: bool) -> None:
        self._theirs = theirs = RunHooks[Any]() if options.get("hooks") is None else options["hooks"]
        for name in dir(RunHooksBase):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(theirs, name))
        conversation = lookup(options, "run_config.group_id") or lookup(get_current_trace(), "group_id")
        conversation = conversation or lookup(options, "conversation_id", "session.session_id")
        # After a handoff the same transcript goes on, so the run keeps its first agent's name.
        self.run = RunStep(_ORIGIN, conversation=conversation, agent=str(agent.name))
        self._previous = lookup(options, "previous_response_id", "conversation_id") or ""
        self._chained = bool(self._previous or options.get("auto_previous_response_id"))
        self._gap = "streaming" if streaming else ""
        self._model: ModelHookStep | None = None
        self._tools: dict[str, ToolStep] = {}

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        await self._theirs.on_llm_start(context, agent, system_prompt, input_items)
        with shield:
            if self._model is not None:
                self._model.failed(None)
            model = lookup(agent, "model.model", "model")
            fields = {
                "model": model if isinstance(model, str) else "",
                "previous_response_id": self._previous,
            }
            request = MessageRequest(
                request_parts({"instructions": system_prompt, "input": input_items}) or ()
            )
            self._model = ModelHookStep(_ORIGIN, request, fields, parent=self.run)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        with shield:
            if self._model is not None:
                self._model.answered(**{**read_reply(response), "usage_gap": self._gap})
            if self._chained:
                self._previous = response.response_id or self._previous
        await self._theirs.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        await self._theirs.on_tool_start(context, agent, tool)
        with shield:
            # Shell and computer tools give no call id here. They are counted from the next request.
            if call_id := getattr(context, "tool_call_id", ""):
                arguments = context.tool_arguments or "{}"
                self._tools[call_id] = ToolStep(_ORIGIN, tool.name, call_id, arguments, parent=self.run)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        with shield:
            if (step := self._tools.pop(getattr(context, "tool_call_id", ""), None)) is not None:
                step.returned(result)
        await self._theirs.on_tool_end(context, agent, tool, result)

    def close(self, *, step_limit: bool = False) -> None:
        with shield:
            for step in (self._model, *self._tools.values()):
                if step is not None:
                    step.failed(None)
            self.run.finished(step_limit=step_limit)

    def close_after(self, result: Any) -> None:
        """A streamed run goes on in an asyncio task."""

        def close(_: object) -> None:
            with shield:
                self.close(step_limit=bool(result.max_turns and result.current_turn > result.max_turns))

        result.run_loop_task.add_done_callback(close)


@contextmanager
def _running(args: tuple[Any, ...], options: dict[str, Any], *, streaming: bool) -> Iterator[OnResult | None]:
    """Adds our hooks to a run's options. Hooks of the wrong type are left for the SDK to refuse."""
    hooks = None
    with shield:
        if options.get("hooks") is None or isinstance(options["hooks"], RunHooksBase):
            agent = options.get("starting_agent") or args[1]
            hooks = options["hooks"] = _Hooks(agent, options, streaming)
    try:
        with setting(every_client, True), inside(hooks.run if hooks else None):
            yield hooks.close_after if hooks and streaming else None
    except BaseException:
        if hooks:
            hooks.close()
        raise
    if hooks and not streaming:
        hooks.close()
