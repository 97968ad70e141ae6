"""Dollars in SQL. Listed costs are stored; the user's own `[prices]` replace them when a query runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypedDict, cast

from toolscope.analysis.cost.rates import Rates, name_patterns, own_rates
from toolscope.settings import Price
from toolscope.store.queries.selection import Grouping, Selection, worst_task
from toolscope.store.queries.sums import CacheLoss

_NANO_PER_DOLLAR = "1e9"
_INPUT_KINDS = ("fresh", "cache_read", "cache_write")


class Costs:
    """SQL for what rows cost, in dollars, or NULL where no price is known. Pass `parameters` to the query."""

    def __init__(self, prices: Mapping[str, Price]) -> None:
        self.parameters: dict[str, str] = {}
        self._rates: dict[str, Rates] = {}  # by the condition on a row's model
        for number, (name, pattern) in enumerate(name_patterns(prices).items()):
            self.parameters[f"priced_{number}_name"] = pattern
            self._rates[f"regexp_matches(model, $priced_{number}_name)"] = own_rates(prices[name])

    def of_charges(self) -> str:
        """The sum over rows of a table that has `billed_tokens` and `listed_cost`, such as `tool_totals`."""
        return self._sum(_own_charge, "listed_cost")

    def of_one_charge(self) -> str:
        """The same for a single row."""
        return f"({self._nano_cost(_own_charge, 'listed_cost')}) / {_NANO_PER_DOLLAR}"

    def charge_sums(self) -> str:
        """The columns of a `Priced`."""
        return (
            "sum(billed_tokens) AS billed_tokens, sum(missed_tokens) AS missed_tokens, "
            f"{self.of_charges()} AS cost_usd"
        )

    def of_usage(self, *kinds: str) -> str:
        """The sum over rows of `model_totals`: of these kinds of token, or else of the whole bill."""
        chosen = kinds or (*_INPUT_KINDS, "output")
        tokens = self._sum(
            lambda rates: f"CASE WHEN usage_gap = '' THEN {_own_cost(rates, 'input_tokens', chosen)} END",
            f"CASE WHEN listed THEN {' + '.join(f'{kind}_cost' for kind in chosen)} END",
        )
        return tokens if kinds else f"({tokens} + sum(search_cost) / {_NANO_PER_DOLLAR})"

    def is_priced(self) -> str:
        """Of a row of `model_totals`."""
        return " OR ".join(["listed", *self._rates])

    def _sum(self, own: Callable[[Rates], str], listed: str) -> str:
        # Each term is a whole number, so the sum does not depend on the order in which an engine adds.
        return f"sum({self._nano_cost(own, listed)}) / {_NANO_PER_DOLLAR}"

    def _nano_cost(self, own: Callable[[Rates], str], listed: str) -> str:
        cases = (f"WHEN {is_model} THEN floor({own(rates)} + 0.5)" for is_model, rates in self._rates.items())
        return f"CASE {' '.join(cases)} ELSE ({listed}) * 1e0 END" if self._rates else listed


def _own_charge(rates: Rates) -> str:
    return _own_cost(rates, "billed_tokens", _INPUT_KINDS)


def _own_cost(rates: Rates, total: str, kinds: tuple[str, ...]) -> str:
    """`Rates.cost` in SQL and in billionths, for some kinds of token. `total` is the column with all the input."""
    terms = {
        "fresh": f"({total} - cache_read_tokens - cache_write_tokens) * {_nano(rates.fresh)}",
        "cache_read": f"cache_read_tokens * {_nano(rates.cache_read)}",
        "cache_write": f"(cache_write_tokens - cache_write_1h_tokens) * {_nano(rates.cache_write)}"
        f" + cache_write_1h_tokens * {_nano(rates.cache_write_1h)}",
        "output": f"output_tokens * {_nano(rates.output)}",
    }
    return " + ".join(terms[kind] for kind in kinds)


def _nano(dollars_per_million: float) -> str:
    return f"{dollars_per_million * 1000:.12e}"


class UsageSums(TypedDict):
    value: str | None  # of the group, with a grouping
    variant: str
    model: str
    usage_gap: str  # empty for the calls whose usage is known
    listed: bool
    decided: bool  # the tasks have an outcome
    calls: int
    input_tokens: int
    cache_read_tokens: int
    cache_stated_tokens: int
    fresh_input_usd: float | None
    cache_read_usd: float | None
    cache_write_usd: float | None
    output_usd: float | None
    search_usd: float
    stated_usd: float  # what logs say that their calls cost
    listed_where_stated_usd: float  # the same calls at listed rates


def usage(selection: Selection, costs: Costs, grouping: Grouping | None = None) -> list[UsageSums]:
    value, source = "''", "model_totals WHERE {selected}"
    if grouping:
        value = "value"
        source = f"model_totals JOIN ({grouping.members}) AS members USING (task_key) WHERE {grouping.usage}"
    rows = selection.rows(
        f"""SELECT {value} AS value, variant, model, usage_gap, listed, has_outcome AS decided,
            sum(calls) AS calls, sum(input_tokens) AS input_tokens, sum(cache_read_tokens) AS cache_read_tokens,
            sum(cache_stated_tokens) AS cache_stated_tokens,
            {costs.of_usage("fresh")} AS fresh_input_usd, {costs.of_usage("cache_read")} AS cache_read_usd,
            {costs.of_usage("cache_write")} AS cache_write_usd, {costs.of_usage("output")} AS output_usd,
            sum(search_cost) / {_NANO_PER_DOLLAR} AS search_usd,
            sum(stated_cost) / {_NANO_PER_DOLLAR} AS stated_usd,
            sum(listed_cost_where_stated) / {_NANO_PER_DOLLAR} AS listed_where_stated_usd
        FROM {source} GROUP BY value, variant, model, usage_gap, listed, decided
        ORDER BY variant, model, usage_gap, listed, decided""",
        **costs.parameters,
        **(grouping.parameters if grouping else {}),
    )
    return cast("list[UsageSums]", rows)


def cache_losses(selection: Selection, costs: Costs) -> list[CacheLoss]:
    """What misses cost, by cause, and what not caching at all did."""
    rows = selection.rows(
        f"""SELECT cause, stack, sum(calls) AS calls, sum(tokens) AS tokens, {costs.charge_sums()},
            {worst_task("tokens")} AS example
        FROM cache_totals WHERE {{selected}} GROUP BY cause, stack ORDER BY sum(tokens) DESC, cause, stack""",
        **costs.parameters,
    )
    return cast("list[CacheLoss]", rows)
