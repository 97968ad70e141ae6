"""The agent loop, instrumented as any agent would be."""

from __future__ import annotations

import inspect
import json
import time
from collections.abc import Callable, Sequence

import toolscope
from toolscope.demo import model
from toolscope.demo.cache import PromptCache
from toolscope.demo.orders import with_status
from toolscope.measure import Measurer

STEP_LIMIT = 25
TASK_ID = "ticket-1042"

_SYSTEM = (
    "You are a support agent for a web shop. Answer each ticket from the order table, then send the reply."
)
_TICKET = "Finance asks: how many orders failed payment, and what are they worth together?"
# What a chat API adds for each message's role and separators.
_MESSAGE_TOKENS = 4


def run_agent(
    variant: str, tools: Sequence[Callable[..., str]], measurer: Measurer, task_id: str = TASK_ID
) -> None:
    by_name = {tool.__name__: tool for tool in tools}
    parameters = {name: list(inspect.signature(tool).parameters) for name, tool in by_name.items()}
    definitions = [
        {"name": name, "about": tool.__doc__, "parameters": parameters[name]}
        for name, tool in by_name.items()
    ]
    messages: list[model.Message] = [
        {"role": "system", "content": f"{_SYSTEM}\nTools: {json.dumps(definitions)}"},
        {"role": "user", "content": _TICKET},
    ]
    failed = [order["amount"] for order in with_status(model.STATUS)]
    cache = PromptCache()

    with toolscope.task(task_id, variant=variant) as task:
        for _ in range(STEP_LIMIT):
            step = model.next_step(messages, parameters)
            reply = json.dumps(step._asdict())
            input_tokens = sum(measurer.count(message["content"]) + _MESSAGE_TOKENS for message in messages)
            read, written = cache.send(input_tokens, time.monotonic())
            toolscope.model_call(
                model=model.NAME,
                input_tokens=input_tokens,
                cache_read_tokens=read,
                cache_write_tokens=written,
                output_tokens=measurer.count(reply),
            )
            if step.tool is None:
                correct = step.arguments["text"] == model.answer(len(failed), sum(failed))
                return task.resolve() if correct else task.fail()
            messages.append({"role": "assistant", "content": reply, **step._asdict()})
            messages.append({"role": "tool", "content": by_name[step.tool](**step.arguments)})
        task.fail(step_limit=True)
