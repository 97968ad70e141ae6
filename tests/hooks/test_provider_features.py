"""What providers do on their own side, through the real clients, with replies given one by one."""

import json

import anthropic
import httpx2
import openai
import pytest

import toolscope
from toolscope import hooks

MODEL = "claude-opus-5-5"
WORDS = " ".join(["word"] * 20_000)
HELLO = {"role": "user", "content": "Hi"}


def client_with(kind, replies, base_url="http://127.0.0.1", **options):
    """A list among the replies is sent as an event stream."""
    waiting = list(replies)

    def answer(request):
        if isinstance(reply := waiting.pop(0), dict):
            return httpx2.Response(200, json=reply)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in reply)
        return httpx2.Response(
            200, headers={"content-type": "text/event-stream"}, content=iter([text.encode()])
        )

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = kind(api_key="unused", base_url=base_url, http_client=http, **options)
    return getattr(hooks, kind.__module__.partition(".")[0])(client)


def claude(number, tokens, *content, usage=(), **more):
    head = {"id": f"msg_{number:024d}", "type": "message", "role": "assistant", "model": MODEL}
    counts = {"input_tokens": tokens, "output_tokens": 10, **dict(usage)}
    return {
        **head,
        "content": list(content) or [{"type": "text", "text": f"ok {number}"}],
        "usage": counts,
        **more,
    }


def streamed(message):
    """The same reply as Anthropic streams it."""
    late = {key: message[key] for key in ("usage", "context_management") if key in message}
    opening = {**{key: message[key] for key in message.keys() - late.keys()}, "content": []}
    events = [
        {"type": "message_start", "message": {**opening, "usage": {"input_tokens": 1, "output_tokens": 1}}}
    ]
    for index, block in enumerate(message["content"]):
        field = {"text": "text", "compaction": "content"}.get(block["type"])
        start = {**block, field: ""} if field else block
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        if field:
            delta = {"type": f"{block['type']}_delta", field: block[field]}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, **late},
        {"type": "message_stop"},
    ]


def converse(replies, streaming=False, after=lambda reply: None):
    """A hand-written loop, with no task. Every tool answers with 20,000 tokens."""
    create = client_with(
        anthropic.Anthropic, map(streamed, replies) if streaming else replies
    ).beta.messages.create
    messages = [HELLO]
    for reply in replies:
        response = create(model=MODEL, max_tokens=9, messages=messages, stream=streaming)
        after(list(response) if streaming else response)
        calls = (block for block in reply["content"] if block["type"] == "tool_use")
        results = [{"type": "tool_result", "tool_use_id": call["id"], "content": WORDS} for call in calls]
        messages += [
            {"role": "assistant", "content": reply["content"]},
            {"role": "user", "content": results or "Go on."},
        ]


def use(**more):
    return {"type": "tool_use", "id": "toolu_1", "name": "fetch", "input": {}, **more}


def carried(sql):
    (row,) = sql("select carried_tokens from tool_calls")
    return row["carried_tokens"] or 0


both_ways = pytest.mark.parametrize("streaming", [False, True])


@both_ways
def test_every_pass_is_billed(sql, streaming):
    passes = [
        {"type": kind, "input_tokens": tokens, "output_tokens": 10}
        for kind, tokens in (("compaction", 180_000), ("message", 23_000))
    ]
    converse([claude(1, 23_000, usage={"iterations": passes})], streaming)
    assert sql("select input_tokens from tasks") == [{"input_tokens": 203_000}]


@both_ways
@pytest.mark.parametrize("how", ["editing", "compaction"])
def test_a_result_that_the_server_drops_is_carried_no_further(sql, streaming, how):
    edit = {"type": "clear_tool_uses_20250919", "cleared_tool_uses": 1, "cleared_input_tokens": 20_000}
    edited = {"context_management": {"applied_edits": [edit]}} if how == "editing" else {}
    summary = [{"type": "compaction", "content": "So far."}, {"type": "text", "text": "ok"}]
    third = claude(3, 30_050, *(summary if how == "compaction" else ()), **edited)
    later = [claude(number, 30_000 + 20 * number, **edited) for number in (4, 5)]
    converse([claude(1, 30_000, use()), claude(2, 50_017), third, *later], streaming)
    assert carried(sql) == pytest.approx(20_000, rel=0.02)


def test_a_result_for_the_models_code_is_not_carried(sql):
    converse(
        [
            claude(1, 30_000, use(caller={"type": "code_execution_20260120"})),
            claude(2, 30_100),
            claude(3, 30_120),
        ]
    )
    assert carried(sql) == 0


@both_ways
@pytest.mark.parametrize("later_calls", [0, 2])
def test_a_hosted_tools_result_is_carried_from_the_call_that_made_it(sql, streaming, later_calls):
    blocks = (
        use(type="mcp_tool_use"),
        {"type": "mcp_tool_result", "tool_use_id": "toolu_1", "content": WORDS},
    )
    later = [claude(2 + index, 21_020 + 20 * index) for index in range(later_calls)]
    converse([claude(1, 21_000, *blocks, {"type": "text", "text": "ok"}), *later], streaming)
    assert carried(sql) == pytest.approx(20_000 * (1 + later_calls), rel=0.02)


@both_ways
def test_a_loop_that_only_talks_is_one_task_and_one_that_opens_alike_is_another(sql, streaming):
    for first in (10, 20):
        converse([claude(first + index, 100 + 20 * index) for index in range(3)], streaming)
    assert sql("select model_calls from tasks") == [{"model_calls": 3}] * 2


