"""What a model call's tokens cost, from the data bundled with `genai-prices`. Nothing here uses the network."""

from __future__ import annotations

import functools
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, NamedTuple

from cachetools import LRUCache, cached
from msgspec import Struct

from toolscope.analysis.cost.terms import REGION_FACTORS
from toolscope.records import ModelCall
from toolscope.settings import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# Rates that go by the time of day change on the hour or the half hour, so calls share a look-up this long.
_SLOT_SECONDS = 900
_OLLAMA = ("ollama", "ollama_chat")
# Ollama's way to name a model's size. Its maker's own service would charge for a model of that name.
_OLLAMA_TAG = re.compile(r":(?:latest|\d+(?:\.\d+)?b)\b")
# Later than any change of price that the data has.
_LATEST = datetime(2100, 1, 1, tzinfo=timezone.utc)
# What may stand around a model's name: a gateway or region, then a snapshot, a version and a window's size.
_BEFORE_NAME = r"(?:.*/)?(?:[a-z-]+\.)*"
_AFTER_NAME = r"(?:-\d{4}-\d\d-\d\d|[-@]\d{8}|-\d{4}|[-@]00\d|[-@]latest)?(?:-v\d+:\d+|-v1)?(?:\[\w+\])?"
_VERSION_MARK = re.compile(r"(?<=\d)\\[-.](?=\d)")  # in an escaped name: `4-5` and `4.5` are one version


class Tokens(Struct, frozen=True, gc=False):
    """Tokens by the rate that they are billed at."""

    fresh: float = 0
    cache_read: float = 0
    cache_write: float = 0
    cache_write_1h: float = 0  # a part of `cache_write`
    output: float = 0

    @classmethod
    def of(cls, call: ModelCall) -> Tokens:
        """The input is held within its total, whatever the source says."""
        total = call.input_tokens or 0
        read = min(total, call.cache_read_tokens or 0)
        written = min(total - read, call.cache_write_tokens or 0)
        for_an_hour = min(written, call.cache_write_1h_tokens or 0)
        return cls(total - read - written, read, written, for_an_hour, call.output_tokens or 0)


class Rates(NamedTuple):
    """US dollars per million tokens."""

    fresh: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float

    def cost(self, tokens: Tokens) -> float:
        """In dollars. `store/queries/costs.py` has the same sum in SQL."""
        return (
            tokens.fresh * self.fresh
            + tokens.cache_read * self.cache_read
            + (tokens.cache_write - tokens.cache_write_1h) * self.cache_write
            + tokens.cache_write_1h * self.cache_write_1h
            + tokens.output * self.output
        ) / 1e6


_FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0)


def rates_for(call: ModelCall, prices: Mapping[str, Price], input_tokens: int | None = None) -> Rates | None:
    """The user's own rates for the call's model, or else the listed ones."""
    price = own_price(call.model, prices)
    return own_rates(price) if price else listed_rates(call, input_tokens)


def own_price(model: str, prices: Mapping[str, Price]) -> Price | None:
    """A price holds for its model under any gateway's prefix, and for that model's dated snapshots."""
    name = _priced_as(model, tuple(prices)) if prices else None
    return None if name is None else prices[name]


def name_patterns(names: Iterable[str]) -> dict[str, str]:
    """For each name, a pattern of the models that it stands for, which both engines can run too.

    The longest name comes first, since it is the most exact.
    """
    return {
        name: f"(?i)^{_BEFORE_NAME}{_VERSION_MARK.sub('[-.]', re.escape(name))}{_AFTER_NAME}$"
        for name in sorted(names, key=len, reverse=True)
    }


@functools.lru_cache(maxsize=1024)
def _priced_as(model: str, names: tuple[str, ...]) -> str | None:
    return next((name for name, pattern in name_patterns(names).items() if re.match(pattern, model)), None)


def own_rates(price: Price) -> Rates:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    for_an_hour = price.cache_write_1h
    if for_an_hour is None:
        # Only Anthropic bills writes for an hour, at twice the input rate.
        for_an_hour = price.input if price.cache_write is None else max(write, 2 * price.input)
    return Rates(price.input, read, write, for_an_hour, price.output)


def listed_rates(call: ModelCall, input_tokens: int | None = None) -> Rates | None:
    """The rates for this call's size, time, tier and region. `input_tokens` prices it at another size."""
    if (listed := _price_list_of(call)) is None:
        return None
    if input_tokens is None:
        # What a stated total has left over is the sum of many calls, not one long request.
        input_tokens = 0 if call.inferred and not call.writes_summary else call.input_tokens or 0
    rates = listed.rates_at(input_tokens)
    if factor := REGION_FACTORS.get(call.inference_geo):
        return Rates(*(rate * factor for rate in rates))
    return rates


def search_fees(call: ModelCall) -> float | None:
    """The dollars that the provider lists for the searches that it ran. None if it lists no fee."""
    if not call.web_searches:
        return 0.0
    listed = _price_list_of(call)
    return None if listed is None or listed.search_fee is None else call.web_searches * listed.search_fee


@functools.cache
def price_data_version() -> str:
    from importlib.metadata import version

    return version("genai-prices")


class _PriceList(NamedTuple):
    """Rates by size: a call whose input is over the nth threshold pays the rates after the nth."""

    thresholds: tuple[int, ...]
    rates: tuple[Rates, ...]
    search_fee: float | None = None  # dollars for one

    def rates_at(self, size: int) -> Rates:
        return self.rates[bisect_left(self.thresholds, size)]


def _price_list_of(call: ModelCall) -> _PriceList | None:
    slot = call.started_at // (_SLOT_SECONDS * 10**9)
    return _price_list(call.model, call.provider, call.service_tier, call.speed, slot)


@functools.lru_cache(maxsize=16_384)
def _price_list(model: str, provider: str, service_tier: str, speed: str, slot: int) -> _PriceList | None:
    model, provider = model.lower(), provider.lower()
    if provider in _OLLAMA or model.partition("/")[0] in _OLLAMA:
        return None if model.endswith("cloud") else _PriceList((), (_FREE,))
    if (name := _listed_name(model, provider)) is None:
        return None
    time = datetime.fromtimestamp(slot * _SLOT_SECONDS, timezone.utc)
    tiers = {key: value for key, value in (("service_tier", service_tier), ("speed", speed)) if value}
    if service_tier == "batch":
        tiers["processing"] = "batch"  # the price data's word for it

    def listed(when: datetime, context: dict[str, str]) -> _PriceList | None:
        return _by_size(_model_price(*name, genai_request_timestamp=when, price_context=context))

    found = listed(time, tiers)
    if found and tiers and found == listed(time, {}):
        # The data dates a tier's rates from the day on which they were checked, not from when they began.
        tier, standard = listed(_LATEST, tiers), listed(_LATEST, {})
        if tier and standard and tier != standard:
            return _in_proportion(found, tier, standard)
    return found


def _in_proportion(base: _PriceList, tier: _PriceList, standard: _PriceList) -> _PriceList:
    """`base`, changed as `tier` differs from `standard`."""

    def rates_at(size: int) -> Rates:
        kinds = zip(base.rates_at(size), tier.rates_at(size), standard.rates_at(size), strict=True)
        return Rates(*(round(rate * above / below, 9) if below else rate for rate, above, below in kinds))

    return base._replace(rates=tuple(rates_at(size + 1) for size in (0, *base.thresholds)))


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
    per_thousand = getattr(price, "web_searches_kcount", None)
    return _PriceList(
        tuple(starts),
        tuple(_rates_at(price, size + 1) for size in (0, *starts)),
        None if per_thousand is None else float(per_thousand) / 1000,
    )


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
