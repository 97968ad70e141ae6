"""Cost at the rates really paid, from `genai-prices`' bundled data. Nothing here uses the network."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from toolscope.settings import Price

_KINDS = ("fresh_input", "cache_read", "cache_write", "output")
_NOON_OF_DAY_0 = datetime(1970, 1, 1, 12, tzinfo=timezone.utc)


@dataclass
class Bill:
    """Dollars and tokens of each kind, by model."""

    dollars: dict[str, dict[str, float]] = field(
        default_factory=lambda: defaultdict(lambda: dict.fromkeys(_KINDS, 0.0))
    )
    tokens: dict[str, dict[str, int]] = field(
        default_factory=lambda: defaultdict(lambda: dict.fromkeys(_KINDS, 0))
    )
    unpriced: set[str] = field(default_factory=set)

    def summary(self) -> dict[str, Any]:
        """Unknown, not zero, when no model has a price."""
        parts = {kind: sum(model[kind] for model in self.dollars.values()) for kind in _KINDS}
        known = bool(self.dollars)
        return {
            "usd": round(sum(parts.values()), 6) if known else None,
            **{f"{kind}_usd": round(dollars, 6) if known else None for kind, dollars in parts.items()},
            "unpriced_models": sorted(self.unpriced),
        }

    def rent(self, model: str, billed: int, cache_read: int, cache_write: int) -> float | None:
        """The cost of some of a model's input, at the average rates paid for each kind."""
        if model not in self.dollars:
            return None
        dollars, tokens = self.dollars[model], self.tokens[model]
        used = {
            "fresh_input": max(0, billed - cache_read - cache_write),
            "cache_read": cache_read,
            "cache_write": cache_write,
        }
        return sum(count * dollars[kind] / tokens[kind] for kind, count in used.items() if tokens[kind])


def bill_for(usage: Iterable[Mapping[str, Any]], overrides: Mapping[str, Price]) -> Bill:
    """`usage` is what `queries.tasks.usage` gives."""
    bill = Bill()
    for group in usage:
        if group["usage_gap"]:
            continue
        model = group["model"]
        rates = _overridden(overrides[model]) if model in overrides else _listed(group)
        if rates is None:
            bill.unpriced.add(model)
            continue
        read, written, for_an_hour = (group[f"cache_{kind}_tokens"] for kind in ("read", "write", "write_1h"))
        counts = (group["input_tokens"] - read - written, read, written, group["output_tokens"])
        for kind, count in zip(_KINDS, counts, strict=True):
            bill.tokens[model][kind] += count
            bill.dollars[model][kind] += count * rates[kind] / 1e6
        bill.dollars[model]["cache_write"] += (
            for_an_hour * (rates["cache_write_1h"] - rates["cache_write"]) / 1e6
        )
    return bill


def _rates(
    fresh: float, output: float, read: float | None, write: float | None, hour: float | None = None
) -> dict[str, float]:
    write = fresh if write is None else write
    return {
        "fresh_input": fresh,
        "output": output,
        "cache_read": fresh if read is None else read,
        "cache_write": write,
        "cache_write_1h": write if hour is None else hour,
    }


def _overridden(price: Price) -> dict[str, float]:
    return _rates(price.input, price.output, price.cache_read, price.cache_write)


def _listed(group: Mapping[str, Any]) -> dict[str, float] | None:
    model = _find(group["model"], group["provider"])
    if model is None:
        return None
    prices = model.get_prices(_NOON_OF_DAY_0 + timedelta(days=group["day"]))
    size = group["input_tokens"] / group["calls"]

    def rate(name: str) -> float | None:
        price: Any = vars(prices).get(f"{name}_mtok")
        if hasattr(price, "tiers"):
            price = next((tier.price for tier in reversed(price.tiers) if size > tier.start), price.base)
        return None if price is None else float(price)

    if (fresh := rate("input")) is None:
        return None
    return _rates(fresh, rate("output") or 0, rate("cache_read"), rate("cache_write"), rate("cache_write_1h"))


@functools.lru_cache(maxsize=1024)
def _find(model: str, provider: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    # Gateways write `provider/model`, and Bedrock's ids name no provider that the data knows them by.
    prefix, _, bare = model.lower().rpartition("/")
    guesses = ((model.lower(), provider), (bare, prefix), (bare, ""), (bare, "aws" if "." in bare else ""))
    for name, provider_id in guesses if model else ():
        try:
            return get_snapshot().find_provider_model(name, None, provider_id or None, None)[1]
        except LookupError:
            continue
    return None
