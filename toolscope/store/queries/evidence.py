"""What findings are made of, and the calls that show them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypedDict, cast

from toolscope.analysis.detect.cuts import PILE
from toolscope.records import MAX_COUNT
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.selection import Selection, by_tool, keys_in, worst_task
from toolscope.store.queries.sums import Ceiling, FileSums, Rereads, SavingSums

_FILES_PER_TOOL = 5
_CARRIED = "coalesce(carried_tokens, tokens)"


class GuardSums(TypedDict):
    tool: str
    guard: str
    calls: int
    tokens: int  # before the guard
    removed_tokens: int
    saving_tokens: int  # carried


class Place(TypedDict):
    """Where a call is, in its task and in the user's own traces or logs."""

    task_key: int
    context: str
    turn: int
    trace_id: str | None
    span_id: str | None
    source: str | None


class ToolCallPlace(Place):
    tool: str
    operation: str | None
    flags: set[str]


class MissPlace(Place):
    cause: str


def savings(selection: Selection, costs: Costs) -> list[SavingSums]:
    rows = selection.rows(
        f"""SELECT tool, kind, operation, sum(calls) AS calls, sum(tokens) AS tokens,
            sum(removed_tokens) AS removed_tokens, sum(saving_tokens) AS saving_tokens,
            {costs.charge_sums()}, {worst_task("saving_tokens")} AS example
        FROM savings WHERE {{selected}} GROUP BY tool, kind, operation ORDER BY tool, kind, operation""",
        **costs.parameters,
    )
    return cast("list[SavingSums]", rows)


def guards(selection: Selection) -> list[GuardSums]:
    """What each guard changed, by tool. Stacked guards are joined with a plus."""
    rows = selection.rows(
        """SELECT tool, substring(kind, 7) AS guard, sum(calls) AS calls, sum(tokens) AS tokens,
            sum(removed_tokens) AS removed_tokens, sum(saving_tokens) AS saving_tokens
        FROM savings WHERE kind LIKE 'guard:%' AND {selected}
        GROUP BY tool, kind ORDER BY tool, kind"""
    )
    return cast("list[GuardSums]", rows)


def guards_in_force(selection: Selection) -> list[tuple[str, str]]:
    """(tool, guard) for the guards that have acted in the variant that called the tool last."""
    rows = selection.rows(
        """SELECT DISTINCT tool, substring(kind, 7) AS guard FROM savings WHERE kind LIKE 'guard:%' AND {selected}
        AND (tool, variant) IN (
            SELECT tool, argmax(variant, started_at) FROM tool_totals
            WHERE tool IN (SELECT tool FROM savings WHERE kind LIKE 'guard:%') AND {selected} GROUP BY tool
        ) ORDER BY tool, guard"""
    )
    return [(row["tool"], guard) for row in rows for guard in row["guard"].split("+")]


def over_caps(selection: Selection, costs: Costs, caps: Mapping[str, int]) -> list[SavingSums]:
    """What cutting each of these tools' results at its cap would have removed."""
    if not caps:
        return []
    cap, names = by_tool(caps, MAX_COUNT)

    def cut(column: str) -> str:
        return f"sum(CAST(floor({column} * ((tokens - {cap}) / tokens) + 0.001) AS BIGINT))"

    rows = selection.rows(
        f"""SELECT tool, 'cap' AS kind, coalesce(operation, '') AS operation, sum(calls) AS calls,
            sum(tokens * calls) AS tokens, sum((tokens - {cap}) * calls) AS removed_tokens,
            {cut("carried")} AS saving_tokens,
            {cut("billed_tokens")} AS billed_tokens, {cut("missed_tokens")} AS missed_tokens,
            sum(floor(cost_usd * 1e9 * ((tokens - {cap}) / tokens) + 0.5)) / 1e9 AS cost_usd,
            {worst_task("worst", "worst_key")} AS example
        FROM (
            SELECT tool, operation, tokens, count(*) AS calls, sum({_CARRIED}) AS carried,
                {costs.charge_sums()},
                max({_CARRIED}) AS worst, {worst_task(_CARRIED)} AS worst_key
            FROM tool_calls WHERE tokens > {int(min(caps.values()))} AND tokens > {cap} AND {{selected}}
            GROUP BY tool, operation, tokens
        ) GROUP BY tool, operation ORDER BY tool, operation""",
        **names,
        **costs.parameters,
    )
    return cast("list[SavingSums]", rows)


