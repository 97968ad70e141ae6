"""The ways in which particular libraries' spans differ, cut down from real ones."""

import json

import pytest
from made_spans import Spans, Transcript, chat, rows, tool
from opentelemetry.trace import SpanKind

from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.tables.tabulate import tabulate
from toolscope.analysis.task import analyse
from toolscope.sources.claude_code_events import LogEvent, read_event

J = json.dumps
TEXT = rows(40)
LLM = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 9000}


def gemini_history(rounds):
    call = {"role": "model", "parts": [{"function_call": {"name": "find", "args": {"q": 1}}}]}
    result = {
        "role": "user",
        "parts": [{"function_response": {"name": "find", "response": {"result": TEXT}}}],
    }
    return [{"role": "user", "parts": [{"text": "Go."}]}, *[call, result] * rounds]


def test_gemini_results_without_ids_count_once(measurer):
    spans = Spans(measurer)
    for rounds in range(4):
        request = {"input.value": J({"contents": gemini_history(rounds)})}
        spans.add(
            "GenerateContent", LLM | request, scope="openinference.instrumentation.google_genai", root=True
        )
    found = spans.rows()
    assert [(call.tool, call.chars, call.sends) for call in found.tool_calls] == [
        ("find", len(TEXT), sends) for sends in (3, 2, 1)
    ]
    assert (len(found.tasks), len(found.loops)) == (1, 1)


@pytest.mark.parametrize("tool_spans", [False, True])
def test_automatic_function_calling_counts_the_requests_that_it_hides(measurer, tool_spans):
    spans = Spans(measurer)
    content = {"input.value": J({"contents": gemini_history(0)})}
    content["output.value"] = J({"automatic_function_calling_history": gemini_history(3)})
    with spans.span("GenerateContent", LLM | content, scope="openinference.instrumentation.google_genai"):
        for _ in range(3 * tool_spans):
            spans.add("execute_tool", tool("find", result=TEXT))
    assert spans.records()[-1].unbilled_requests == 3
    assert [(call.tool, call.sends) for call in spans.rows().tool_calls] == [("find", 1)] * 3


def test_a_result_flattened_without_its_id_gets_it_from_the_request(measurer):
    spans = Spans(measurer)
    call = {
        "role": "assistant",
        "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": "{}"}}],
    }
    request = J({"messages": [call, {"role": "tool", "tool_call_id": "c1", "content": TEXT}]})
    flat = {"llm.input_messages.1.message.role": "tool", "llm.input_messages.1.message.content": TEXT}
    spans.add("completion", LLM | flat | {"input.value": request})
    assert [(call.call_id, call.tool) for call in spans.rows().tool_calls] == [("c1", "find")]


def test_llama_index_envelopes_come_off(measurer):
    spans = Spans(measurer)
    output = {"blocks": [{"text": TEXT}], "tool_name": "find", "raw_input": {}, "raw_output": TEXT}
    attributes = {
        "openinference.span.kind": "TOOL",
        "tool.name": "find",
        "input.value": J({"kwargs": {"q": 1}}),
    }
    attributes["output.value"] = J(output | {"is_error": True})
    spans.add("FunctionTool.acall", attributes, scope="openinference.instrumentation.llama_index")
    (call,) = spans.records()
    assert (call.result.chars, call.arguments, call.error) == (
        len(TEXT),
        measurer.arguments({"q": 1}),
        "tool_error",
    )


def test_an_image_in_an_mcp_result_is_no_text(measurer):
    spans = Spans(measurer)
    image = {"type": "image", "data": "QUJD" * 5000, "mimeType": "image/png"}
    spans.add("execute_tool", tool("shot", "c1", J({"content": [image], "isError": False})), scope="gen_ai")
    (call,) = spans.records()
    assert (call.result.tokens, call.result.media_count) == (0, 1)


