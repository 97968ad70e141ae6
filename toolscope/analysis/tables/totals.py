"""One task's sums by tool, operation, file, model, field and fix, so that reports need not read every call."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from toolscope.analysis.cost.cache import states_cache
from toolscope.analysis.cost.charges import NANO, Charge
from toolscope.analysis.cost.rates import Rates, Tokens, search_fees
from toolscope.analysis.tables import rows
from toolscope.analysis.tables.stacks import is_over_mcp
from toolscope.analysis.tokens.carried import whole
from toolscope.measure.operations import OTHER
from toolscope.records import Arguments, ModelCall, Size, ToolCall

R = TypeVar("R", bound=rows.Row)
C = TypeVar("C", bound=rows.ChargedRow)

# For each tool, in one task and in a report. Further operations count as `OTHER`.
MAX_OPERATIONS = 50
_DAY_NS = 86_400 * 10**9


def add_charge(row: rows.ChargedRow, charge: Charge, share: float = 1) -> None:
    row.billed_tokens += whole(charge.billed * share)
    row.cache_read_tokens += round(charge.cache_read * share)
    if charge.cache_write or charge.missed:
        row.cache_write_tokens += round(charge.cache_write * share)
        row.cache_write_1h_tokens += round(charge.cache_write_1h * share)
        row.missed_tokens += round(charge.missed * share)
    if charge.cost is not None:
        row.listed_cost = (row.listed_cost or 0) + round(charge.cost * share)


class Totals:
    def __init__(self, key: dict[str, Any], stack: str, into: rows.TaskRows) -> None:
        self._key, self._stack, self._into = key, stack, into
        self._rows: dict[tuple[object, ...], Any] = {}
        self._operations: set[tuple[str, str]] = set()
        self._operations_of: Counter[str] = Counter()

    def operation(self, call: ToolCall) -> str | None:
        """The call's operation, within the limit on their number."""
        if call.arguments is None or not (name := call.arguments.operation):
            return None
        if (call.tool, name) not in self._operations:
            if self._operations_of[call.tool] >= MAX_OPERATIONS:
                return OTHER
            self._operations.add((call.tool, name))
            self._operations_of[call.tool] += 1
        return name

    def add_usage(self, call: ModelCall, rates: Rates | None, *, calls: int = 1) -> None:
        total = self._row(
            self._into.model_totals,
            rows.ModelTotalRow,
            model=call.model,
            provider=call.provider,
            usage_gap="" if call.input_tokens is not None else call.usage_gap or "not_reported",
            listed=rates is not None,
            day=call.started_at // _DAY_NS,
        )
        total.calls += calls
        if call.input_tokens is None:
            return
        tokens, fees = Tokens.of(call), search_fees(call)
        total.input_tokens += call.input_tokens
        total.cache_read_tokens += int(tokens.cache_read)
        total.cache_write_tokens += int(tokens.cache_write)
        total.cache_write_1h_tokens += int(tokens.cache_write_1h)
        total.output_tokens += int(tokens.output)
        total.cache_stated_tokens += call.input_tokens * states_cache(call)
        total.web_searches += call.web_searches
        total.search_cost += (searched := round(NANO * (fees or 0)))
        if fees is None:
            self.add_caveat("unpriced_searches", call.model, call.web_searches)
        if rates is None:
            return
        fresh = round(NANO * rates.cost(Tokens(fresh=tokens.fresh)))
        read = round(NANO * rates.cost(Tokens(cache_read=tokens.cache_read)))
        written = round(NANO * rates.cost(Tokens(0, 0, tokens.cache_write, tokens.cache_write_1h)))
        answered = round(NANO * rates.cost(Tokens(output=tokens.output)))
        total.fresh_cost += fresh
        total.cache_read_cost += read
        total.cache_write_cost += written
        total.output_cost += answered
        # Harnesses write 0 for a model that they have no price for.
        if call.stated_usd and calls and not call.passes:
            total.stated_cost += round(call.stated_usd * NANO)
            total.listed_cost_where_stated += fresh + read + written + answered + searched

    def part(
        self,
        model: str,
        part: str,
        name: str = "",
        operation: str = "",
        opening: bool = False,
        estimated: bool = False,
    ) -> rows.PartRow:
        return self._row(
            self._into.breakdown,
            rows.PartRow,
            model=model,
            part=part,
            name=name,
            operation=operation,
            opening=opening,
            estimated=estimated,
        )

    def add_cache_loss(self, cause: str, tokens: int, charge: Charge) -> None:
        group = {"model": charge.model, "cause": cause, "stack": self._stack}
        total = self._row(self._into.cache_totals, rows.CacheTotalRow, **group)
        total.calls += tokens > 0
        total.tokens += tokens
        add_charge(total, charge)

    def add_caveat(self, kind: str, detail: str, calls: int = 1) -> None:
        self._row(self._into.caveats, rows.CaveatRow, kind=kind, detail=detail).calls += calls

    def add_tool_call(self, call: rows.ToolCallRow, record: ToolCall, charges: Sequence[Charge]) -> None:
        group = {"tool": call.tool, "stack": self._stack}
        total = self._charged(self._into.tool_totals, rows.ToolTotalRow, call.model, charges, 1, group)
        total.started_at = total.started_at or call.started_at
        estimated = call.tokens_basis != "counted"
        for charge in charges:
            add_charge(
                self.part(charge.model, "results", call.tool, call.operation or "", False, estimated), charge
            )
            if charge.model != call.model:
                other = self._row(self._into.tool_totals, rows.ToolTotalRow, model=charge.model, **group)
                other.started_at = other.started_at or call.started_at
        total.over_mcp = total.over_mcp or is_over_mcp(record)
        total.calls += 1
        total.errors += call.error is not None
        total.truncated += call.truncation not in ("none", "paged")
        total.looping += call.in_loop
        total.unsized += call.tokens is None
        total.estimated += call.tokens_basis == "estimated"
        total.from_usage += call.tokens_basis == "usage"
        total.inferred += call.carried_basis == "inferred"
        total.media_count += call.media_count
        total.carried_in_loops += call.carried_in_loops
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

    def add_operation(self, call: rows.ToolCallRow, charges: Sequence[Charge]) -> None:
        group = {"tool": call.tool, "operation": call.operation}
        total = self._charged(
            self._into.operation_totals, rows.OperationTotalRow, call.model, charges, 1, group
        )
        total.calls += 1
        total.tokens += call.tokens or 0
        if call.carried_tokens is not None:
            total.carried_tokens = (total.carried_tokens or 0) + call.carried_tokens

    def add_file(self, call: rows.ToolCallRow, arguments: Arguments) -> None:
        total = self._row(
            self._into.file_totals, rows.FileTotalRow, tool=call.tool, file=arguments.path_end_digest
        )
        total.name = total.name or arguments.path_preview
        total.calls += 1
        total.carried_tokens += _at_least_one_send(call)
        total.rereads += call.reread
        total.reread_tokens += call.reread * _at_least_one_send(call)

    def add_saving(self, call: rows.ToolCallRow, kind: str, share: float, charges: Sequence[Charge]) -> None:
        group = {"tool": call.tool, "kind": kind, "operation": call.operation or ""}
        total = self._charged(self._into.savings, rows.SavingRow, call.model, charges, share, group)
        total.calls += 1
        total.tokens += call.tokens or 0
        total.removed_tokens += whole((call.tokens or 0) * share)
        total.saving_tokens += whole(_at_least_one_send(call) * share)

    def add_waste(self, tool: str, kind: str, charge: Charge) -> None:
        """One model call that a loop or a stall wasted."""
        group = {"model": charge.model, "tool": tool, "kind": kind}
        total = self._row(self._into.savings, rows.SavingRow, **group)
        total.saving_tokens += whole(charge.billed)
        add_charge(total, charge)

    def add_guard(self, call: rows.ToolCallRow) -> None:
        if call.guard and call.unguarded_tokens is not None and call.returned_tokens is not None:
            group = {"model": call.model, "tool": call.tool, "kind": f"guard:{call.guard}"}
            total = self._row(self._into.savings, rows.SavingRow, **group)
            removed = call.unguarded_tokens - call.returned_tokens
            total.calls += 1
            total.tokens += call.unguarded_tokens
            total.removed_tokens += removed
            total.saving_tokens += removed * (1 if call.sends is None else call.sends)

    def add_fields(self, call: rows.ToolCallRow, size: Size) -> None:
        if size.shape is None or not size.tokens:
            return
        if any(OTHER in field.name for field in size.shape.fields):
            self.add_caveat("unnamed_fields", call.tool)
        for field in size.shape.fields:
            total = self._row(self._into.fields, rows.FieldRow, tool=call.tool, field=field.name)
            total.constant = field.constant if not total.calls or total.constant == field.constant else 0
            total.empty = total.empty and field.empty
            total.calls += 1
            total.rows += size.shape.rows
            total.tokens += field.tokens
            total.carried_tokens += _at_least_one_send(call) * field.tokens // size.tokens

    def _charged(
        self,
        table: list[C],
        kind: type[C],
        model: str,
        charges: Sequence[Charge],
        share: float,
        group: dict[str, Any],
    ) -> C:
        """Books each charge in its own model's row, and returns the row of `model`, where the call is counted."""
        counted = self._row(table, kind, model=model, **group)
        for charge in charges:
            row = counted if charge.model == model else self._row(table, kind, model=charge.model, **group)
            add_charge(row, charge, share)
        return counted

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