def files(selection: Selection) -> list[FileSums]:
    """Each tool's heaviest files, and those that cost most in re-reads."""
    rows = selection.rows(
        f"""SELECT tool, name, calls, carried_tokens, rereads, reread_tokens FROM (
            SELECT *, row_number() OVER (PARTITION BY tool ORDER BY carried_tokens DESC, file) AS by_weight,
                row_number() OVER (PARTITION BY tool ORDER BY reread_tokens DESC, file) AS by_rereads
            FROM (
                SELECT tool, file, max(name) AS name, sum(calls) AS calls, sum(carried_tokens) AS carried_tokens,
                    sum(rereads) AS rereads, sum(reread_tokens) AS reread_tokens
                FROM file_totals WHERE {{selected}} GROUP BY tool, file
            ) WHERE calls > 1
        ) WHERE least(by_weight, by_rereads) <= {_FILES_PER_TOOL} ORDER BY tool, by_weight"""
    )
    return cast("list[FileSums]", rows)


def rereads(selection: Selection) -> list[Rereads]:
    rows = selection.rows(
        f"""SELECT tool, sum(rereads) AS calls, sum(reread_tokens) AS carried_tokens,
            {worst_task("reread_tokens")} AS example
        FROM file_totals WHERE rereads > 0 AND {{selected}} GROUP BY tool"""
    )
    return cast("list[Rereads]", rows)


def ceilings(selection: Selection) -> list[Ceiling]:
    """Round sizes at which different results of a tool pile up, across tasks."""
    rows = selection.rows(
        f"""SELECT tool, chars, count(*) AS calls, min(task_key) AS example FROM tool_calls
        WHERE ceiling_digest IS NOT NULL AND {{selected}}
        GROUP BY tool, chars HAVING count(DISTINCT ceiling_digest) >= {PILE} ORDER BY tool, chars"""
    )
    return cast("list[Ceiling]", rows)


def _calls_of(selection: Selection, keys: Collection[int]) -> str:
    return selection.reader.few_rows("tool_calls", keys_in(keys))


def heaviest_calls(selection: Selection, keys: Collection[int]) -> list[ToolCallPlace]:
    """In these tasks: the heaviest call of each tool, operation and set of flags, the heaviest first."""
    flags = ("in_loop", "reread", "refetched")
    order = f"{_CARRIED} DESC NULLS LAST, task_key, started_at, context, turn, call_id"
    rows = selection.reader.query(
        f"""SELECT task_key, context, turn, trace_id, span_id, source, tool, operation, {", ".join(flags)},
            truncation = 'silent' AS cut_silently
        FROM (
            SELECT task_key, context, turn, trace_id, span_id, source, tool, operation, {", ".join(flags)},
                truncation, carried_tokens, tokens, started_at, call_id, row_number() OVER (
                    PARTITION BY task_key, tool, operation, truncation, {", ".join(flags)} ORDER BY {order}
                ) AS place
            FROM tool_calls WHERE {_calls_of(selection, keys)}
        ) WHERE place = 1 ORDER BY {order}"""
    )
    for row in rows:
        row["flags"] = {flag for flag in (*flags, "cut_silently") if row.pop(flag)}
    return cast("list[ToolCallPlace]", rows)


def misses(selection: Selection, keys: Collection[int]) -> list[MissPlace]:
    """The cache misses of these tasks, the greatest first. A log's line is that of a tool call in the same turn."""
    rows = selection.reader.query(
        f"""SELECT task_key, context, turn, trace_id, span_id, source, cause FROM (
            SELECT task_key, context, turn, trace_id, span_id, cache_miss_cause AS cause, cache_missed_tokens
            FROM model_calls WHERE cache_missed_tokens > 0 AND {keys_in(keys)}
        ) AS missed LEFT JOIN (
            SELECT task_key, context, turn, min(source) AS source
            FROM tool_calls WHERE {_calls_of(selection, keys)} GROUP BY task_key, context, turn
        ) AS lines_of_turns USING (task_key, context, turn)
        ORDER BY cache_missed_tokens DESC, task_key, context, turn"""
    )
    return cast("list[MissPlace]", rows)
