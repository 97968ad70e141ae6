"""`toolscope.init()` beside real instrumentation, against what a scripted model received."""

import json
from importlib import import_module

import pytest
from google.protobuf.json_format import MessageToDict
from made_spans import chat, rows, tool
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from scripted_model import Call

import toolscope
from toolscope.instrument import worker
from toolscope.instrument.foreign import job_for

SCRIPT = [Call("find", count=80), [Call("find", count=40), Call("find", count=120)], Call("totals"), "Done."]


def find(count: int) -> str:
    """Find orders."""
    return rows(count, count)


def totals() -> dict:
    """Totals by day."""
    return {"days": json.loads(rows(50))}


def assert_matches(sql, model):
    (task,) = sql("SELECT input_tokens, model_calls FROM tasks")
    assert task == {"input_tokens": model.input_tokens, "model_calls": len(model.requests)}
    calls = sql("SELECT * FROM tool_calls")
    assert sorted((call["call_id"], call["tool"]) for call in calls) == sorted(model.tools.items())
    assert {call["call_id"]: call["unscaled_carried_tokens"] for call in calls} == model.carried_tokens()
    # The scripted model counts as tiktoken does, so fitting to the bill for a Claude name changes little.
    assert all(it["carried_tokens"] == pytest.approx(it["unscaled_carried_tokens"], rel=0.01) for it in calls)
    assert {(call["carried_basis"], call["truncation"]) for call in calls} == {("observed", "none")}


def pydantic_agent(provider, tools):
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    settings = InstrumentationSettings(tracer_provider=provider)
    return Agent("openai-chat:gpt-5-mini", tools=tools, capabilities=[Instrumentation(settings)])


@pytest.fixture
def instrument(traced):
    started = []

    def start(library):
        module = import_module(f"openinference.instrumentation.{library.lower()}")
        started.append(getattr(module, f"{library}Instrumentor")())
        started[-1].instrument(tracer_provider=traced[0])

    yield start
    for instrumentor in started:
        instrumentor.uninstrument()


@pytest.mark.parametrize("wrap", [lambda function: function, toolscope.tool], ids=["plain", "wrapped"])
def test_pydantic_ai(traced, scripted, sql, wrap):
    model = scripted(SCRIPT)
    pydantic_agent(traced[0], [wrap(find), wrap(totals)]).run_sync("Go.")
    assert_matches(sql, model)


@pytest.mark.parametrize("wrap", [lambda function: function, toolscope.tool], ids=["plain", "wrapped"])
def test_langchain_with_two_instrumentors(instrument, scripted, sql, wrap):
    from langchain.agents import create_agent

    instrument("LangChain")
    instrument("OpenAI")
    model = scripted(SCRIPT)
    create_agent("openai:gpt-5-mini", [wrap(find), wrap(totals)]).invoke({"messages": ["Go."]})
    assert_matches(sql, model)


def test_openai_responses_with_previous_response_id(instrument, scripted, sql):
    import openai

    instrument("OpenAI")
    model, client = scripted(SCRIPT), openai.OpenAI()
    response = client.responses.create(model="gpt-5-mini", input="Go.")
    while calls := [item for item in response.output if item.type == "function_call"]:
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": rows(40, call.call_id)}
            for call in calls
        ]
        response = client.responses.create(
            model="gpt-5-mini", input=results, previous_response_id=response.id
        )
    assert_matches(sql, model)


def test_a_store_rebuilt_from_spans_has_the_same_rows(traced, scripted, cli, sql, tmp_path, monkeypatch):
    scripted(SCRIPT)
    with toolscope.task("ticket-1", variant="b") as task:
        pydantic_agent(traced[0], [toolscope.tool(find), totals]).run_sync("Go.")
        toolscope.tool(name="audit", budget=5)(find)(9)
        task.resolve()
    toolscope.model_call(model="gpt-5-mini", input_tokens=812)
    queries = [
        f"SELECT * EXCLUDE ({own}) FROM {table} ORDER BY started_at"
        for table, own in (("tasks", "fold"), ("model_calls", "fold"), ("tool_calls", "fold, source"))
    ]
    live = list(map(sql, queries))
    path = tmp_path / "spans.json"
    path.write_text(json.dumps(MessageToDict(encode_spans(traced[1].get_finished_spans()))))
    monkeypatch.setenv("TOOLSCOPE_STORE", str(tmp_path / "rebuilt"))
    cli("import", path)
    assert list(map(sql, queries)) == live
    assert [(task["variant"], task["outcome"], task["tool_calls"]) for task in live[0]] == [
        ("b", "resolved", 5),
        ("", "unknown", 0),
    ]