@pytest.mark.parametrize(("truncated", "chars"), [(False, len(TEXT)), (True, None)])
def test_the_anthropic_sdk_may_keep_only_some_blocks(measurer, truncated, chars):
    spans = Spans(measurer)
    content = {"anthropic.tool_result.content": J([{"type": "text", "text": TEXT}])}
    content["anthropic.content.truncated"] = truncated
    spans.add("execute_tool", tool("find", "c1") | content, scope="com.anthropic.sdk.python")
    assert [call.chars for call in spans.rows().tool_calls] == [chars]


def mcp_call(spans, session):
    attributes = tool("find", result=TEXT) | {
        "gen_ai.tool.call.arguments": "{}",
        "mcp.method.name": "tools/call",
    }
    spans.add("tools/call find", attributes | {"mcp.session.id": session}, kind=SpanKind.SERVER)


def test_an_mcp_session_is_a_task_though_each_request_has_a_trace_of_its_own(measurer):
    spans = Spans(measurer)
    for session in "ababa":
        with spans.span("POST /mcp", root=True):
            mcp_call(spans, session)
    assert sorted((task.tool_calls, task.loops) for task in spans.rows().tasks) == [(2, 0), (3, 1)]


def test_runs_that_share_an_mcp_session_stay_apart(measurer):
    spans = Spans(measurer)
    for _ in range(2):
        with spans.agent("support", root=True):
            Transcript(spans).ask()
            mcp_call(spans, "a")
    assert [task.tool_calls for task in spans.rows().tasks] == [1, 1]


# What Claude Code 2.1 reports of an MCP call and of a sub-agent: the event, and how its span differs.
def request(tokens, **more):
    usage = {"model": "claude-opus-4-6", "input_tokens": tokens, "output_tokens": 10, "request_id": "relayed"}
    source = "agent:builtin:general-purpose" if more else "sdk"
    span = usage | more | {"query_source_safe": source.replace(":", ".")}
    return "api_request", usage | more | {"query_source": source}, "llm_request", span


def result(call_id, name, **more):
    event = {"tool_name": "mcp_tool" if "__" in name else name, "tool_result_size_bytes": 3000}
    known = {"tool_use_id": call_id, **more}
    return "tool_result", event | known, "tool", known | {"tool_name": name}


CLAUDE_CODE = [
    *(request(5000), result("t1", "mcp__shop__orders"), request(6017)),
    *(request(900, agent_id="a1"), result("t3", "Read", agent_id="a1"), request(1817, agent_id="a1")),
    request(6027),
]


@pytest.mark.parametrize("signals", ["spans", "events", "spans and events"])
def test_claude_code(measurer, signals):
    spans, events = Spans(measurer), []
    for event_name, event, span_name, span in CLAUDE_CODE:
        ids = {"session.id": "s1", "gen_ai.conversation.id": span.get("agent_id", "s1")}
        spans.add(f"claude_code.{span_name}", span | ids | {"span.type": span_name})
        attributes = event | {"session.id": "s1", "duration_ms": 1}
        events.append(
            read_event(LogEvent(f"claude_code.{event_name}", spans.clock, attributes, {}), measurer)
        )
    records = (spans.records() if "spans" in signals else []) + (events if "events" in signals else [])
    ((key, task),) = assign_tasks(records).items()
    found = tabulate(key, analyse(task, measurer.settings))
    assert (key[1], found.tasks[0].input_tokens) == ("s1", 19_761)
    assert [(call.context, call.tool, call.carried_tokens) for call in found.tool_calls] == [
        ("main", "mcp_tool" if signals == "events" else "mcp__shop__orders", 2000),
        ("agent-a1", "Read", 900),
    ]


def test_a_message_in_one_of_anthropics_threads_is_not_the_whole_request(measurer):
    spans = Spans(measurer)
    messages = J([{"role": "user", "parts": [{"type": "text", "content": "Go on."}]}])
    thread = {"anthropic.beta": ["message-threads-2026-08-12"], "gen_ai.input.messages": messages}
    task = {"toolscope.task.id": "t"}
    spans.add("execute_tool", tool("find", "c1", TEXT) | task, scope="com.anthropic.sdk.python")
    spans.add("anthropic.messages.create", chat(9000, thread | task), scope="com.anthropic.sdk.python")
    assert [call.sends for call in spans.rows().tool_calls] == [1]
