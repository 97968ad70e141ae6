"""What a store holds, whatever the filter."""

from __future__ import annotations

from collections import Counter

from toolscope.records import Labels, Outcome, TaskKey
from toolscope.store.interface import StoreReader

_CHOICES = 1000


def counts(reader: StoreReader) -> Counter[str]:
    """How many tasks, model calls and tool calls there are."""
    (row,) = reader.query(
        """SELECT count(*) AS tasks, sum(t.model_calls) AS model_calls, sum(t.tool_calls) AS tool_calls
        FROM tasks AS t"""
    )
    return Counter({name: number or 0 for name, number in row.items()})


def labelled(reader: StoreReader, labels: Labels) -> Counter[tuple[str, str]]:
    """How many tasks have each of these labels."""
    query = "SELECT count(*) AS tasks FROM labels WHERE key = $key AND value = $value"
    return Counter(
        {label: reader.query(query, {"key": label[0], "value": label[1]})[0]["tasks"] for label in labels}
    )


def written_since(reader: StoreReader, revision: int) -> int:
    """How many tasks are new or have changed."""
    query = """SELECT count(*) AS tasks FROM tasks
        WHERE task_key IN (SELECT task_key FROM _records WHERE fold > $revision)"""
    return int(reader.query(query, {"revision": revision})[0]["tasks"])


def outcomes(reader: StoreReader) -> dict[TaskKey, Outcome]:
    rows = reader.query("SELECT variant, task_id, outcome FROM tasks")
    return {(row["variant"], row["task_id"]): row["outcome"] for row in rows}


def dropped(reader: StoreReader) -> dict[TaskKey, int]:
    """Every task, with the number of its records that were lost."""
    rows = reader.query("SELECT variant, task_id, dropped FROM tasks")
    return {(row["variant"], row["task_id"]): row["dropped"] for row in rows}


def stored_keys(reader: StoreReader) -> list[int]:
    """The keys of all stored records, including those of tasks whose analysis failed."""
    return [row["task_key"] for row in reader.query("SELECT task_key FROM _records")]


def choices(reader: StoreReader) -> dict[str, list[str]]:
    """The variants, services and models to filter by, the newest first."""
    sources = {
        "variant": ("tasks", "min(started_at)"),
        "service": ("tasks", "min(started_at)"),
        "model": ("model_totals", "min(day)"),
    }
    return {
        name: [
            row[name]
            for row in reader.query(
                f"""SELECT {name} FROM {table} GROUP BY {name}
                ORDER BY {first_seen} DESC NULLS LAST, {name} LIMIT {_CHOICES}"""
            )
        ]
        for name, (table, first_seen) in sources.items()
    }


def tool_names(reader: StoreReader) -> list[str]:
    """Every tool, by carried tokens."""
    rows = reader.query(
        """SELECT tool FROM tool_totals GROUP BY tool
        ORDER BY sum(coalesce(carried_tokens, tokens)) DESC, tool"""
    )
    return [row["tool"] for row in rows]