@pytest.mark.parametrize(("setting", "outside"), [(None, "1.2"), ("a", "a")])
def test_the_variant(sql, setting, outside):
    provider = TracerProvider(resource=Resource({"service.version": "1.2"}), shutdown_on_exit=False)
    toolscope.init(tracer_provider=provider, variant=setting)
    provider.get_tracer("agent").start_span("chat", attributes=chat(100)).end()
    with toolscope.task("ticket-1", variant="b"):
        provider.get_tracer("agent").start_span("chat", attributes=chat(200)).end()
    assert sql("SELECT variant, input_tokens FROM tasks ORDER BY 2") == [
        {"variant": outside, "input_tokens": 100},
        {"variant": "b", "input_tokens": 200},
    ]


def test_the_sdks_length_limit_flags_nothing(sql):
    provider = TracerProvider(span_limits=SpanLimits(max_attribute_length=1000), shutdown_on_exit=False)
    toolscope.init(tracer_provider=provider)
    provider.get_tracer("agent").start_span("execute_tool", attributes=tool("find", "c1", rows(200))).end()
    assert sql("SELECT chars, truncation FROM tool_calls") == [{"chars": None, "truncation": "none"}]


def test_only_an_agents_spans_and_their_parents_are_queued(traced):
    tracer = traced[0].get_tracer("app")
    with tracer.start_as_current_span("POST /chat"):
        tracer.start_span("SELECT", attributes={"db.system": "sqlite"}).end()
        tracer.start_span("execute_tool", attributes=tool("find", "c1", "x" * 50_000)).end()
    query, call, request = (job_for(span, None) for span in traced[1].get_finished_spans())
    assert query is None and request is not None and call.weight > 50_000
    call.lighten()
    assert call.weight < 1000


def test_a_full_queue_keeps_the_calls_and_their_usage(traced, scripted, sql, monkeypatch):
    monkeypatch.setattr(worker, "QUEUE_BYTES", 0)
    model = scripted([Call("find", count=300), "Done."])
    pydantic_agent(traced[0], [find]).run_sync("Go.")
    (task,) = sql("SELECT input_tokens, carried_tokens, dropped FROM tasks")
    assert (task["input_tokens"], task["dropped"]) == (model.input_tokens, 0)
    assert task["carried_tokens"] == pytest.approx(sum(model.carried_tokens().values()), rel=0.02)


def test_importing_toolscope_loads_no_dialect(python):
    done = python("import sys, toolscope; print([name for name in sys.modules if 'sources.spans' in name])")
    assert done.stdout.strip() == "[]"


@pytest.mark.parametrize("content", [False, True])
def test_the_anthropic_sdks_own_spans(traced, scripted, sql, content):
    import anthropic

    model = scripted(SCRIPT[:2] + SCRIPT[3:])
    traces = {"content_mode": "content"} if content else {}
    client = anthropic.Anthropic(open_telemetry={"tracer_provider": traced[0], "traces": traces})
    request = {"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "Go."}]}
    with toolscope.task("ticket-1"):
        with pytest.raises(anthropic.NotFoundError):
            client.messages.count_tokens(**request)
        client.beta.messages.tool_runner(
            **request, max_tokens=9, thread=False, tools=[anthropic.beta_tool(find)]
        ).until_done()
    assert sql("SELECT input_tokens, model_calls, tool_calls FROM tasks") == [
        {"input_tokens": model.input_tokens, "model_calls": 3, "tool_calls": 3}
    ]
    if content:
        assert_matches(sql, model)


LITELLM_LOOP = """
    import contextlib, json, os, sys, time
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm, toolscope
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())
    toolscope.init()
    litellm.callbacks = ["otel"]
    for within in (contextlib.nullcontext(), toolscope.task("ticket-1")):
        messages = [{"role": "user", "content": "Go."}]
        with within:
            while True:
                reply = litellm.completion("openai/gpt-4.1", messages).choices[0].message
                messages.append(reply.model_dump(exclude_none=True) if sys.argv[1] == "dict" else reply)
                if not reply.tool_calls:
                    break
                for call in reply.tool_calls:
                    text = f"it's {call.function.arguments}\\n" * 50
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    from litellm.litellm_core_utils.thread_pool_executor import executor
    executor.shutdown()  # its callbacks run there
"""


@pytest.mark.parametrize("history", ["dict", "object"])
def test_litellms_own_callback_outside_and_inside_a_task(python, scripted, sql, history):
    model = scripted(SCRIPT * 2, cached_tokens=5)
    python(LITELLM_LOOP, history)
    tasks = sql("SELECT task_id, input_tokens, model_calls FROM tasks ORDER BY started_at")
    assert ([task["model_calls"] for task in tasks], tasks[-1]["task_id"]) == ([4, 4], "ticket-1")
    assert sum(task["input_tokens"] for task in tasks) == model.input_tokens
    assert sql("SELECT sum(cache_read_tokens) AS read FROM model_calls") == [{"read": 35}]
    calls = sql("SELECT call_id, tool, carried_tokens FROM tool_calls")
    assert sorted((call["call_id"], call["tool"]) for call in calls) == sorted(model.tools.items())
    assert {call["call_id"]: call["carried_tokens"] for call in calls} == model.carried_tokens()
