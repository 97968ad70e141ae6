"""LiteLLM is slow to import and keeps global state, so one process of its own tries every way of calling."""

import json
from pathlib import Path

from scripted_model import Refuse
from support_desk import SCRIPT

AGENT = """
import asyncio, json, os, sys, time
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
sys.path[:0] = json.loads(sys.argv[1])
import litellm, toolscope
from support_desk import TOOLS

toolscope.hooks.litellm(), toolscope.hooks.litellm()
BY_NAME = {tool.__name__: tool for tool in TOOLS}
DEFINED = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}
    for name in BY_NAME
]

async def agent(model, is_async, streaming):
    messages = [{"role": "user", "content": f"Which orders are paid? {model} {is_async} {streaming}"}]
    while True:
        request = {"model": model, "messages": messages, "tools": DEFINED, "stream": streaming}
        if streaming and "openai" in model:
            request["stream_options"] = {"include_usage": True}
        response = await litellm.acompletion(**request) if is_async else litellm.completion(**request)
        if streaming:
            response = litellm.stream_chunk_builder([one async for one in response] if is_async else list(response))
        message = response.choices[0].message
        if not message.tool_calls:
            return
        messages.append(message)
        for call in message.tool_calls:
            text = str(BY_NAME[call.function.name](**json.loads(call.function.arguments or "{}")))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})

with toolscope.task("refused"):
    try:
        litellm.completion("openai/gpt-5", [{"role": "user", "content": "Hi"}])
    except litellm.BadRequestError:
        pass
with toolscope.task("no usage"):
    list(litellm.completion("openai/gpt-5", [{"role": "user", "content": "Hi"}], stream=True))
with toolscope.task("responses"):
    callback = toolscope.hooks._litellm._callback
    report = callback.log_success_event
    callback.log_success_event = lambda *args, **kwargs: time.sleep(0.5) or report(*args, **kwargs)
    litellm.responses(model="openai/gpt-5", input="Hi")
    if not os.fork():
        os._exit(len(callback._steps))
    assert os.wait()[1] == 0, "a forked child forgets its parent's open calls"
    assert toolscope.flush() and not callback._steps, "a flush waits for a report from another thread"
    callback.log_success_event = report
for model in ("openai/gpt-5", "anthropic/claude-sonnet-4-5"):
    for is_async in (True, False):
        for streaming in (True, False):
            asyncio.run(agent(model, is_async, streaming))
"""


def test_every_way_of_calling_matches_the_server(scripted, python, sql, monkeypatch):
    model = scripted([Refuse(), "Hello.", "Hello.", *SCRIPT * 8], cached_tokens=4)
    monkeypatch.setenv("ANTHROPIC_API_BASE", model.anthropic_url)
    python(AGENT, json.dumps([str(folder) for folder in Path(__file__).parents[:2]]))
    rows = sql(
        "select task_id, input_tokens, cache_read_tokens, usage_gap from model_calls order by started_at"
    )
    assert [tuple(row.values()) for row in rows[:3]] == [
        ("refused", None, None, "error"),
        ("no usage", None, None, "streaming"),  # LiteLLM's estimate is no bill
        ("responses", model.requests[2].input_tokens, 4, None),
    ]
    assert [(row["input_tokens"], row["cache_read_tokens"]) for row in rows[3:]] == [
        (request.input_tokens, 4) for request in model.requests[3:]
    ]
    assert sql("select count(*) as n from tasks where model_calls = 4") == [{"n": 8}]
    calls = sql("select call_id, tool, unscaled_carried_tokens as carried, carried_basis from tool_calls")
    assert sorted((call["call_id"], call["tool"]) for call in calls) == sorted(model.tools.items())
    assert {call["call_id"]: call["carried"] for call in calls} == model.carried_tokens()
    assert {call["carried_basis"] for call in calls} == {"observed"}
    assert sql("select distinct tool from definitions where calls = 0") == [{"tool": "refund_order"}]
