"""Tries two cuts on a pydantic-ai agent, each as an experiment: one pays, and one backfires.

The model is a script, so this needs no key. Like a real model, it fetches again what a cut has hidden.
Name the runs to make (before, minify, trim), or none for all three. They go to the store .toolscope-proof.
"""

import contextlib
import csv
import json
import random
import sys

from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.exceptions import UsageLimitExceeded
from pydantic_ai.models.function import FunctionModel

import toolscope
from toolscope import guard, hooks
from toolscope.measure import Measurer

STORE = ".toolscope-proof"
TICKETS = 120
INSTRUCTIONS = "Refund every order of the customer that was lost in the post, and no other. " * 60


def orders_of(customer):
    generator = random.Random(customer)
    return [
        {
            "order_id": f"O-{generator.randrange(10**6)}",
            "status": "lost" if generator.random() < 0.06 else "delivered",
            "amount": generator.randrange(500, 20_000) / 100,
            "shipping": {"carrier": generator.choice(["DHL", "UPS"]), "days": generator.randrange(1, 9)},
        }
        for _ in range(generator.randrange(20, 100))
    ]


def list_orders(customer: str, offset: int = 0) -> str:
    """List a customer's orders, from `offset` on."""
    orders = orders_of(customer)
    return json.dumps({"total": len(orders), "orders": orders[offset:]})


CUTS = {
    "before": list_orders,
    "minify": guard.minify(list_orders, experiment="minify"),
    "trim": guard.trim(list_orders, max_tokens=400, experiment="trim"),
}


def work_on(customer, tool):
    refunded = set()

    def refund(order_id: str) -> str:
        """Refund one order."""
        refunded.add(order_id)
        return "Refunded."

    agent = Agent(MODEL, instructions=INSTRUCTIONS, tools=[tool, refund], capabilities=[hooks.pydantic_ai()])
    # Running out of steps raises, and that marks the task as failed.
    with contextlib.suppress(UsageLimitExceeded), toolscope.task(customer) as task:
        agent.run_sync(customer, usage_limits=UsageLimits(request_limit=14))
        if refunded == {order["order_id"] for order in orders_of(customer) if order["status"] == "lost"}:
            task.resolve()
        else:
            task.fail()


# The rest stands in for the model and its provider.


def read_orders(text):
    """The total and the orders in a result, which is JSON or a table."""
    if text.startswith("{"):
        return json.loads(text)["total"], json.loads(text)["orders"]
    total, _heading, *table = text.splitlines()
    return int(total.removeprefix("total=")), list(csv.DictReader(table, delimiter="\t"))


def next_step(customer, results):
    listings = [read_orders(part.content) for part in results if part.tool_name == "list_orders"]
    seen = [order for _, orders in listings for order in orders]
    if not listings or len(seen) < listings[0][0]:
        return ToolCallPart("list_orders", {"customer": customer, "offset": len(seen)})
    lost = [order["order_id"] for order in seen if order["status"] == "lost"]
    if waiting := lost[len(results) - len(listings) :]:
        return ToolCallPart("refund", {"order_id": waiting[0]})
    return TextPart(f"I have refunded {len(lost)} orders.")


def tokens_in(parts):
    return sum(MEASURER.count(str(getattr(part, "content", None) or part.args)) + 7 for part in parts)


def respond(messages, info):
    """The provider reads from its cache what the last request already sent."""
    parts = [part for message in messages for part in message.parts]
    step = next_step(parts[0].content, [part for part in parts if part.part_kind == "tool-return"])
    usage = RequestUsage(
        input_tokens=MEASURER.count(INSTRUCTIONS) + tokens_in(parts),
        cache_read_tokens=messages[-2].usage.input_tokens if len(messages) > 1 else 0,
        output_tokens=tokens_in([step]),
    )
    return ModelResponse([step], usage=usage)


MEASURER = Measurer()
MODEL = FunctionModel(respond, model_name="gpt-4.1")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CUTS):
        sys.exit(f"There is no run called {min(unknown)!r}. The runs are {', '.join(CUTS)}.")
    for run in sys.argv[1:] or CUTS:
        toolscope.init(store=STORE, variant=run)
        for number in range(TICKETS):
            work_on(f"customer-{number}", CUTS[run])
        command = "report --variant before" if run == "before" else f"diff --experiment {run}"
        print(f"Worked on {TICKETS} tickets. Next: toolscope {command} --store {STORE}")
