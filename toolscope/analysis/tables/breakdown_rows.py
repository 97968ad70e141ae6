"""The rows that say what a task's input was made of, and what its harness listed and had set."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from toolscope.analysis.cost.charges import Charge, Charges, billed_passes, whole_input
from toolscope.analysis.tables import rows
from toolscope.analysis.tables.totals import Totals, add_charge
from toolscope.analysis.tokens.results import Context
from toolscope.analysis.tokens.split import Split

_AMOUNTS = ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "listed_cost")


class _RowKey(Struct, frozen=True, gc=False):
    model: str
    part: str
    name: str = ""
    operation: str = ""
    opening: bool = False
    estimated: bool = False


def add_breakdown(context: Context, split: Split, charges: Charges, totals: Totals) -> None:
    """All of a context's input but its results, which come with their tool calls."""
    sums: dict[_RowKey, Charge] = {}
    for stretch in split.stretches:
        operation = (stretch.call and totals.operation(stretch.call)) or ""
        for charge in charges.of_stretch(stretch):
            group = _RowKey(
                charge.model, stretch.part, stretch.name, operation, stretch.opening, stretch.estimated
            )
            sums[group] = sums[group] + charge if group in sums else charge
    due: dict[tuple[str, str], int] = defaultdict(int)
    for turn, (call, parts) in enumerate(zip(context.model_calls, split.parts, strict=True)):
        if parts is not None:
            due[call.model, "opening"] += parts.opening
            due[call.model, "definitions"] += parts.definitions
            due[call.model, "turns"] += parts.turns
            if parts.unexplained:
                group, charge = (
                    _RowKey(call.model, "unexplained", estimated=True),
                    charges.of_unexplained(turn),
                )
                sums[group] = sums[group] + charge if group in sums else charge
        for billed, extra in zip(call.passes, billed_passes(call), strict=True) if call.passes else ():
            part = "summaries" if billed.kind == "compaction" else "unlogged"
            row = totals.part(extra.model, part, f"{billed.kind} pass")
            add_charge(row, whole_input(extra, charges.pricing(extra)))

    # Each row is rounded down. The largest of a sum takes up the rest, so that rows and model calls agree.
    largest: dict[tuple[str, str], rows.PartRow] = {}
    for group, charge in sorted(sums.items(), key=lambda entry: entry[1].billed):
        row = totals.part(*astuple(group))
        before = row.billed_tokens
        add_charge(row, charge)
        if (size := split.largest.get((group.part, group.name))) is not None:
            row.tokens = max(row.tokens or 0, round(size))
        if group.part != "unexplained":
            key = group.model, _sum_of(group)
            due[key] -= row.billed_tokens - before
            largest[key] = row
    for key, row in largest.items():
        row.billed_tokens += due[key]


def settle_breakdown(found: rows.TaskRows, totals: Totals) -> None:
    """Make each model's rows sum to its input exactly, in tokens of each kind and in money."""
    left: dict[str, Counter[str]] = defaultdict(Counter)
    for usage in found.model_totals:
        left[usage.model].update(
            billed_tokens=usage.input_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_1h_tokens,
            listed_cost=usage.fresh_cost + usage.cache_read_cost + usage.cache_write_cost,
        )
    largest: dict[str, rows.PartRow] = {}
    for row in sorted(found.breakdown, key=lambda row: row.billed_tokens):
        left[row.model].subtract({name: getattr(row, name) or 0 for name in ("billed_tokens", *_AMOUNTS)})
        if row.part != "results":  # those must agree with the tools' totals
            largest[row.model] = row
    for model, rest in left.items():
        if rest["billed_tokens"]:
            unexplained = totals.part(model, "unexplained", estimated=True)
            unexplained.billed_tokens += rest["billed_tokens"]
            largest.setdefault(model, unexplained)
        for name in _AMOUNTS:
            if rest[name] and model in largest:
                setattr(largest[model], name, (getattr(largest[model], name) or 0) + rest[name])


def listed_rows(
    key: dict[str, Any], contexts: Sequence[Context], tool_calls: Counter[str]
) -> Iterator[rows.ListedRow]:
    calls = [call for context in contexts for call in context.model_calls]
    uses = Counter(used for call in calls for used in call.used)
    sizes = {(listing, entry): tokens for call in calls for listing, entry, tokens in call.listed}
    for (listing, entry), tokens in sizes.items():
        used = uses[listing, entry] if listing in ("skills", "agents") else tool_calls[entry]
        yield rows.ListedRow(**key, listing=listing, entry=entry, tokens=tokens, uses=used)


def setting_rows(key: dict[str, Any], contexts: Sequence[Context]) -> Iterator[rows.HarnessSettingRow]:
    showing = [call for context in contexts for call in context.model_calls if call.harness_settings]
    showing.sort(key=lambda call: call.started_at)
    latest = {name: value for call in showing for name, value in call.harness_settings}
    return (rows.HarnessSettingRow(**key, key=name, value=value) for name, value in latest.items())


def _sum_of(group: _RowKey) -> str:
    """The field of `Parts` that a row counts in."""
    if group.part == "definitions":
        return "definitions"
    return "opening" if group.opening else "turns"
