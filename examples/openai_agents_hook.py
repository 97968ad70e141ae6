"""One line for the OpenAI Agents SDK. Needs OPENAI_API_KEY. Then run `toolscope report`."""

import json

from agents import Agent, Runner, function_tool

from toolscope import hooks

hooks.openai_agents()


@function_tool
def list_orders(status: str) -> str:
    """List the orders that have a status."""
    return json.dumps([{"id": f"O-{n}", "status": status, "total": n * 7} for n in range(200)])


agent = Agent(name="support", tools=[list_orders])
print(Runner.run_sync(agent, "How many orders are paid?").final_output)
