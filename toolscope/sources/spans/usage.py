"""A model call's usage, from the attributes of its span."""

from __future__ import annotations

import re
from typing import Any

from toolscope.measure.contradictions import mended
from toolscope.measure.usage import Usage, as_count, read_usage
from toolscope.records import MAX_COUNT, BilledPass
from toolscope.sources.spans.span import Span

# The names in the GenAI conventions, OpenInference and the Vercel AI SDK, old ones included.
_INPUT = (
    *("llm.token_count.prompt", "ai.usage.inputTokens", "ai.usage.promptTokens"),
    *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
)
_OUTPUT = (
    *("llm.token_count.completion", "ai.usage.outputTokens", "ai.usage.completionTokens"),
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
)
_TOTAL = ("llm.token_count.total", "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
_READ = (
    *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    *("gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.input_tokens.cached"),
    *("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
    "llm.token_count.prompt_details.cache_read",
)
_WRITE = (
    *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
    *("gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens"),
    *("gen_ai.usage.details.cache_write_tokens", "gen_ai.usage.input_tokens.cache_write"),
    *("ai.usage.inputTokenDetails.cacheWriteTokens", "llm.token_count.prompt_details.cache_write"),
)
_WRITE_1H = (
    *("anthropic.usage.cache_creation.ephemeral_1h_input_tokens", "gen_ai.usage.cache_write_1h_tokens"),
    *("gen_ai.usage.details.cache_write_1h_tokens", "gen_ai.usage.details.ephemeral_1h_input_tokens"),
)
_THINKING = (
    *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
    *("gen_ai.usage.details.reasoning_tokens", "llm.token_count.completion_details.reasoning"),
    *("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
)
# Where the Anthropic SDK and pydantic-ai put the input and output of a compaction.
_COMPACTIONS = ("anthropic.usage.compaction.", "gen_ai.usage.details.compaction_")
# What was asked for counts only when the reply does not say what was given.
_TIER = (
    *(
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "anthropic.response.service_tier",
    ),
    *("gen_ai.response.service_tier", "openai.request.service_tier", "gen_ai.openai.request.service_tier"),
)
_COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "ai.usage.", "anthropic.usage.")
_KNOWN = frozenset({*_INPUT, *_OUTPUT, *_TOTAL, *_READ, *_WRITE, *_WRITE_1H})
# Totals, prices, and shares of a count that is read.
_ADDS_NOTHING = re.compile(
    r"total|cost|reasoning|thought|text|image|video|noCache|ephemeral_5m|compaction|prediction|iterations"
    r"|(completion_|output_?token_?)details\.|details\.((in|out)put_tokens|cache|tool_use_prompt)",
    re.IGNORECASE,
)
_NAME = re.compile(r"[\w.]{1,80}", re.ASCII)
_MAX_UNREAD = 8
# These copy Bedrock's `inputTokens`, which leaves out what was read from the cache and written to it.
_CACHE_OUTSIDE = ("opentelemetry.instrumentation.bedrock", "opentelemetry.instrumentation.botocore")


def span_usage(
    span: Span, model: str, response_id: str = "", *, response: Any = None, cache_outside: bool = False
) -> Usage:
    """`response` is the provider's own reply, where the span keeps it: it says more than the attributes do."""
    prompt, output = span.count(*_INPUT), span.count(*_OUTPUT)
    read, write = span.count(*_READ), span.count(*_WRITE)
    # An input of 0 beside cached tokens cannot include them.
    if prompt is not None and (not prompt or cache_outside or span.scope.startswith(_CACHE_OUTSIDE)):
        prompt = min(MAX_COUNT, prompt + (read or 0) + (write or 0))
    usage = Usage(
        model=model,
        response_id=response_id,
        input_tokens=prompt or None,  # no request is empty: 0 stands for a provider that said nothing
        output_tokens=output if prompt else output or None,
        cache_read_tokens=read if prompt else None,
        cache_write_tokens=write if prompt else None,
        cache_write_1h_tokens=span.count(*_WRITE_1H) or None,
    )
    if (tier := span.text(*_TIER)) and (tier := read_usage({"service_tier": tier}).get("service_tier", "")):
        usage["service_tier"] = tier
    if others := [key for key in span.attributes if key.startswith(_PREFIXES) and key not in _KNOWN]:
        usage.update(_other_fields(span, others))
        if thinking := span.count(*_THINKING):
            usage["thinking_tokens"] = thinking
    total = span.count(*_TOTAL)
    return mended(usage if response is None else _with_response(usage, read_usage(response)), total)


def _other_fields(span: Span, keys: list[str]) -> Usage:
    unread = (key for key in keys if as_count(span.attributes[key]) and not _ADDS_NOTHING.search(key))
    return Usage(
        passes=tuple(
            BilledPass("compaction", input_tokens=tokens, output_tokens=span.count(prefix + "output_tokens"))
            for prefix in _COMPACTIONS
            if (tokens := span.count(prefix + "input_tokens"))
        ),
        unread_usage=tuple(sorted(filter(_NAME.fullmatch, unread))[:_MAX_UNREAD]),
    )


def _with_response(usage: Usage, stated: Usage) -> Usage:
    # An instrumentor may leave a part of the input out, or sum several passes. A stream's copy may be partial.
    fuller = "passes" in stated or (stated["input_tokens"] or 0) > (usage["input_tokens"] or 0)
    merged: Any = dict(usage)
    for key, value in stated.items():
        if value is not None and ((fuller and key in _COUNTS) or (value and not merged.get(key))):
            merged[key] = value
    if stated["input_tokens"]:
        merged["unread_usage"] = stated.get("unread_usage", ())
    return Usage(**merged)  # type: ignore[typeddict-item]
