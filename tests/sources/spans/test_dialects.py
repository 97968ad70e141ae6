"""Each dialect's way of writing one call, and OTLP's ways of writing a span."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_spans import Spans, Transcript, chat, rows, tool

from toolscope.records import ToolCall
from toolscope.sources.spans import MalformedSpans, Span, SpanReader, spans_from_json, spans_from_protobuf
from toolscope.sources.spans.dialects import DIALECTS
from toolscope.store.codec import from_lines, to_lines

TEXT = rows(200)
ARGUMENTS = {"status": "paid"}
J = json.dumps
LANGCHAIN = "openinference.instrumentation.langchain"
MESSAGE = {"content": TEXT, "tool_call_id": "c1", "id": "fresh-each-time"}
OI_TOOL = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": J(ARGUMENTS)}
TRACELOOP_TOOL = {"traceloop.span.kind": "tool", "traceloop.entity.name": "find"}
STRANDS = {"gen_ai.event.start_time": "now"}


def read(measurer, attributes, name="span", **options):
    spans = Spans(measurer)
    spans.add(name, attributes, **options)
    (record,) = spans.records()
    return record


TOOL_SPANS = {
    "openinference": (LANGCHAIN, OI_TOOL | {"output.value": J({"type": "tool", "data": MESSAGE})}),
    "openllmetry langchain": (
        "opentelemetry.instrumentation.langchain",
        TRACELOOP_TOOL
        | {"traceloop.entity.input": J({"input_str": "", "metadata": {"step": 3}, "inputs": ARGUMENTS})}
        | {"traceloop.entity.output": J({"output": {"lc": 1, "kwargs": MESSAGE}, "kwargs": {}})},
    ),
    "openllmetry decorator": (
        "traceloop.tracer",
        TRACELOOP_TOOL
        | {
            "traceloop.entity.input": J({"args": [], "kwargs": ARGUMENTS}),
            "traceloop.entity.output": J(TEXT),
        },
    ),
    "smolagents": (
        "openinference.instrumentation.smolagents",
        OI_TOOL | {"input.value": J({"args": [], "kwargs": ARGUMENTS}), "output.value": TEXT},
    ),
    "google adk legacy": (
        "gcp.vertex.agent",
        tool("find")
        | {"gcp.vertex.agent.tool_call_args": J(ARGUMENTS), "gcp.vertex.agent.tool_response": TEXT},
    ),
    "strands": (
        "strands",
        STRANDS | tool("find", "c1", J([{"text": TEXT}])) | {"gen_ai.tool.call.arguments": J(ARGUMENTS)},
    ),
}


@pytest.mark.parametrize("dialect", TOOL_SPANS)
def test_envelopes_come_off_before_measuring(measurer, dialect):
    scope, attributes = TOOL_SPANS[dialect]
    call = read(measurer, attributes, scope=scope)
    assert (call.tool, call.arguments, call.result) == (
        "find",
        measurer.arguments(ARGUMENTS),
        measurer.text(TEXT),
    )


PROMPTISE_PREVIEW = f"{TEXT[:2000]}... [truncated, {len(TEXT)} total chars]"
AUGMENTS_PREVIEW = f"{TEXT[:2048]}... [truncated; {len(TEXT)} chars total]"


@pytest.mark.parametrize(
    "attributes",
    [
        tool("find") | {"promptise.result_preview": PROMPTISE_PREVIEW},
        {"augments.tool.name": "find", "augments.tool.output": AUGMENTS_PREVIEW},
        OI_TOOL | {"output.value": AUGMENTS_PREVIEW},
        tool("find", result=TEXT[:2000]) | {"gen_ai.tool.call.result.size": len(TEXT)},
    ],
    ids=["promptise", "augments", "augments openinference", "sentry"],
)
def test_a_preview_gives_the_true_size_and_flags_nothing(measurer, attributes):
    size = read(measurer, attributes, scope="augments-adk" if "tool.name" in attributes else "other").result
    assert (size.chars, size.truncation, size.basis) == (len(TEXT), "none", "estimated")
    assert size.tokens == pytest.approx(measurer.count(TEXT), rel=0.05)


def test_redacted_is_unknown(measurer):
    call = read(measurer, OI_TOOL | {"input.value": "__REDACTED__", "output.value": "__REDACTED__"})
    assert (call.arguments, call.result) == (None, None)


def flat(prefix, *messages):
    return {f"{prefix}.{at}.{key}": value for at, each in enumerate(messages) for key, value in each.items()}


GEMINI_PARTS = [
    {"function_call": {"id": "c1", "name": "find", "args": ARGUMENTS}},
    {"function_response": {"id": "c1", "name": "find", "response": json.loads(TEXT)}},
]
BEDROCK_USE = {"toolUse": {"toolUseId": "c1", "name": "find", "input": ARGUMENTS}}
BEDROCK_RESULT = {"toolResult": {"toolUseId": "c1", "content": [{"json": json.loads(TEXT)}]}}
RESPONSES_INPUT = [
    {"type": "function_call", "call_id": "c1", "name": "find", "arguments": J(ARGUMENTS)},
    {"type": "function_call_output", "call_id": "c1", "output": TEXT},
]
OI_MODEL = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 9000}
MODEL_SPANS = {
    "openllmetry legacy": {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 9000}
    | flat(
        "gen_ai.prompt",
        {"role": "assistant"} | flat("tool_calls", {"id": "c1", "name": "find", "arguments": J(ARGUMENTS)}),
        {"role": "tool", "tool_call_id": "c1", "content": TEXT},
    ),
    "google adk legacy": {"gen_ai.request.model": "gemini", "gen_ai.usage.input_tokens": 9000}
    | {"gcp.vertex.agent.llm_request": J({"contents": [{"role": "user", "parts": GEMINI_PARTS}]})},
    "openinference input.value": OI_MODEL | {"input.value": J(RESPONSES_INPUT)},
    "strands": STRANDS | chat(9000),
}


@pytest.mark.parametrize("dialect", MODEL_SPANS)
def test_requests_show_what_they_held(measurer, dialect):
    events = [
        ("gen_ai.assistant.message", {"content": J([BEDROCK_USE])}),
        ("gen_ai.tool.message", {"content": J([BEDROCK_RESULT])}),
    ]
    call = read(measurer, MODEL_SPANS[dialect], events=events if dialect == "strands" else ())
    (held,) = call.held
    assert (call.input_tokens, held.call_id, held.tool) == (9000, "c1", "find")
    assert (held.size, held.arguments) == (measurer.text(TEXT), measurer.arguments(ARGUMENTS))


def test_google_adk_legacy_has_the_request_on_a_span_that_repeats_usage(measurer):
    spans = Spans(measurer)
    with spans.span("call_llm", MODEL_SPANS["google adk legacy"]):
        spans.add("generate_content", chat(9000))
    found = spans.rows()
    assert [call.input_tokens for call in found.model_calls] == [9000]
    assert [(call.chars, call.carried_basis) for call in found.tool_calls] == [(len(TEXT), "observed")]


def test_a_history_of_new_messages_only_is_not_visible(measurer):
    messages = [{"role": "user", "parts": [{"type": "tool_call_response", "id": "c9", "result": TEXT}]}]
    assert read(measurer, chat(9000, {"gen_ai.input.messages": J(messages)})).held is None


def test_claude_code(measurer):
    spans = Spans(measurer)
    session = {"session.id": "s1", "span.type": "any"}

    def request(cached, source="repl_main_thread"):
        usage = {"input_tokens": "5000", "cache_read_tokens": cached, "output_tokens": 10}
        spans.add("claude_code.llm_request", session | usage | {"query_source": source})

    with spans.span("claude_code.interaction", session):
        request(100)
        with spans.span("claude_code.tool", session | {"tool_name": "Read", "result_tokens": 900}):
            spans.add("claude_code.tool.execution", session)
        request(0, "session_title")
        request(1117)
        request(1127)
    found = spans.rows()
    assert [(task.task_id, task.input_tokens) for task in found.tasks] == [("s1", 22_344)]
    assert [(call.tool, call.carried_tokens) for call in found.tool_calls] == [("Read", 2000)]


@pytest.mark.parametrize(
    ("stated", "read_tokens", "write", "total", "expected"),
    [
        (130_213, 128_955, 1253, 0, 130_213),
        (25, 75, 0, 0, 100),
        (500, 75, 0, 585, 575),
        (500, 75, 0, 510, 500),
    ],
)
def test_input_includes_the_cache_once(measurer, stated, read_tokens, write, total, expected):
    usage = {"cache_read.input_tokens": read_tokens, "cache_write.input_tokens": write, "total_tokens": total}
    attributes = chat(stated, {f"gen_ai.usage.{key}": value for key, value in usage.items()})
    assert read(measurer, attributes).input_tokens == expected


@pytest.mark.parametrize(
    ("more", "gap"), [({"gen_ai.request.stream": True}, "streaming"), ({"error.type": "429"}, "error")]
)
def test_missing_usage_says_why(measurer, more, gap):
    call = read(measurer, chat(0, more))
    assert (call.input_tokens, call.usage_gap) == (None, gap)


def test_a_partly_dropped_history_is_not_taken_for_the_whole(measurer):
    spans = Spans(measurer, max_attributes=128)
    history = flat("llm.input_messages", *[{"message.role": "tool", "message.content": "ok"}] * 70)
    spans.add("llm", history | OI_MODEL)
    (call,) = spans.records()
    assert (call.held, call.input_tokens, call.usage_gap) == (None, None, "dropped_attributes")


KEYS = {key for _, span in TOOL_SPANS.values() for key in span} | {k for s in MODEL_SPANS.values() for k in s}
KEYS |= {mark for dialect in DIALECTS for mark in dialect.MARKS} | {"toolscope.record", "metadata"}
KEYS |= {"ai.prompt.messages", "ai.toolCall.result", "gen_ai.tool.call.result", "output.value"}
KEYS |= {"llm.openai.messages", "llm.openai.choices", "llm.openai.usage", "anthropic.tool_result.content"}
KEYS |= {"gen_ai.input.messages", "gen_ai.tool.definitions", "llm.invocation_parameters", "ai.prompt.tools"}
WORDS = [
    "type",
    "role",
    "parts",
    "content",
    "id",
    "name",
    "tool",
    "tool_call",
    "tool_call_response",
    "messages",
]
WORDS += [
    "kwargs",
    "response",
    "output",
    "contents",
    "function_response",
    "tool-result",
    "tool_calls",
    "text",
]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*WORDS, "", "{", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=400)
@given(
    start=st.sampled_from([*TOOL_SPANS.values(), *(("toolscope", span) for span in MODEL_SPANS.values())]),
    other=st.sampled_from(["", "", "com.anthropic.sdk", "google_genai", "llama_index"]),
    name=st.sampled_from(["", "", "raw_gen_ai_request", "claude_code.llm_request", "ai.doGenerate"]),
    damage=st.dictionaries(st.sampled_from(sorted(KEYS)), values | values.map(J), max_size=8),
)
def test_any_attribute_values_give_records_that_the_store_takes(measurer, start, damage, other, name):
    scope, attributes = start
    span = Span(trace_id="a", id="b", name=name, scope=other or scope, attributes=attributes | damage)
    records = SpanReader(measurer).read(span)
    stored, damaged = from_lines(to_lines(records))
    assert (len(stored), damaged) == (len(records), [])


def document(*spans):
    return {"resource_spans": [{"scope_spans": [{"scope": {"name": "agent"}, "spans": list(spans)}]}]}


def test_otlp_json_as_different_writers_spell_it(measurer):
    nested = {
        "kvlistValue": {"values": [{"key": "ids", "value": {"arrayValue": {"values": [{"intValue": "7"}]}}}]}
    }
    attributes = [
        {"key": "gen_ai.tool.name", "value": {"string_value": "find"}},
        {"key": "gen_ai.tool.call.arguments", "value": nested},
    ]
    fields = {"trace_id": "AB" * 16, "spanId": "CD" * 8, "parentSpanId": "0" * 16, "attributes": attributes}
    fields |= {"startTimeUnixNano": 5, "end_time_unix_nano": "9", "status": {"code": "STATUS_CODE_ERROR"}}
    rejected = []
    (span,) = spans_from_json(document({"traceId": "not hex", "spanId": "01"}, fields, 7), rejected)
    (call,) = SpanReader(measurer, "v2").read(span)
    assert call == ToolCall(
        id="cd" * 8,
        trace_id="ab" * 16,
        task_id="ab" * 16,
        named_by="trace",
        variant="v2",
        origin="agent",
        started_at=5,
        ended_at=9,
        tool="find",
        error="tool_error",
        arguments=measurer.arguments({"ids": [7]}),
    )
    assert len(rejected) == 2 and "hex digits" in rejected[0]
    with pytest.raises(MalformedSpans):
        spans_from_json({"resourceSpans": [3]})


def test_json_and_protobuf_agree_and_a_second_import_adds_nothing(measurer, tmp_path, cli, sql):
    spans = Spans(measurer)
    run = Transcript(spans)
    with spans.agent("desk", "ticket-1"):
        run.step("c1", "find", TEXT)
        run.ask()
    path = spans.write(tmp_path / "spans.jsonl")
    assert spans_from_json(json.loads(path.read_text())) == spans_from_protobuf(spans.request)
    cli("import", path, "--variant", "v2")
    assert "New: nothing" in cli("import", path, "--variant", "v2")
    assert sql("SELECT task_id, variant, input_tokens, carried_tokens FROM tasks") == [
        {
            "task_id": "ticket-1",
            "variant": "v2",
            "input_tokens": run.input_tokens,
            "carried_tokens": run.carried[TEXT],
        }
    ]
