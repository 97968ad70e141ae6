import asyncio
import gc
import gzip
import json

import anthropic
import httpx2
import openai
import pytest
from scripted_model import BreakOff, Call, Refuse
from support_desk import SCRIPT, TOOLS, assert_matches

import toolscope
from toolscope import hooks
from toolscope.hooks import _tap
from toolscope.sources.own_spans import from_attributes

BY_NAME = {tool.__name__: tool for tool in TOOLS}
HELLO = [{"role": "user", "content": "Which orders are paid?"}]
USAGE = {"stream_options": {"include_usage": True}}
SCHEMAS = [{"name": tool.__name__, "description": tool.__doc__} for tool in TOOLS]
OBJECT = {"type": "object", "properties": {}}


def answer(name, arguments, tools=BY_NAME):
    return str(tools[name](**arguments))


def chat_agent(tools=BY_NAME):
    """Yields each request and is sent its response, so that one loop serves every way of calling."""
    messages = list(HELLO)
    defined = [
        {"type": "function", "function": {**one, "parameters": OBJECT, "strict": True}} for one in SCHEMAS
    ]
    while True:
        message = (
            (yield {"model": "gpt-6.1-terra", "messages": messages, "tools": defined}).choices[0].message
        )
        if not message.tool_calls:
            return
        messages.append(message)
        for call in message.tool_calls:
            text = answer(call.function.name, json.loads(call.function.arguments), tools)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})


def responses_agent():
    request = {"input": "Which orders are paid?"}
    defined = [{"type": "function", **one, "parameters": OBJECT} for one in SCHEMAS]
    while True:
        response = yield {"model": "gpt-6.1-terra", "tools": defined, **request}
        outputs = [
            {"type": "function_call_output", "call_id": item.call_id}
            | {"output": answer(item.name, json.loads(item.arguments))}
            for item in response.output
            if item.type == "function_call"
        ]
        if not outputs:
            return
        request = {"input": outputs, "previous_response_id": response.id}


def anthropic_agent():
    messages = list(HELLO)
    defined = [{**one, "input_schema": OBJECT} for one in SCHEMAS]
    while True:
        reply = yield {"model": "scripted", "max_tokens": 99, "messages": messages, "tools": defined}
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": answer(block.name, block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


APIS = {
    "chat": (openai, "OpenAI", lambda client: client.chat.completions, chat_agent, "get_final_completion"),
    "responses": (openai, "OpenAI", lambda client: client.responses, responses_agent, "get_final_response"),
    "messages": (
        anthropic,
        "Anthropic",
        lambda client: client.messages,
        anthropic_agent,
        "get_final_message",
    ),
    "beta": (
        anthropic,
        "Anthropic",
        lambda client: client.beta.messages,
        anthropic_agent,
        "get_final_message",
    ),
}


async def settled(value):
    return await value if hasattr(value, "__await__") else value


async def within(manager, method):
    if hasattr(manager, "__aenter__"):
        async with manager as entered:
            return await getattr(entered, method)()
    with manager as entered:
        return getattr(entered, method)()


def drive(agent, send):
    async def loop():
        response = None
        while True:
            try:
                request = agent.send(response)
            except StopIteration:
                return
            response = await settled(send(request))

    asyncio.run(loop())


WAYS = ["create", "parse", "stream", "raw", "streaming_response", "copy"]


# Each way meets each API once, and each library both sync and async.
@pytest.mark.parametrize(
    ("api", "kind", "way"),
    [(api, "Async" * ((a + w) % 2), way) for a, api in enumerate(APIS) for w, way in enumerate(WAYS)],
)
def test_every_way_of_calling_matches_the_server(api, kind, way, scripted, sql):
    model = scripted(SCRIPT, cached_tokens=40)
    library, name, resource_of, agent, final = APIS[api]
    client = getattr(hooks, library.__name__)(getattr(library, kind + name)())
    resource = resource_of(client.with_options(timeout=9).copy() if way == "copy" else client)

    async def send(request):
        if way == "stream":
            return await within(resource.stream(**request, **(USAGE if api == "chat" else {})), final)
        if way == "streaming_response":
            return await within(resource.with_streaming_response.create(**request), "parse")
        if way == "raw":
            return await settled((await settled(resource.with_raw_response.create(**request))).parse())
        return await settled((resource.parse if way == "parse" else resource.create)(**request))

    drive(agent(), send)
    assert_matches(sql, model)
    rows = sql("select provider, cache_read_tokens, output_tokens from model_calls order by turn")
    assert [row["cache_read_tokens"] for row in rows] == [0, 40, 40, 40]
    assert (rows[-1]["provider"], rows[-1]["output_tokens"]) == (library.__name__, model.count("All paid."))


