"""Rates agree with what genai-prices itself charges for the same call."""

from datetime import datetime, timezone

import pytest
from genai_prices import Usage, calc_price

from toolscope.analysis.cost.rates import listed_rates
from toolscope.records import ModelCall

NOON = datetime(2025, 11, 3, 12, tzinfo=timezone.utc)


def rates(model, provider="", at=NOON, **fields):
    started_at = int(at.timestamp()) * 10**9
    return listed_rates(
        ModelCall(id="", task_id="", model=model, provider=provider, started_at=started_at, **fields)
    )


@pytest.mark.parametrize(
    ("model", "provider", "size", "tier", "hour"),
    [
        *(("claude-sonnet-4-5", "anthropic", size, "", 12) for size in (200_000, 200_001)),
        *(("gpt-5", "openai", 50_000, tier, 12) for tier in ("", "flex", "priority")),
        *(("deepseek-chat", "deepseek", 50_000, "", hour) for hour in (0, 1, 16, 17)),
    ],
)
def test_rates_go_by_the_size_tier_and_time_of_the_call(model, provider, size, tier, hour):
    at = NOON.replace(hour=hour, minute=20)
    usage = Usage(
        input_tokens=size,
        cache_read_tokens=9000,
        cache_write_tokens=5000,
        cache_write_1h_tokens=2000,
        output_tokens=700,
    )
    listed = calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=at, price_context={"service_tier": tier}
    )
    found = rates(model, provider, at, input_tokens=size, service_tier=tier)
    ours = sum(n * rate for n, rate in zip((size - 14_000, 9000, 3000, 2000, 700), found, strict=True)) / 1e6
    assert ours == pytest.approx(float(listed.total_price))


def test_a_local_model_is_free_and_one_that_only_looks_local_has_no_price():
    assert set(rates("deepseek-r1:8b", "ollama")) == set(rates("ollama_chat/qwen3")) == {0}
    assert rates("deepseek-r1:8b", "openai") is rates("gpt-oss:120b-cloud", "ollama") is rates("mine") is None


def test_a_router_s_names_have_its_prices():
    routed = rates("qwen/qwen3-coder", "openrouter")
    assert routed.fresh > 0
    assert rates("qwen/qwen3-coder", "openai") == rates("openrouter/qwen/qwen3-coder", "litellm") == routed
    assert rates("anthropic/claude-sonnet-4-5") == rates("claude-sonnet-4-5", "anthropic")


def test_a_batch_costs_half():
    listed_since = datetime(2026, 11, 3, tzinfo=timezone.utc)  # the price data has no earlier batch rates
    assert rates("claude-sonnet-4-5", "anthropic", listed_since, service_tier="batch").fresh == 1.5
