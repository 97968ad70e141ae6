"""Contexts whose source states that nothing was read from a cache or written to one."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.analysis.cost.cache import NOT_CACHING
from toolscope.findings.cache_miss import is_costly
from toolscope.findings.evidence import Evidence
from toolscope.findings.finding import (
    Finding,
    Saving,
)
from toolscope.plural import count
from toolscope.replay.harnesses import HARNESSES

_SWITCHES = {
    "langchain": "For Claude, add `AnthropicPromptCachingMiddleware()` to the agent.",
    "pydantic-ai": "For Claude, set `anthropic_cache=True` in the model's settings.",
    "strands": 'On Bedrock, give the model `cache_config=CacheConfig(strategy="auto")`.',
    "google-adk": "Give the app a `ContextCacheConfig`.",
}
_ON_REQUEST = 'For Claude, send `cache_control={"type": "ephemeral"}` with each request.'
_AUTOMATIC = "Most other providers cache by themselves, as long as the start of the request never changes."


def find(evidence: Evidence) -> Iterator[Finding]:
    for loss in evidence.cache:
        if loss["cause"] == NOT_CACHING and is_costly(loss, evidence):
            stack = loss["stack"]
            switch = (
                HARNESSES[stack].start_caching if stack in HARNESSES else _SWITCHES.get(stack, _ON_REQUEST)
            )
            yield Finding(
                kind=NOT_CACHING,
                tool="",
                title="Nothing is cached",
                evidence=f"{count(loss['calls'], 'model call')} paid in full for {loss['tokens']:,} tokens that "
                "the call before had just sent. The saving allows for the cost of cache writes.",
                advice=f"{switch} {_AUTOMATIC}",
                saving=Saving(usd=loss["cost_usd"]),
                lossless=True,
                scope="caching",
                example=loss["example"],
            )
