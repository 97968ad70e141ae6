"""What a model call's tokens cost, from the data bundled with `genai-prices`. Nothing here uses the network."""

from __future__ import annotations

import functools
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, NamedTuple

from cachetools import LRUCache, cached

from toolscope.records import ModelCall
from toolscope.settings import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# Rates that go by the time of day change on the hour or the half hour, so calls share a look-up this long.
_SLOT_SECONDS = 900
_OLLAMA = ("ollama", "ollama_chat")
# Ollama's way to name a model's size. Its maker's own service would charge for a model of that name.
_OLLAMA_TAG = re.compile(r":(?:latest|\d+(?:\.\d+)?b)\b")


class Rates(NamedTuple):
    """US dollars per million tokens."""

    fresh: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float


_FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0)


def rates_for(call: ModelCall, prices: Mapping[str, Price], input_tokens: int | None = None) -> Rates | None:
    """The user's own rates for the call's model, or else the listed ones."""
    return own_rates(prices[call.model]) if call.model in prices else listed_rates(call, input_tokens)


def own_rates(price: Price) -> Rates:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    return Rates(price.input, read, write, write, price.output)


def listed_rates(call: ModelCall, input_tokens: int | None = None) -> Rates | None:
    """The rates for this call's size, time and tier. `input_tokens` prices it at another size."""
    slot = call.started_at // (_SLOT_SECONDS * 10**9)
    listed = _price_list(call.model, call.provider, call.service_tier, call.speed, slot)
    if listed is None:
        return None
    size = call.input_tokens if input_tokens is None else input_tokens
    return listed.rates[bisect_left(listed.thresholds, size or 0)]


@functools.cache
def price_data_version() -> str:
    from importlib.metadata import version

    return version("genai-prices")


class _PriceList(NamedTuple):
    """Rates by size: a call whose input is over the nth threshold pays the rates after the nth."""

    thresholds: tuple[int, ...]
    rates: tuple[Rates, ...]


@functools.lru_cache(maxsize=16_384)
def _price_list(model: str, provider: str, service_tier: str, speed: str, slot: int) -> _PriceList | None:
    model, provider = model.lower(), provider.lower()
    if provider in _OLLAMA or model.partition("/")[0] in _OLLAMA:
        return None if model.endswith("cloud") else _PriceList((), (_FREE,))
    if (name := _listed_name(model, provider)) is None:
        return None
    at = datetime.fromtimestamp(slot * _SLOT_SECONDS, timezone.utc)
    tiers = {key: value for key, value in (("service_tier", service_tier), ("speed", speed)) if value}
    if service_tier == "batch":
        tiers["processing"] = "batch"  # the price data's word for it
    return _by_size(_model_price(*name, genai_request_timestamp=at, price_context=tiers))


def _model_price(model: str, provider: str, **options: Any) -> ModelPrice:
    from genai_prices import Usage, calc_price

    return calc_price(Usage(input_tokens=1), model, provider_id=provider or None, **options).model_price


@functools.lru_cache(maxsize=1024)
def _listed_name(model: str, provider: str) -> tuple[str, str] | None:
    for name in _spellings(model, provider) if model else ():
        try:
            _model_price(*name)
        except LookupError:
            continue
        return name
    return None


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str]]:
    """(model, provider) as the price data may know them, the likeliest first."""
    if _OLLAMA_TAG.search(model):
        return
    yield model, provider
    gateway, slash, rest = model.partition("/")
    if slash:
        # An OpenAI client that asks for `maker/model` talks to a router. LiteLLM writes `provider/model`.
        routed = [(model, "openrouter"), (rest, gateway)]
        yield from routed if provider == "openai" else reversed(routed)
    bare = model.rpartition("/")[2]
    yield bare, ""
    if "." in bare:  # Bedrock's ids, such as `amazon.nova-pro-v1:0`
        yield bare, "aws"


@cached(LRUCache(maxsize=1024), key=repr)
def _by_size(price: ModelPrice) -> _PriceList | None:
    if price.input_mtok is None:
        return None
    starts = sorted({tier.start for rate in vars(price).values() for tier in getattr(rate, "tiers", ())})
    return _PriceList(tuple(starts), tuple(_rates_at(price, size + 1) for size in (0, *starts)))


def _rates_at(price: ModelPrice, size: int) -> Rates:
    """Prices a call of this size as all of each kind in turn, so that the library's own rules decide."""
    from genai_prices import Usage

    def rate(side: str, *kinds: str) -> float:
        usage = Usage(**dict.fromkeys(("input_tokens", *kinds), size))
        costs: Mapping[str, Any] = price.calc_price(usage)
        return round(float(costs[side]) * 1e6 / size, 9)

    return Rates(
        rate("input_price"),
        rate("input_price", "cache_read_tokens"),
        rate("input_price", "cache_write_tokens"),
        rate("input_price", "cache_write_tokens", "cache_write_1h_tokens"),
        rate("output_price", "output_tokens"),
    )