def gaps(sql):
    return [
        tuple(row.values())
        for row in sql("select input_tokens, usage_gap from model_calls order by started_at")
    ]


def test_a_stream_keeps_its_type_and_the_request_is_not_changed(scripted, sql):
    model = scripted(["Hello."] * 2)
    texts = []
    for client in (openai.OpenAI(), hooks.openai(hooks.openai(openai.OpenAI()))):
        stream = client.chat.completions.create(model="m", messages=iter(HELLO), stream=True)
        assert type(stream) is openai.Stream
        texts.append([chunk.choices[0].delta.content for chunk in stream])
    assert texts[0] == texts[1]
    assert model.requests[0].body == model.requests[1].body
    assert model.requests[1].body["messages"] == HELLO
    assert gaps(sql) == [(None, "streaming")]  # and the other client was left alone


def test_a_stream_that_is_closed_dropped_or_kept_unread_is_one_call_without_usage(scripted, sql):
    scripted(["Hello."] * 3)
    client = hooks.openai(openai.OpenAI())
    closed, dropped, kept = (client.responses.create(model="m", input="Hi", stream=True) for _ in range(3))
    closed.close()
    del dropped
    gc.collect()
    assert gaps(sql) == [(None, "streaming")] * 3
    assert list(kept)[-1].type == "response.completed"
    assert gaps(sql) == [(None, "streaming"), (None, "streaming"), (8, None)]


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_failures_pass_through_and_are_calls_without_usage(kind, scripted, sql):
    scripted([Refuse(400), BreakOff()])
    create = hooks.openai(kind(max_retries=0)).chat.completions.create

    async def run():
        with pytest.raises(openai.BadRequestError):
            await settled(create(model="m", messages=HELLO))
        stream = await settled(create(model="m", messages=HELLO, stream=True, **USAGE))
        with pytest.raises(openai.APIConnectionError):
            list(stream) if kind is openai.OpenAI else [chunk async for chunk in stream]

    asyncio.run(run())
    assert gaps(sql) == [(None, "error")] * 2


def test_a_broken_anthropic_stream_has_its_input_but_no_output(scripted, sql):
    model = scripted([BreakOff()])
    create = hooks.anthropic(anthropic.Anthropic()).messages.create
    with pytest.raises(anthropic.APIConnectionError):
        list(create(model="m", max_tokens=9, messages=HELLO, stream=True))
    assert sql("select input_tokens, output_tokens from model_calls") == [
        {"input_tokens": model.requests[0].input_tokens, "output_tokens": None}
    ]


def test_a_refused_request_carries_nothing(scripted, sql):
    model = scripted([Call("read_manual"), Refuse(400), "Done."])
    create = hooks.openai(openai.OpenAI()).chat.completions.create

    def send(request):
        try:
            return create(**request)
        except openai.BadRequestError:
            return create(**request)

    drive(chat_agent(), send)
    assert_matches(sql, model)


@pytest.mark.parametrize("zipped", [False, True])
def test_usage_is_found_in_a_long_or_compressed_stream(zipped, monkeypatch, sql):
    monkeypatch.setattr(_tap, "_END_BYTES", 300)
    word = {"id": "c", "choices": [{"index": 0, "delta": {"content": "word "}}]}
    last = {"id": "c", "choices": [], "usage": {"prompt_tokens": 12, "completion_tokens": 500}}
    body = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in [word] * 500 + [last]).encode()
    body = gzip.compress(body) if zipped else body
    headers = {"content-type": "text/event-stream"} | ({"content-encoding": "gzip"} if zipped else {})
    pieces = (body[start : start + 50] for start in range(0, len(body), 50))
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=headers, content=pieces))
    client = openai.OpenAI(
        api_key="-", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport)
    )
    assert (
        len(list(hooks.openai(client).chat.completions.create(model="m", messages=HELLO, stream=True))) == 501
    )
    assert gaps(sql) == [(12, None)]


