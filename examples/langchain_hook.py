"""One callback on a LangChain agent. Needs OPENAI_API_KEY. Then run `toolscope report`."""

import json

from langchain.agents import create_agent

from toolscope import hooks


def list_orders(status: str) -> str:
    """List the orders that have a status."""
    return json.dumps([{"id": f"O-{n}", "status": status, "total": n * 7} for n in range(200)])


agent = create_agent("openai:gpt-6.1-terra", [list_orders])
state = agent.invoke({"messages": ["How many orders are paid?"]}, {"callbacks": [hooks.langchain()]})
print(state["messages"][-1].text)
