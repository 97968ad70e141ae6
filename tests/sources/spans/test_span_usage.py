"""What spans say of the bill, and of labels."""

import json

import pytest
from made_spans import Spans, chat
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import toolscope
from toolscope.records import BilledPass, ModelCall

CACHED = {"gen_ai.usage.cache_read.input_tokens": 400, "gen_ai.usage.cache_creation.input_tokens": 100}
OPENINFERENCE = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 1000}
OPENINFERENCE_CACHED = OPENINFERENCE | {"llm.token_count.prompt_details.cache_read": 500}


def read(measurer, attributes, name="chat", **options):
    spans = Spans(measurer)
    spans.add(name, attributes, **options)
    (record,) = spans.records()
    return record


@pytest.mark.parametrize(
    ("scope", "name", "attributes", "expected"),
    [
        ("opentelemetry.instrumentation.bedrock", "chat", chat(1000, CACHED), 1500),
        ("opentelemetry.instrumentation.botocore.bedrock-runtime", "chat", chat(1000, CACHED), 1500),
        ("opentelemetry.instrumentation.anthropic", "chat", chat(1000, CACHED), 1000),
        ("openinference.instrumentation.bedrock", "bedrock.converse", OPENINFERENCE_CACHED, 1000),
        ("openinference.instrumentation.bedrock", "bedrock.invoke_model", OPENINFERENCE_CACHED, 1500),
    ],
)
def test_the_source_decides_whether_the_input_lacks_the_cache(measurer, scope, name, attributes, expected):
    attributes = attributes | {"llm.model_name": "amazon.nova-pro-v1:0"}
    assert read(measurer, attributes, name, scope=scope).input_tokens == expected


@pytest.mark.parametrize(
    ("more", "field", "expected"),
    [
        ({"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 80}, "cache_write_1h_tokens", 80),
        ({"openai.request.service_tier": "flex"}, "service_tier", "flex"),
        (
            {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"},
            "service_tier",
            "",
        ),
        ({"anthropic.usage.compaction.input_tokens": 9000}, "passes", (BilledPass("compaction", "", 9000),)),
        ({"gen_ai.usage.new_kind_tokens": 5}, "unread_usage", ("gen_ai.usage.new_kind_tokens",)),
        ({"gen_ai.usage.reasoning.output_tokens": 5, "gen_ai.usage.new_kind_tokens": 0}, "unread_usage", ()),
    ],
)
def test_what_else_changes_the_bill(measurer, more, field, expected):
    assert getattr(read(measurer, chat(1000, more)), field) == expected


def test_the_reply_in_a_span_says_what_its_attributes_do_not(measurer):
    own = {"input_tokens": 200, "cache_creation_input_tokens": 800}
    own["cache_creation"] = {"ephemeral_1h_input_tokens": 800}
    passes = [{"type": "compaction", "input_tokens": 9000}, {"type": "message", **own}]
    usage = {**own, "speed": "fast", "iterations": passes}
    call = read(measurer, OPENINFERENCE | {"output.value": json.dumps({"usage": usage})})
    assert (call.input_tokens, call.cache_write_1h_tokens, call.speed) == (1000, 800, "fast")
    assert [billed.input_tokens for billed in call.passes] == [9000]


@pytest.mark.parametrize(
    ("scope", "name", "attributes"),
    [
        ("any", "count_tokens", {"gen_ai.request.model": "gemini"}),
        ("com.anthropic.sdk.python", "anthropic.models.retrieve", {"gen_ai.request.model": "claude"}),
        (
            "openinference.instrumentation.llama_index",
            "OpenAI._prepare_chat_with_tools",
            {"openinference.span.kind": "LLM"},
        ),
        ("litellm", "litellm_request", chat(9) | {"litellm.call_id": "1", "llm.request.type": "aembedding"}),
    ],
)
def test_a_span_that_runs_no_chat_model_is_no_model_call(measurer, scope, name, attributes):
    assert not isinstance(read(measurer, attributes, name, scope=scope), ModelCall)


def test_listed_attributes_of_spans_and_resources_become_labels(sql, tmp_path):
    (tmp_path / "toolscope.toml").write_text('labels = ["region", "tenant", "tier", "tags"]')
    resource = Resource({"region": "eu", "tenant": "nobody", "host.name": "private"})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    toolscope.init(tracer_provider=provider)
    attributes = chat(100, {"tenant": "acme", "tier": 2, "tags": ["a"], "user.id": "private"})
    provider.get_tracer("agent").start_span("chat", attributes=attributes).end()
    labels = {row["key"]: row["value"] for row in sql("SELECT key, value FROM labels")}
    assert labels == {"region": "eu", "tenant": "acme", "tier": "2"}
