"""One task's sums by tool, model, field and fix, so that reports need not read every call."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import Any, TypeVar

from toolscope.analysis import rows
from toolscope.analysis.carried import Rent, whole
from toolscope.records import Size

R = TypeVar("R", bound=rows.Row)

# Input sizes at which some provider changes its rates. Calls on either side are summed apart.
_PRICE_TIERS = (32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000)


class Totals:
    def __init__(self, key: dict[str, Any], into: rows.TaskRows) -> None:
        self._key, self._into = key, into
        self._rows: dict[tuple[object, ...], Any] = {}

    def add_model_call(self, call: rows.ModelCallRow) -> None:
        total = self._row(
            self._into.model_totals,
            rows.ModelTotalRow,
            model=call.model,
            provider=call.provider,
            usage_gap=call.usage_gap or "",
            tier=bisect_left(_PRICE_TIERS, call.input_tokens or 0),
            day=call.started_at // (86_400 * 10**6),
        )
        total.calls += 1
        if call.input_tokens is not None:
            read = min(call.input_tokens, call.cache_read_tokens or 0)
            written = min(call.input_tokens - read, call.cache_write_tokens or 0)
            total.input_tokens += call.input_tokens
            total.cache_read_tokens += read
            total.cache_write_tokens += written
            total.cache_write_1h_tokens += min(written, call.cache_write_1h_tokens or 0)
            total.output_tokens += call.output_tokens or 0

    def add_rent(self, tool: str, model: str, rent: Rent) -> None:
        total = self._row(self._into.tool_totals, rows.ToolTotalRow, tool=tool, model=model)
        total.billed_tokens += whole(rent.billed)
        total.cache_read_tokens += whole(rent.cache_read)
        total.cache_write_tokens += whole(rent.cache_write)

    def add_tool_call(self, call: rows.ToolCallRow, model: str) -> None:
        total = self._row(self._into.tool_totals, rows.ToolTotalRow, tool=call.tool, model=model)
        total.started_at = total.started_at or call.started_at
        total.calls += 1
        total.errors += call.error is not None
        total.truncated += call.truncation not in ("none", "paged")
        total.looping += call.in_loop
        total.unsized += call.tokens is None
        total.estimated += call.tokens_basis == "estimated"
        total.from_usage += call.tokens_basis == "usage"
        total.inferred += call.carried_basis == "inferred"
        total.media_count += call.media_count
        total.budget = call.budget or total.budget
        if call.chars is not None:
            total.max_chars = max(call.chars, total.max_chars or 0)
        if call.carried_tokens is not None:
            total.carried_tokens = (total.carried_tokens or 0) + call.carried_tokens
        if call.tokens is not None:
            total.tokens += call.tokens
            # In hundredths, so that sums are exact on every engine.
            log = round(100 * math.log1p(call.tokens))
            total.log_tokens += log
            total.log_tokens_squared += log * log

    def add_saving(self, call: rows.ToolCallRow, kind: str, share: float) -> None:
        total = self._row(self._into.savings, rows.SavingRow, tool=call.tool, kind=kind)
        total.calls += 1
        total.tokens += call.tokens or 0
        total.removed_tokens += whole((call.tokens or 0) * share)
        total.saving_tokens += whole(_at_least_one_send(call) * share)
        total.saving_in_loops += whole(call.carried_in_loops * share)

    def add_guard(self, call: rows.ToolCallRow) -> None:
        if call.guard and call.unguarded_tokens is not None and call.returned_tokens is not None:
            total = self._row(self._into.savings, rows.SavingRow, tool=call.tool, kind=f"guard:{call.guard}")
            removed = call.unguarded_tokens - call.returned_tokens
            total.calls += 1
            total.tokens += call.unguarded_tokens
            total.removed_tokens += removed
            total.saving_tokens += removed * (1 if call.sends is None else call.sends)

    def add_fields(self, call: rows.ToolCallRow, size: Size) -> None:
        if size.shape is None or not size.tokens:
            return
        for field in size.shape.fields:
            total = self._row(self._into.fields, rows.FieldRow, tool=call.tool, field=field.name)
            total.constant = field.constant if not total.calls or total.constant == field.constant else 0
            total.empty = total.empty and field.empty
            total.calls += 1
            total.rows += size.shape.rows
            total.tokens += field.tokens
            total.carried_tokens += _at_least_one_send(call) * field.tokens // size.tokens
            total.carried_in_loops += call.carried_in_loops * field.tokens // size.tokens

    def _row(self, table: list[R], kind: type[R], /, **group: Any) -> R:
        key = (kind, *group.values())
        row: R | None = self._rows.get(key)
        if row is None:
            row = self._rows[key] = kind(**self._key, **group)
            table.append(row)
        return row


def _at_least_one_send(call: rows.ToolCallRow) -> int:
    """Where model calls are not seen, a saving counts the result once."""
    return (call.tokens or 0) if call.carried_tokens is None else call.carried_tokens