@pytest.mark.parametrize("reported_twice", [False, True])
def test_a_relay_that_gives_every_reply_one_id(sql, reported_twice):
    replies = [claude(1, 100, use()), claude(1, 20_120), claude(1, 20_140)]
    with toolscope.task("t"):
        converse(replies, after=toolscope.model_call if reported_twice else id)
    assert sql("select model_calls, input_tokens from tasks") == [{"model_calls": 3, "input_tokens": 40_360}]


def test_counting_tokens_is_no_model_call(sql):
    client = client_with(anthropic.Anthropic, [{"input_tokens": 8}, claude(1, 8)])
    client.messages.count_tokens(model=MODEL, messages=[HELLO])
    client.messages.create(model=MODEL, max_tokens=9, messages=[HELLO])
    assert sql("select model_calls from tasks") == [{"model_calls": 1}]


def test_openais_compact_request_is_billed_and_ends_what_it_summarised(sql):
    def response(number, tokens, *output):
        usage = {"input_tokens": tokens, "output_tokens": 10}
        return {"id": f"resp_{number:024d}", "model": "gpt-5", "output": list(output), "usage": usage}

    call = {"type": "function_call", "call_id": "call_1", "name": "fetch", "arguments": "{}"}
    history = [HELLO, call, {"type": "function_call_output", "call_id": "call_1", "output": WORDS}]
    compacted = [HELLO, {"type": "compaction", "id": "c", "encrypted_content": "x"}]
    replies = [response(1, 100, call), response(2, 20_120, *compacted), response(3, 300)]
    responses = client_with(openai.OpenAI, replies).responses
    with toolscope.task("t"):
        responses.create(model="gpt-5", input=[HELLO])
        responses.compact(model="gpt-5", input=history)
        responses.create(model="gpt-5", input=compacted)
    assert sql("select model_calls, input_tokens from tasks") == [{"model_calls": 3, "input_tokens": 20_520}]
    assert carried(sql) == pytest.approx(20_000, rel=0.02)


def test_on_bedrock_the_model_comes_from_the_request(sql):
    name = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    client = client_with(anthropic.AnthropicBedrock, [claude(1, 100)], aws_region="us-east-1")
    client.messages.create(model=name, max_tokens=9, messages=[HELLO])
    assert sql("select model, provider from model_calls") == [{"model": name, "provider": "aws.bedrock"}]


@pytest.mark.parametrize(
    ("url", "provider", "usd"),
    [("http://localhost:11434/v1", "ollama", 0), ("http://localhost:8000/v1", "openai", 1.25)],
)
def test_the_address_says_whose_prices_apply(sql, report, url, provider, usd):
    reply = {"model": "gpt-5", "choices": [], "usage": {"prompt_tokens": 10**6}}
    client_with(openai.OpenAI, [reply], url).chat.completions.create(model="gpt-5", messages=[HELLO])
    assert (sql("select provider from model_calls"), report()["input_usd"]) == ([{"provider": provider}], usd)


def test_a_tier_without_a_listed_price_gets_a_note(cli):
    for model in ("gpt-5", "gemini-2.5-flash"):
        toolscope.model_call({"model": model, "service_tier": "flex", "usage": {"prompt_tokens": 1000}})
    assert "tier of 1 model call: gemini-2.5-flash (flex)" in " ".join(cli("report").split())


def test_a_thread_that_the_server_holds_carries_its_results(sql):
    @anthropic.beta_tool
    def fetch() -> str:
        """Fetch the words."""
        return WORDS

    calls = [claude(1, 100, use()), claude(2, 20_120, use(id="toolu_2"))]
    replies = [
        *({**call, "stop_reason": "tool_use"} for call in calls),
        claude(3, 40_140, stop_reason="end_turn"),
    ]
    messages = client_with(anthropic.Anthropic, replies).beta.messages
    messages.tool_runner(
        model=MODEL, max_tokens=9, system="Be brief.", messages=[HELLO], tools=[fetch]
    ).until_done()
    rows = sql("select tool, sends from tool_calls order by started_at")
    assert [tuple(row.values()) for row in rows] == [("fetch", 2), ("fetch", 1)]
    assert sql("select model_calls from tasks") == [{"model_calls": 3}]
    assert sql("select count(*) as n from model_calls where definition_tokens > 0") == [{"n": 3}]


def misfits(caplog):
    return [message for message in caplog.messages if "does not fit" in message]


def test_a_library_without_the_method_gets_one_warning(monkeypatch, caplog):
    monkeypatch.setattr("openai._base_client.SyncAPIClient.request", None)
    client = openai.OpenAI(api_key="unused")
    assert hooks.openai(hooks.openai(client)) is client
    assert len(misfits(caplog)) == 1


def test_a_request_that_goes_round_the_event_hooks_gets_one_warning(caplog):
    class Direct(httpx2.Client):
        def send(self, request, **options):
            return httpx2.Response(200, json=claude(1, 8), request=request)

    client = hooks.anthropic(
        anthropic.Anthropic(api_key="unused", base_url="http://127.0.0.1", http_client=Direct())
    )
    for _ in range(2):
        assert client.messages.create(model=MODEL, max_tokens=9, messages=[HELLO]).usage.input_tokens == 8
    assert len(misfits(caplog)) == 1
