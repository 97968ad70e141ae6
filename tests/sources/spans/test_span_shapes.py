"""The shapes that runs take in a trace: each call counts once, in its own task and context."""

import json
import tempfile
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_spans import Spans, Transcript, chat, rows, tool
from msgspec.structs import replace
from opentelemetry.trace import SpanKind

from toolscope.analysis.assemble.duplicates import merge_duplicates
from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.task import analyse
from toolscope.records import ModelCall, ToolCall
from toolscope.settings import Settings
from toolscope.store import open_store

A, B, C = rows(60, 1), rows(90, 2), rows(30, 3)
either = pytest.mark.parametrize("visible", [True, False], ids=["observed", "inferred"])


@pytest.fixture
def spans(measurer):
    return Spans(measurer)


def carried(found):
    return [call.carried_tokens for call in sorted(found.tool_calls, key=lambda call: call.started_at)]


def totals(found):
    return sorted((task.input_tokens, task.model_calls, task.tool_calls) for task in found.tasks)


def parallel_calls(spans, visible=True):
    run = Transcript(spans, visible=visible)
    with spans.agent("desk"):
        run.ask(("p1", "find"), ("p2", "find"))
        # Without ids, and not in the order that they were asked for.
        spans.add("execute_tool", tool("find", result=B))
        spans.add("execute_tool", tool("find", result=A))
        run.held += [("p1", "find", A), ("p2", "find", B)]
        run.step("p3", "read", C)
        run.ask()
    return run


def sub_agent(spans, visible=True):
    main, helper = Transcript(spans, visible=visible), Transcript(spans, visible=visible)
    with spans.agent("desk", "with-helper"):
        main.step("call_0", "find", A)
        main.ask(("call_1", "delegate"))
        with (
            spans.span("execute_tool", tool("delegate", "call_1", C)),
            spans.span("the application's own", scope="app"),
            spans.agent("desk", "helper's own id"),
        ):
            helper.step("call_0", "find", B)
            helper.ask()
        main.held.append(("call_1", "delegate", C))
        main.ask()
    return main, helper


def conversation(spans, visible=True):
    run = Transcript(spans, visible=visible)
    for call_id, text in (("c1", A), ("c2", B)):
        with spans.span("POST /chat", scope="http"), spans.agent("desk", "ticket-7"):
            spans.add("SELECT", scope="database")
            run.step(call_id, "find", text)
            run.ask()
    return run


def a_trace_for_each_call(spans):
    run = Transcript(spans)
    for call_id, text in (("t1", A), ("t2", B), ("t3", C)):
        run.step(call_id, "find", text)
    run.ask()
    return run


def two_instrumentors(spans, root=True):
    run = Transcript(spans)
    with spans.agent("twice", "twice"):
        for asks in ([("w1", "lookup")], []):
            request = run.request(*asks)
            request["gen_ai.usage.output_tokens"] = 11
            with spans.span("chat", request):
                spans.add("chat", request, scope="client", root=root)
            if asks:
                with spans.span("execute_tool", tool("lookup", "w1")):
                    spans.add("execute_tool", tool("lookup", result=A), scope="wrapper", root=root)
                run.held.append(("w1", "lookup", A))
    return run


def mcp_call(spans, name, **server):
    method = {"mcp.method.name": "tools/call"}
    with spans.span(f"MCP send tools/call {name}", method, scope="mcp", kind=SpanKind.CLIENT):
        spans.add(f"tools/call {name}", method | tool(name), scope="mcp", kind=SpanKind.SERVER, **server)


@either
def test_parallel_calls(spans, visible):
    run = parallel_calls(spans, visible)
    assert carried(spans.rows()) == [run.carried[text] for text in (B, A, C)]


@either
def test_a_sub_agent_has_its_own_context_in_the_same_task(spans, visible):
    main, helper = sub_agent(spans, visible)
    found = spans.rows()
    assert totals(found) == [(main.input_tokens + helper.input_tokens, 5, 3)]
    assert carried(found) == [main.carried[A], main.carried[C], helper.carried[B]]


@either
def test_a_conversation_over_several_traces(spans, visible):
    run = conversation(spans, visible)
    found = spans.rows()
    assert [(task.task_id, task.input_tokens) for task in found.tasks] == [("ticket-7", run.input_tokens)]
    assert carried(found) == [run.carried[A], run.carried[B]]
    assert "database" not in {record.origin for record in spans.records()}


