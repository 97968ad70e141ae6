"""Usage as each provider and framework states it."""

import pytest
from genai_prices.data_snapshot import get_snapshot
from pydantic_ai.usage import RequestUsage

from toolscope.measure.usage import read_usage
from toolscope.records import BilledPass

CHAT = {
    "prompt_tokens": 900,
    "completion_tokens": 50,
    "total_tokens": 950,
    "prompt_tokens_details": {"cached_tokens": 600},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
ANTHROPIC = {
    "input_tokens": 100,
    "output_tokens": 50,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 200,
    "cache_creation": {"ephemeral_5m_input_tokens": 80, "ephemeral_1h_input_tokens": 120},
}
BEDROCK = {
    "inputTokens": 100,
    "outputTokens": 50,
    "totalTokens": 950,
    "cacheReadInputTokens": 600,
    "cacheWriteInputTokens": 200,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 120}, {"ttl": "5m", "inputTokens": 80}],
}
GEMINI = {
    "promptTokenCount": 900,
    "cachedContentTokenCount": 600,
    "toolUsePromptTokenCount": 30,
    "candidatesTokenCount": 50,
    "thoughtsTokenCount": 20,
    "totalTokenCount": 1000,
}
RESPONSES = {
    "input_tokens": 900,
    "output_tokens": 50,
    "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200},
    "output_tokens_details": {"reasoning_tokens": 20},
}
COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "output_tokens")


def counts(response):
    return tuple(read_usage(response)[name] for name in COUNTS)


@pytest.mark.parametrize(
    ("provider", "flavor", "response"),
    [
        ("openai", "chat", {"usage": CHAT}),
        ("openai", "responses", {"usage": RESPONSES}),
        ("deepseek", "chat", {"usage": CHAT}),
        ("x-ai", "chat", {"usage": {**CHAT, "total_tokens": 970}}),
        ("anthropic", "default", {"usage": ANTHROPIC}),
        ("aws", "default", {"usage": BEDROCK}),
        ("google", "default", {"usageMetadata": GEMINI}),
    ],
)
def test_counts_agree_with_the_extractors_of_genai_prices(provider, flavor, response):
    listed = next(one for one in get_snapshot().providers if one.id == provider)
    _, theirs = listed.extract_usage({"model": "m", "modelVersion": "m", **response}, api_flavor=flavor)
    assert [count or 0 for count in counts(response)] == [getattr(theirs, name) or 0 for name in COUNTS]
    assert "unread_usage" not in read_usage(response)


@pytest.mark.parametrize(
    "usage",
    [
        RequestUsage(input_tokens=900, cache_write_tokens=800, cache_write_1h_tokens=700),
        {
            "prompt_tokens": 900,
            "cache_creation_input_tokens": 800,
            "prompt_tokens_details": {"cache_creation_token_details": {"ephemeral_1h_input_tokens": 700}},
        },
        {
            "input_tokens": 900,
            "input_token_details": {
                "cache_creation": 0,
                "ephemeral_5m_input_tokens": 100,
                "ephemeral_1h_input_tokens": 700,
            },
        },
    ],
    ids=["pydantic-ai", "litellm", "langchain"],
)
def test_one_hour_writes(usage):
    read = read_usage({"usage": usage})
    assert (read["input_tokens"], read["cache_write_tokens"], read["cache_write_1h_tokens"]) == (
        900,
        800,
        700,
    )
    assert "unread_usage" not in read


def test_codex_counts_its_cache_within_the_input():
    usage = {"input_tokens": 900, "cached_input_tokens": 600, "cache_write_input_tokens": 200}
    assert counts(usage) == (900, 600, 200, None, None)


def test_langchain_names_the_tier_in_its_cache_fields():
    details = {"priority_cache_read": 600, "priority_cache_creation": 200, "priority": 300}
    usage = read_usage({"usage_metadata": {"input_tokens": 900, "input_token_details": details}})
    assert (usage["cache_read_tokens"], usage["cache_write_tokens"]) == (600, 200)
    assert usage["service_tier"] == "priority" and "unread_usage" not in usage


@pytest.mark.parametrize(
    ("response", "tier", "speed"),
    [
        ({"service_tier": "flex", "usage": CHAT}, "flex", None),
        ({"service_tier": "default", "usage": CHAT}, None, None),
        ({"usage": {**ANTHROPIC, "service_tier": "standard", "speed": "fast"}}, None, "fast"),
        ({"serviceTier": {"type": "priority"}, "usage": BEDROCK}, "priority", None),
        ({"usageMetadata": {**GEMINI, "trafficType": "ON_DEMAND_FLEX"}}, "flex", None),
    ],
)
def test_tier_and_speed(response, tier, speed):
    usage = read_usage(response)
    assert (usage.get("service_tier"), usage.get("speed")) == (tier, speed)


def iteration(kind, tokens, **more):
    return {"type": kind, "input_tokens": tokens, "output_tokens": 10, **more}


def test_the_last_pass_is_the_call_and_the_others_are_billed_with_it():
    passes = [
        iteration("compaction", 180_000),
        iteration("message", 20_000),
        iteration("advisor_message", 21_000, model="claude-opus-5-5"),
        iteration("message", 2_000, cache_read_input_tokens=20_000),
    ]
    top = {"input_tokens": 22_000, "cache_read_input_tokens": 20_000, "output_tokens": 20}
    usage = read_usage({"usage": {**top, "iterations": passes}})
    assert (usage["input_tokens"], usage["output_tokens"]) == (22_000, 10)
    assert usage["passes"] == (
        BilledPass("compaction", "", 180_000, output_tokens=10),
        BilledPass("message", "", 20_000, output_tokens=10),
        BilledPass("advisor", "claude-opus-5-5", 21_000, output_tokens=10),
    )


def test_a_call_that_only_compacts_has_that_pass_as_its_usage():
    usage = read_usage({"usage": {"input_tokens": 0, "iterations": [iteration("compaction", 180_000)]}})
    assert usage["input_tokens"] == 180_000 and "passes" not in usage


def test_fields_that_are_not_understood_are_named():
    more = {"new_tokens": 5, "unused_tokens": 0, "server_tool_use": {"web_search_requests": 2}, "cost": 3.5}
    usage = read_usage({"usage": {**ANTHROPIC, **more}})
    assert usage["unread_usage"] == ("new_tokens",)


def test_pydantic_ais_totals_are_split_into_passes():
    details = {
        f"{kind}_{name}": count
        for kind, tokens in (("compaction", 180_000), ("advisor", 21_000))
        for name, count in (("iterations", 1), ("input_tokens", tokens), ("output_tokens", 10))
    }
    usage = read_usage(RequestUsage(input_tokens=203_000, output_tokens=30, details=details))
    assert (usage["input_tokens"], usage["output_tokens"]) == (23_000, 20)
    assert [(one.kind, one.input_tokens) for one in usage["passes"]] == [
        ("compaction", 180_000),
        ("advisor", 21_000),
    ]


def test_a_gateway_that_sums_every_pass_is_not_counted_twice():
    passes = [iteration("compaction", 180_000), iteration("message", 23_000)]
    usage = read_usage({"usage": {"prompt_tokens": 203_000, "iterations": passes}})
    assert (usage["input_tokens"], usage["passes"][0].input_tokens) == (23_000, 180_000)
