"""The columns of the tables that the terminal, the HTML file and the dashboard share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolscope.figures import dollars, flags, label_value, number, percent, variant_name
from toolscope.report.groups import PERIODS
from toolscope.report.headline import Figures
from toolscope.store.queries.groups import GROUPINGS

# An operation gets a row of its own from this share of the input on.
_NOTABLE_OPERATION = 0.03


@dataclass(frozen=True, slots=True)
class Column:
    """`key` names the row's plain value, which a CSV gets. With no `draw`, it is shown as a number."""

    label: str
    key: str
    draw: Callable[[Figures], Any] | None = None
    style: str = "number"  # or "text", "name", or "wrapped" for a cell that may take several lines

    def show(self, row: Figures) -> Any:
        return self.draw(row) if self.draw else number(row[self.key])


def text_column(label: str, key: str) -> Column:
    return Column(label, key, lambda row: row[key] or "", "name")


def dollar_column(label: str, key: str) -> Column:
    return Column(label, key, lambda row: dollars(row[key]))


def share_column(label: str, key: str) -> Column:
    return Column(label, key, lambda row: percent(row[key]))


def is_estimated(row: Figures) -> bool:
    """Whether the size of a call's result, or of any of a tool's, was not counted."""
    of_a_tool = row.get("estimated_calls") or row.get("sized_from_usage_calls")
    return bool(of_a_tool) or row.get("tokens_basis") in ("estimated", "usage")


def size_of(row: Figures, key: str) -> str:
    return ("~" if is_estimated(row) and row[key] is not None else "") + number(row[key])


def tool_or_operation(row: Figures) -> str:
    return str(row["tool"]) if row.get("operation") is None else f"  {row['operation']}"


def _resolved(row: Figures) -> str:
    if not (decided := row["resolved"] + row["failed"]):
        return f"{row['unknown']:,} unknown"
    return f"{row['resolved']:,} of {decided:,}" + (f", {row['unknown']:,} unknown" if row["unknown"] else "")


def _task(row: Figures) -> str:
    return str(row["task_id"]) + (f" ({row['variant']})" if row["variant"] else "")


def _at_least(label: str, key: str, draw: Callable[[Any], str], lacking: str) -> Column:
    """For a sum that is too low in rows that have `lacking`."""
    return Column(
        label, key, lambda row: ("≥ " if row[lacking] and row[key] is not None else "") + draw(row[key])
    )


_INPUT = _at_least("Input tokens", "input_tokens", number, "model_calls_without_usage")
_COST = _at_least("Cost", "cost_usd", dollars, "partly_priced")
# For the rows of `group_rows`.
VARIANTS = (
    Column("Variant", "variant", lambda row: variant_name(row["variant"]), "name"),
    Column("Resolved", "resolved", _resolved),
    Column("Per resolved task", "input_tokens_per_resolved_task"),
    _INPUT,
    _COST,
    Column("Tool calls", "tool_calls"),
    Column("Loops", "loop_count"),
)
# For the rows of `tool_rows`.
TOOLS = (
    Column("Tool", "tool", tool_or_operation, "name"),
    Column("Carried", "carried_tokens", lambda row: size_of(row, "carried_tokens")),
    share_column("Input", "share_of_input"),
    dollar_column("Cost", "cost_usd"),
    Column("Calls", "calls"),
    Column("p95", "p95_tokens", lambda row: "" if "operation" in row else number(row["p95_tokens"])),
    Column("Flags", "bloated", lambda row: "" if "operation" in row else " ".join(flags(row)), "text"),
)
LOOPS = (
    text_column("Loop", "cycle"),
    Column("Calls", "calls"),
    text_column("Cause", "cause"),
    Column("Wasted", "wasted_tokens"),
    Column("Task", "task_id", _task, "name"),
)
STALLS = (
    Column("Stall", "tool", lambda row: row["tool"] or "(no tool call)", "name"),
    Column("Steps", "steps"),
    *LOOPS[2:],
)
CACHE_CAUSES = (
    text_column("Cause", "cause"),
    Column("Misses", "misses"),
    Column("Tokens paid again", "missed_tokens"),
    dollar_column("Extra cost", "missed_usd"),
)
WHAT_IFS = (
    Column("What if (behaviour unchanged)", "change", lambda row: f"{row['tool']} {row['change']}", "name"),
    dollar_column("Saves", "saving_usd"),
    Column("Tokens", "saving_tokens"),
    share_column("Of the input", "share_of_input"),
    Column("Per resolved task", "input_tokens_per_resolved_task"),
    Column("Lossless", "lossless", lambda row: "yes" if row["lossless"] else "no", "text"),
)


def group_columns(key: str) -> tuple[Column, ...]:
    """For the rows of `group_rows`."""
    label, change = "Week of" if key == "week" else key, "input_tokens_per_task_change"
    changes = [Column("Change", change, lambda row: percent(row[change], signed=True))]
    return (
        Column(label, "value", lambda row: group_name(key, row["value"]), "name"),
        Column("Tasks", "total"),
        _INPUT,
        Column("Per task", "input_tokens_per_task"),
        *(changes if key in PERIODS else ()),
        Column("Per resolved task", "input_tokens_per_resolved_task"),
        _COST,
    )


def group_name(key: str, value: str | None) -> str:
    return variant_name(value or "") if key in GROUPINGS else label_value(value)


def group_rows(groups: Sequence[Figures]) -> list[Figures]:
    return [
        {
            **row,
            **row["tasks"],
            "cost_usd": row["cost"]["usd"],
            "partly_priced": bool(row["cost"]["unpriced_models"] or row["model_calls_without_usage"]),
        }
        for row in groups
    ]


def costliest_variants(report: Figures) -> list[Figures]:
    return by_cost(sorted(group_rows(report["variants"]), key=lambda row: -(row["input_tokens"] or 0)))


def tool_rows(tools: Sequence[Figures], operations: int | None) -> Iterator[Figures]:
    """Each tool, and then this many of its notable operations. None lists every operation."""
    for tool in tools:
        yield tool
        if len(tool["operations"]) < 2:
            continue
        for row in by_cost(tool["operations"])[:operations]:
            of_input = tool["share_of_input"]
            share = None if of_input is None else of_input * (row["share_of_tool"] or 0)
            if operations is None or share is None or share >= _NOTABLE_OPERATION:
                yield {**row, "tool": tool["tool"], "share_of_input": share}


def by_cost(rows: Sequence[Figures]) -> list[Figures]:
    """The dearest first. Those without a price keep their order."""
    return sorted(rows, key=lambda row: -(row["cost_usd"] or 0))