def test_conversations_in_one_trace_stay_apart(spans):
    with spans.span("nightly batch", scope="app"):
        for name in ("first", "second"):
            with spans.agent("desk"):
                spans.add("execute_tool", tool("prepare", result=A))
                spans.add("chat", chat(500, {"gen_ai.conversation.id": name}))
    assert [(task.task_id, task.tool_calls) for task in spans.rows().tasks] == [("first", 1), ("second", 1)]


def test_calls_in_traces_of_their_own_are_one_task(spans):
    run = a_trace_for_each_call(spans)
    assert totals(spans.rows()) == [(run.input_tokens, 4, 3)]
    assert carried(spans.rows()) == [run.carried[text] for text in (A, B, C)]


def test_previous_response_id_holds_what_that_response_held_even_after_a_retry(spans, measurer):
    def respond(number, tokens, answered=None, **more):
        parts = [{"type": "text", "content": "Hello"}]
        attributes = {"gen_ai.response.id": f"r{number}"}
        if answered:
            parts = [{"type": "tool_call_response", "id": f"k{number - 1}", "response": answered}]
            attributes["gen_ai.request.previous_response.id"] = f"r{number - 1}"
        asked = [{"type": "tool_call", "id": f"k{number}", "name": f"tool{number}"}]
        attributes["gen_ai.input.messages"] = json.dumps([{"role": "user", "parts": parts}])
        attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": asked}])
        spans.add("chat", chat(tokens, attributes | more))

    respond(1, 300)
    respond(2, 2000, A)
    respond(3, 0, B, **{"error.type": "429", "gen_ai.response.id": ""})
    respond(3, 4000, B)
    found = spans.rows()
    assert totals(found) == [(6300, 4, 2)]
    assert [call.tool for call in found.tool_calls] == ["tool1", "tool2"]
    assert carried(found) == [2 * measurer.count(A), measurer.count(B)]


@pytest.mark.parametrize("root", [True, False], ids=["other traces", "nested"])
def test_two_instrumentors(spans, root):
    run = two_instrumentors(spans, root)
    assert totals(spans.rows()) == [(run.input_tokens, 2, 1)]
    assert carried(spans.rows()) == [run.carried[A]]


def test_two_instrumentors_on_equal_requests_at_once(spans):
    with ExitStack() as running:
        for name in ("first", "second"):
            running.enter_context(spans.span("chat", chat(500, {"session.id": name}), root=True))
        for _ in range(2):
            spans.add("chat", chat(500), scope="client", root=True)
    assert totals(spans.rows()) == [(500, 1, 0), (500, 1, 0)]


@pytest.mark.parametrize("inner", [[100], [56, 44]])
def test_a_model_span_around_model_spans_adds_nothing(spans, inner):
    with spans.span("chat", chat(100)), spans.span("chat", chat(100)):
        for tokens in inner:
            spans.add("chat", chat(tokens))
    assert totals(spans.rows()) == [(100, len(inner), 0)]


@pytest.mark.parametrize("skew", [0, 10**9], ids=["one clock", "server's clock behind"])
def test_four_spans_for_one_mcp_call(spans, skew):
    with spans.agent("desk"):
        for call_id in ("m1", "m2"):
            with (
                spans.span("execute_tool", tool("shop_find", call_id, A)),
                spans.span("tools/call find", tool("find"), scope="fastmcp"),
            ):
                mcp_call(spans, "find", at=spans.tick() - skew)
    calls = spans.rows().tool_calls
    assert [(call.tool, call.call_id, call.chars) for call in calls] == [
        ("shop_find", call_id, len(A)) for call_id in ("m1", "m2")
    ]


def test_bare_mcp_calls_are_one_task_until_the_connection_idles(spans):
    mcp_call(spans, "find")
    mcp_call(spans, "read")
    spans.clock += 600 * 10**9
    mcp_call(spans, "find")
    assert [task.tool_calls for task in spans.rows().tasks] == [2, 1]


def test_hundreds_of_parallel_calls_each_reported_twice(spans):
    with spans.agent("desk"):
        start = spans.tick()
        for number in range(200):
            with spans.span("execute_tool", tool("find", f"n{number}"), at=start):
                spans.add("execute_tool", tool("find", result=f"found {number}"), scope="wrapper")
    calls = spans.rows().tool_calls
    assert {call.call_id: call.chars for call in calls} == {f"n{n}": len(f"found {n}") for n in range(200)}
    assert len(calls) == 200


