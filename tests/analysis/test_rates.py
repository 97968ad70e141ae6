"""Rates agree with what genai-prices itself charges for the same call."""

from datetime import datetime, timezone

import pytest
from genai_prices import Usage, calc_price

from toolscope.analysis.cost.rates import Tokens, listed_rates
from toolscope.analysis.cost.terms import HOUR_NS, MINUTE_NS, cache_terms
from toolscope.records import ModelCall

NOON = datetime(2025, 11, 3, 12, tzinfo=timezone.utc)
LATER = datetime(2026, 11, 3, tzinfo=timezone.utc)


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
    at = LATER.replace(hour=hour, minute=20) if tier else NOON.replace(hour=hour, minute=20)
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
    assert found.cost(Tokens(size - 14_000, 9000, 5000, 2000, 700)) == pytest.approx(
        float(listed.total_price)
    )


def test_a_local_model_is_free_and_one_that_only_looks_local_has_no_price():
    assert set(rates("deepseek-r1:8b", "ollama")) == set(rates("ollama_chat/qwen3")) == {0}
    assert rates("deepseek-r1:8b", "openai") is rates("gpt-oss:120b-cloud", "ollama") is rates("mine") is None


def test_a_router_s_names_have_its_prices():
    routed = rates("qwen/qwen3-coder", "openrouter")
    assert routed.fresh > 0
    assert rates("qwen/qwen3-coder", "openai") == rates("openrouter/qwen/qwen3-coder", "litellm") == routed
    assert rates("anthropic/claude-sonnet-4-5") == rates("claude-sonnet-4-5", "anthropic")


@pytest.mark.parametrize("at", [NOON, LATER])
def test_a_tier_has_its_rates_before_the_day_on_which_the_data_checked_them(at):
    assert rates("claude-sonnet-4-5", "anthropic", at, service_tier="batch").fresh == 1.5
    assert rates("gpt-5.4", "openai", at, service_tier="priority") == (5, 0.5, 5, 5, 30)


def test_inference_in_the_us_costs_a_tenth_more():
    assert rates("claude-opus-4-6", inference_geo="us") == pytest.approx((5.5, 0.55, 6.875, 11, 27.5))


@pytest.mark.parametrize(
    ("model", "least", "lifetime", "longer"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 4096, 5, HOUR_NS),
        ("anthropic/claude-sonnet-4.6", 2048, 5, HOUR_NS),
        ("claude-opus-4-20250514", 1024, 5, HOUR_NS),
        ("claude-opus-5-5", 512, 5, HOUR_NS),
        ("gpt-5-2025-08-07", 1024, 5, None),
        ("gpt-5.6-sol", 1024, 30, 12 * HOUR_NS),
        ("gpt-6.3-astra", 1024, 30, 12 * HOUR_NS),
    ],
)
def test_how_a_model_caches(model, least, lifetime, longer):
    assert cache_terms(model)[:3] == (least, lifetime * MINUTE_NS, longer)
