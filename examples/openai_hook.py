"""One line on an OpenAI client. Needs OPENAI_API_KEY. Then run `toolscope report`."""

import json

from openai import OpenAI

from toolscope import hooks

client = hooks.openai(OpenAI())


def list_orders(status: str) -> str:
    """List the orders that have a status."""
    return json.dumps([{"id": f"O-{n}", "status": status, "total": n * 7} for n in range(200)])


schema = {"type": "object", "properties": {"status": {"type": "string"}}, "required": ["status"]}
tools = [{"type": "function", "name": "list_orders", "parameters": schema}]
items = [{"role": "user", "content": "How many orders are paid?"}]

for _ in range(10):
    response = client.responses.create(model="gpt-6.1-terra", input=items, tools=tools)
    items += response.output
    if not (calls := [item for item in response.output if item.type == "function_call"]):
        break
    for call in calls:
        output = list_orders(**json.loads(call.arguments))
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
print(response.output_text)
