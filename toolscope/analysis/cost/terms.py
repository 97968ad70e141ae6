"""The providers' terms that the price data does not have: how each model caches, and what a region adds.

Sources:
- Anthropic's prompt-caching guide, as of July 2026, and of November 2026 for the models of the fifth generation.
  Where the two give different least lengths, the larger is used, so that no saving rests on the smaller.
- The `openai` package 3.77.0, `prompt_cache_options.ttl`. Its `prompt_cache_retention` is only an upper limit.
- Claude Code 2.1.358's own costs, for the price of inference that stays in the US.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

MINUTE_NS = 60 * 10**9
HOUR_NS = 60 * MINUTE_NS
# By a call's `inference_geo`: the factor on every rate for tokens.
REGION_FACTORS = {"us": 1.1}


class CacheTerms(NamedTuple):
    least_tokens: int = 1024  # a shorter prefix is not cached
    lifetime_ns: int = 5 * MINUTE_NS  # how long an unused prefix is sure to last
    longer_lifetime_ns: int | None = None  # what a request can ask for instead
    on_request: bool = False  # only what the request marks is cached


def _claude(least_tokens: int) -> CacheTerms:
    return CacheTerms(least_tokens, 5 * MINUTE_NS, HOUR_NS, on_request=True)


# The first pattern that is found in a model's name holds.
_CACHE_TERMS = {
    r"(opus|haiku)-4[-.][5-8](?!\d)|4[-.][5-8]-(opus|haiku)": _claude(4096),
    r"sonnet-4[-.]6(?!\d)|4[-.]6-sonnet|haiku-3|3([-.]5)?-haiku": _claude(2048),
    r"(opus|fable|mythos)-5(?!\d)|(sonnet|haiku)-5[-.][5-9](?!\d)": _claude(512),
    r"claude|sonnet|opus|haiku|anthropic": _claude(1024),
    r"nova": CacheTerms(on_request=True),
    r"gpt-(5[-.][6-9]|[6-9])(?!\d)": CacheTerms(1024, 30 * MINUTE_NS, 12 * HOUR_NS),
}


@functools.lru_cache(maxsize=1024)
def cache_terms(model: str) -> CacheTerms:
    found = (terms for pattern, terms in _CACHE_TERMS.items() if re.search(pattern, model, re.IGNORECASE))
    return next(found, CacheTerms())
