"""One capability on a pydantic-ai agent. Needs OPENAI_API_KEY. Then run `toolscope report`."""

import json

from pydantic_ai import Agent

from toolscope import hooks

agent = Agent("openai:gpt-6.1-terra", capabilities=[hooks.pydantic_ai()])


@agent.tool_plain
def list_orders(status: str) -> str:
    """List the orders that have a status."""
    return json.dumps([{"id": f"O-{n}", "status": status, "total": n * 7} for n in range(200)])


print(agent.run_sync("How many orders are paid?").output)