@pytest.mark.parametrize("in_task", [False, True])
def test_with_the_wrapper_and_model_call_each_call_counts_once(in_task, scripted, sql):
    model = scripted(SCRIPT)
    client = hooks.openai(openai.OpenAI())

    def send(request):
        response = client.chat.completions.create(**request)
        toolscope.model_call(response)
        return response

    run = chat_agent({name: toolscope.tool(tool) for name, tool in BY_NAME.items()})
    if in_task:
        with toolscope.task("ticket-1"):
            drive(run, send)
    else:
        drive(run, send)
    assert (assert_matches(sql, model)["task_id"] == "ticket-1") == in_task


def test_spans_are_ours_alone_lean_and_free_of_content(scripted, traced):
    scripted(SCRIPT)
    client = hooks.openai(openai.OpenAI())
    drive(chat_agent(), lambda request: client.chat.completions.create(**request))
    toolscope.flush()
    spans = [dict(span.attributes) for span in traced[1].get_finished_spans()]
    assert not [key for span in spans for key in span if key.startswith("gen_ai.")]
    assert "parcel" not in str(spans)
    records = [from_attributes(span, id="1", task_id="t") for span in spans]
    orders = [record.held[0].size for record in records[1:]]
    assert [size.shape is not None for size in orders] == [True, False, False]
    assert len({(size.tokens, size.digest) for size in orders}) == 1


def test_a_full_queue_keeps_the_usage(scripted, sql, monkeypatch):
    monkeypatch.setattr("toolscope.instrument.worker.QUEUE_BYTES", 0)
    model = scripted(SCRIPT)
    client = hooks.openai(openai.OpenAI())
    with toolscope.task("ticket-1"):
        drive(chat_agent(), lambda request: client.chat.completions.create(**request))
    assert sql("select input_tokens from tasks") == [{"input_tokens": model.input_tokens}]


def test_a_fault_of_ours_does_not_reach_the_host(scripted, monkeypatch):
    scripted(["Hello."])
    monkeypatch.delenv("TOOLSCOPE_STRICT")
    monkeypatch.setattr("toolscope.hooks._clients.watch", lambda *_: 1 / 0)
    assert hooks.openai(openai.OpenAI()).responses.create(model="m", input="Hi").output_text == "Hello."


def test_with_no_argument_every_client_is_recorded_once(scripted, python, sql):
    model = scripted(["Hello."] * 2)
    python("""
        import openai, toolscope
        earlier = openai.OpenAI()
        earlier.responses
        toolscope.hooks.openai(), toolscope.hooks.openai()
        for client in (earlier, toolscope.hooks.openai(openai.OpenAI())):
            client.responses.create(model="m", input="Hi")
    """)
    assert gaps(sql) == [(request.input_tokens, None) for request in model.requests]


def test_the_hook_works_after_another_library_has_patched_the_client(scripted, python, sql):
    model = scripted(["Hello."] * 3)
    done = python("""
        import asyncio, openai, toolscope
        from openinference.instrumentation.openai import OpenAIInstrumentor

        class Logged(openai.AzureOpenAI):
            def request(self, *args, **kwargs):
                return openai._base_client.SyncAPIClient.request(self, *args, **kwargs)

        OpenAIInstrumentor().instrument()
        toolscope.hooks.openai()
        for client in (openai.OpenAI(), Logged(base_url=openai.OpenAI().base_url, api_key="-", api_version="1")):
            client.responses.create(model="m", input="Hi")
        asyncio.run(openai.AsyncOpenAI().responses.create(model="m", input="Hi"))
    """)
    assert (done.stderr, gaps(sql)) == ("", [(request.input_tokens, None) for request in model.requests])


def test_an_async_request_under_a_plain_decorator_is_recorded_and_unharmed(scripted, sql):
    class Logged(openai.AsyncOpenAI):
        def request(self, *args, **kwargs):
            return super().request(*args, **kwargs)

    model = scripted(["Hello."])
    create = hooks.openai(Logged(max_retries=0)).responses.create
    assert asyncio.run(create(model="m", input="Hi")).output_text == "Hello."
    assert gaps(sql) == [(model.requests[0].input_tokens, None)]


def test_the_wrong_object_is_refused_by_name():
    with pytest.raises(toolscope.ToolscopeError, match="takes an openai client, not Anthropic"):
        hooks.openai(anthropic.Anthropic(api_key="-"))


def test_a_loop_is_found_when_requests_only_name_the_previous_response(scripted, sql):
    scripted([*[Call("list_orders", status="open")] * 4, "None."])
    client = hooks.openai(openai.OpenAI())
    drive(responses_agent(), lambda request: client.responses.create(**request))
    assert sql("select tool, calls from loops") == [{"tool": "list_orders", "calls": 4}]
