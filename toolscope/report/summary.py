"""The part of a report that needs no findings, which a comparison of variants uses too."""

from __future__ import annotations

from dataclasses import dataclass

from toolscope.findings.evidence import ToolEvidence, ToolFigures
from toolscope.report.data import Cache, Headline, InputPart
from toolscope.report.headline import headline
from toolscope.report.prices import cache_figures, total_usd
from toolscope.report.tools import rank_tools
from toolscope.settings import Settings
from toolscope.store.queries import Selection, breakdown, costs, tasks
from toolscope.store.queries.sums import CacheLoss


@dataclass(frozen=True, slots=True)
class Summary:
    headline: Headline
    variants: list[tasks.VariantSums]
    usage: list[costs.UsageSums]
    cache_losses: list[CacheLoss]
    ranked: list[ToolEvidence]

    @property
    def tools(self) -> list[ToolFigures]:
        return [evidence.tool for evidence in self.ranked]

    @property
    def cache(self) -> Cache:
        return cache_figures(self.usage, self.cache_losses)

    @property
    def input_parts(self) -> dict[str, int] | None:
        """These sum to the input tokens, and `results` is the sum of the tools' `billed_tokens`."""
        if (input_tokens := self.headline["input_tokens"]) is None:
            return None
        parts = {
            "opening": sum(row["opening_tokens"] for row in self.variants),
            "definitions": sum(row["definition_tokens"] for row in self.variants),
            "turns": sum(row["turn_tokens"] for row in self.variants),
            "results": sum(tool["billed_tokens"] for tool in self.tools),
        }
        if passes := sum(row["pass_tokens"] for row in self.variants):
            parts["passes"] = passes
        return {**parts, "unexplained": input_tokens - sum(parts.values())}


# A part is observed when no more than this share of it was estimated.
_NEARLY_NONE = 0.01


def input_breakdown(selection: Selection, settings: Settings) -> list[InputPart]:
    """The dearest first. `Summary.input_parts` are sums of these."""
    parts: list[InputPart] = [
        {
            "part": row["part"],
            "name": row["name"],
            "tokens": row["billed_tokens"],
            "opening_tokens": row["opening_tokens"],
            "cost_usd": total_usd([row["cost_usd"]]),
            "basis": "estimated"
            if row["estimated_tokens"] > _NEARLY_NONE * row["billed_tokens"]
            else "observed",
        }
        for row in breakdown.parts(selection, costs.Costs(settings.prices))
    ]
    return sorted(parts, key=lambda part: -(part["cost_usd"] or 0))


def summarise(selection: Selection, settings: Settings) -> Summary:
    priced = costs.Costs(settings.prices)
    variants, usage = tasks.by_variant(selection), costs.usage(selection, priced)
    whole = headline(variants, usage)
    ranked = rank_tools(selection, variants, whole, settings)
    return Summary(whole, variants, usage, costs.cache_losses(selection, priced), ranked)
