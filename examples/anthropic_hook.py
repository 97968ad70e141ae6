"""One line on an Anthropic client. Needs ANTHROPIC_API_KEY. Then run `toolscope report`."""

import json

from anthropic import Anthropic, beta_tool

from toolscope import hooks

client = hooks.anthropic(Anthropic())


@beta_tool
def list_orders(status: str) -> str:
    """List the orders that have a status."""
    return json.dumps([{"id": f"O-{n}", "status": status, "total": n * 7} for n in range(200)])


reply = client.beta.messages.tool_runner(
    model="claude-haiku-5-5",
    max_tokens=1000,
    max_iterations=10,
    tools=[list_orders],
    messages=[{"role": "user", "content": "How many orders are paid?"}],
).until_done()
print(*(block.text for block in reply.content if block.type == "text"))
