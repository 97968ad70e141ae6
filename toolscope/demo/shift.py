"""An agent that works through a queue of tickets in one long, cached conversation.

It reports through plain OpenTelemetry spans, which can be dated back, so a shift of an hour takes no time.
"""

from __future__ import annotations

import json
import random
import time

from opentelemetry.trace import Tracer
from opentelemetry.util.types import AttributeValue

import toolscope
from toolscope.demo import model
from toolscope.demo.cache import PromptCache
from toolscope.demo.orders import ORDERS
from toolscope.measure import Measurer

VARIANT = "caching"

_TICKETS = 60
_OPENING_TOKENS = 3000
_FRAMING_TOKENS = 7
_STEP_SECONDS = 10
# Before these tickets it waits for a person to approve a refund, and the cache expires meanwhile.
_WAIT_SECONDS = {24: 720, 41: 1260, 53: 540}
_REMARKS = (
    "The customer asks where order {id} is. It was placed on {placed_on}, and the shop shows it as {status}.",
    "We wrote that the {item} of order {id} has left the warehouse, and gave the courier's tracking page.",
    "The customer was charged EUR {amount} for order {id}, and would like an invoice in their company's name.",
    "The warehouse says that {item} was out of stock on {placed_on}, so order {id} went out in two parcels.",
)


def read_ticket(number: int) -> str:
    chance = random.Random(number)
    orders = chance.sample(ORDERS, chance.randint(12, 30))
    return "\n".join(chance.choice(_REMARKS).format(**order) for order in orders)


def run_shift(tracer: Tracer, measurer: Measurer) -> None:
    now = time.time() - (_TICKETS + 1) * _STEP_SECONDS - sum(_WAIT_SECONDS.values())
    cache, input_tokens = PromptCache(), _OPENING_TOKENS

    def record(operation: str, at: float, attributes: dict[str, AttributeValue]) -> None:
        named = {f"gen_ai.{key}": value for key, value in {"operation.name": operation, **attributes}.items()}
        tracer.start_span(operation, attributes=named, start_time=int(at * 1e9)).end(int((at + 1) * 1e9))

    with toolscope.task("morning-shift", variant=VARIANT) as task:
        for number in range(_TICKETS + 1):
            now += _WAIT_SECONDS.get(number, 0)
            arguments = json.dumps({"number": number})
            reply = f"Answered. Next: read_ticket {arguments}" if number < _TICKETS else "The queue is empty."
            read, written = cache.send(input_tokens, now)
            usage: dict[str, AttributeValue] = {
                "request.model": model.NAME,
                "usage.input_tokens": input_tokens,
                "usage.cache_read.input_tokens": read,
                "usage.cache_creation.input_tokens": written,
                "usage.output_tokens": measurer.count(reply),
            }
            record("chat", now, usage)
            if number < _TICKETS:
                ticket = read_ticket(number)
                call: dict[str, AttributeValue] = {
                    "tool.name": "read_ticket",
                    "tool.call.arguments": arguments,
                    "tool.call.result": ticket,
                }
                record("execute_tool", now + _STEP_SECONDS / 2, call)
                input_tokens += measurer.count(reply) + measurer.count(ticket) + _FRAMING_TOKENS
            now += _STEP_SECONDS
        task.resolve()