def test_a_call_id_used_again_is_another_call(spans):
    run = Transcript(spans)
    with spans.agent("desk"):
        for text in (A, B, C):
            run.ask(("call_0", "find"))
            run.held.append(("call_0", "find", text))
        run.ask()
    assert carried(spans.rows()) == [run.carried[text] for text in (A, B, C)]


def test_a_handoff_carries_results_to_the_next_agent(spans):
    run = Transcript(spans)
    with spans.span("workflow", {"gen_ai.operation.name": "invoke_workflow"}):
        with spans.agent("triage"):
            run.ask(("h1", "find"))
            spans.add("execute_tool", tool("find", result=A))
            run.held.append(("h1", "find", A))
        with spans.agent("refunds"):
            run.step("h2", "read", B)
            run.ask()
    assert carried(spans.rows()) == [run.carried[A], run.carried[B]]


@either
def test_compaction_ends_the_rent(spans, visible):
    run = Transcript(spans, visible=visible)
    with spans.agent("desk"):
        run.step("a", "find", A)
        run.step("b", "find", B)
        run.ask(("c", "find"))
        run.held.clear()
        run.answer("c", "find", C)
        run.ask()
    assert carried(spans.rows()) == [run.carried[text] for text in (A, B, C)]


@either
def test_a_cut_made_by_an_attribute_limit_is_not_the_tools(measurer, visible):
    spans = Spans(measurer, max_attribute_length=1000)
    run, text = Transcript(spans, visible=visible), rows(160)
    with spans.agent("desk"):
        run.step("a", "find", text)
        run.ask()
    (call,) = spans.rows().tool_calls
    assert (call.truncation, call.chars, call.tokens_basis) == ("none", None, "usage")
    assert call.carried_tokens == run.carried[text]


def test_a_span_that_is_its_own_parent_is_counted(spans, measurer):
    spans.add("chat", chat(100))
    (record,) = spans.records()
    (members,) = assign_tasks([replace(record, parent_id=record.id)]).values()
    assert [len(context.model_calls) for context in analyse(members, measurer.settings).contexts] == [1]


def stored_rows(batches):
    with tempfile.TemporaryDirectory() as folder:
        store = open_store(Settings(store=folder, download=False))
        for batch in batches:
            store.append(batch)
            store.fold()
        with store.reading() as reader:
            tables = ("tasks", "model_calls", "tool_calls")
            return [
                sorted(map(repr, reader.query(f"SELECT * EXCLUDE (fold) FROM {table}"))) for table in tables
            ]


@pytest.fixture(scope="module")
def mixed(measurer):
    spans = Spans(measurer)
    for shape in (parallel_calls, sub_agent, conversation, a_trace_for_each_call, two_instrumentors):
        shape(spans)
    mcp_call(spans, "ping")
    mcp_call(spans, "pong")
    records = spans.records()
    expected = stored_rows([records])
    assert len(expected[0]) == 6
    return records, expected


@settings(max_examples=8)
@given(pick=st.randoms(use_true_random=True), folds=st.integers(2, 6))
def test_any_order_duplication_and_batching_gives_the_same_rows(mixed, pick, folds):
    records, expected = mixed
    sent = records + pick.sample(records, len(records) // 3)
    pick.shuffle(sent)
    assert stored_rows(sent[at::folds] for at in range(folds)) == expected


def test_a_call_with_an_empty_id_is_nobodys_twin():
    def inside(started_at):
        return {"task_id": "t", "parent_id": "root", "started_at": started_at, "ended_at": started_at + 1}

    merged = merge_duplicates(
        [
            ModelCall(id="root", task_id="t", started_at=1, ended_at=30),
            ModelCall(id="", input_tokens=70, **inside(2)),
            ToolCall(id="a", tool="find", **inside(10)),
            ModelCall(id="b", task_id="t", started_at=40, input_tokens=90),
        ]
    )
    assert [call.tool for call in merged if isinstance(call, ToolCall)] == ["find"]
    assert [call.input_tokens for call in merged if isinstance(call, ModelCall)] == [70, 90]
