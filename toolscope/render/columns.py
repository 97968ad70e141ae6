"""The columns of the tables that the terminal, the HTML file and the dashboard share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolscope.figures import dollars, flags, number, percent, variant_name
from toolscope.report.groups import PERIODS
from toolscope.report.headline import Figures

# An operation gets a row of its own from this share of the input on.
_NOTABLE_OPERATION = 0.03


@dataclass(frozen=True, slots=True)
class Column:
    """`key` names the row's plain value, which a CSV gets. With no `draw`, it is shown as a number."""

    label: str
    key: str
    draw: Callable[[Figures], Any] | None = None
    style: str = "number"  # or "text", "name", or "wrapped" for a cell that may take several lines
    also: tuple[str, ...] = ()  # other keys that it draws on

    def show(self, row: Figures) -> Any:
        return self.draw(row) if self.draw else number(row[self.key])


def text_column(label: str, key: str) -> Column:
    return Column(label, key, lambda row: row[key] or "", "name")


def dollar_column(label: str, key: str) -> Column:
    return Column(label, key, lambda row: dollars(row[key]))


def share_column(label: str, key: str) -> Column:
    return Column(label, key, lambda row: percent(row[key]))


def _carried(row: Figures) -> str:
    estimated = row.get("estimated_calls") or row.get("sized_from_usage_calls")
    return ("~" if estimated and row["carried_tokens"] is not None else "") + number(row["carried_tokens"])


def _resolved(row: Figures) -> str:
    if not (decided := row["resolved"] + row["failed"]):
        return f"{row['unknown']:,} unknown"
    return f"{row['resolved']:,} of {decided:,}" + (f", {row['unknown']:,} unknown" if row["unknown"] else "")


def _task(row: Figures) -> str:
    return str(row["task_id"]) + (f" ({row['variant']})" if row["variant"] else "")


VARIANTS = (
    Column("Variant", "variant", lambda row: variant_name(row["variant"]), "name"),
    Column("Resolved", "resolved", _resolved, also=("failed", "unknown", "total")),
    Column("Per resolved task", "input_tokens_per_resolved_task"),
    Column("Input tokens", "input_tokens"),
    dollar_column("Cost", "cost_usd"),
    Column("Tool calls", "tool_calls"),
    Column("Loops", "loop_count"),
)
# For the rows of `tool_rows`.
TOOLS = (
    Column(
        "Tool", "tool", lambda row: f"  {row['operation']}" if "operation" in row else row["tool"], "name"
    ),
    Column("Carried", "carried_tokens", _carried),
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
    Column("Task", "task_id", _task, "name", ("variant",)),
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

    def at_least(lacking: str, figure: str, draw: Callable[[Any], str]) -> Callable[[Figures], str]:
        return lambda row: ("≥ " if row[lacking] and row[figure] is not None else "") + draw(row[figure])

    change = "input_tokens_per_task_change"
    return (
        Column("Week of" if key == "week" else key, "value", lambda row: row["value"] or "(none)", "name"),
        Column("Tasks", "total"),
        Column("Input tokens", "input_tokens", at_least("model_calls_without_usage", "input_tokens", number)),
        Column("Per task", "input_tokens_per_task"),
        *(
            [Column("Change", change, lambda row: percent(row[change], signed=True))]
            if key in PERIODS
            else []
        ),
        Column("Per resolved task", "input_tokens_per_resolved_task"),
        Column("Cost", "cost_usd", at_least("partly_priced", "cost_usd", dollars), also=("partly_priced",)),
    )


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


def variant_rows(report: Figures) -> list[Figures]:
    return [{**row, **row["tasks"], "cost_usd": row["cost"]["usd"]} for row in report["variants"]]


def tool_rows(tools: Sequence[Figures], operations: int | None) -> Iterator[Figures]:
    """Each tool, and then this many of its notable operations. None lists every operation."""
    for tool in tools:
        yield tool
        if len(tool["operations"]) < 2:
            continue
        for it in tool["operations"][:operations]:
            share = (
                None
                if tool["share_of_input"] is None
                else tool["share_of_input"] * (it["share_of_tool"] or 0)
            )
            if operations is None or share is None or share >= _NOTABLE_OPERATION:
                yield {**it, "tool": tool["tool"], "share_of_input": share}
