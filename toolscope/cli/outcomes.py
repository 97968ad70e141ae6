"""`toolscope outcomes`."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from toolscope.cli.common import StoreOption, next_command, say
from toolscope.errors import ToolscopeError
from toolscope.figures import plain
from toolscope.records import Outcome, TaskEvent
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import contents

_IDS_SHOWN = 20

Column = Annotated[str | None, typer.Option(metavar="NAME", help="Its header, or its number from 1.")]
Values = Annotated[
    list[str] | None, typer.Option(metavar="VALUE", help="A value that means this. Repeatable.")
]


def outcomes(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSON lines or a SWE-bench report.")],
    variant: Annotated[str | None, typer.Option(help="The variant of the rows that name none.")] = None,
    id_column: Column = None,
    outcome_column: Column = None,
    variant_column: Column = None,
    resolved: Values = None,
    failed: Values = None,
    unknown: Values = None,
    store: StoreOption = None,
) -> None:
    """Set outcomes that were learnt later. If anything in the file is ambiguous, none is set."""
    from toolscope.sources.outcome_tables import Columns
    from toolscope.sources.outcomes import match_tasks, read_outcomes

    meanings = _meanings({"resolved": resolved, "failed": failed, "unknown": unknown})
    target = open_store(load_settings(store=store))
    with target.reading() as reader:
        tasks = contents.outcomes(reader)
    if not tasks:
        raise ToolscopeError(f"{target.location} has no tasks. Import or record the runs first.")
    variants = sorted({name for name, _ in tasks})
    if variant is not None and variant not in variants:
        raise ToolscopeError(
            f"No task has the variant {variant!r}. There are: {', '.join(map(repr, variants))}."
        )
    try:
        stated = read_outcomes(file, Columns(id_column, outcome_column, variant_column), meanings)
        if not stated:
            raise ToolscopeError("it has no outcomes.")
        found = match_tasks(stated, tasks, variant)
    except ToolscopeError as error:
        raise ToolscopeError(f"No outcome was set from {file}:\n{error}") from None

    now = time.time_ns()
    news = [
        TaskEvent(
            id=outcome, variant=name, task_id=task_id, outcome=outcome, decided_at=now, late="this_variant"
        )
        for (name, task_id), outcome in found.outcomes.items()
    ]
    try:
        target.append(news, durable=True)
    except OSError as error:
        raise ToolscopeError(f"Cannot write to {target.location}: {error}") from None
    target.fold()

    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(found.outcomes.values()).most_common())
    say(f"Outcomes set: {counts or 'none'}.")
    if overruled := sum(tasks[key] not in ("unknown", outcome) for key, outcome in found.outcomes.items()):
        say(f"Earlier outcomes replaced: {overruled:,}.")
    _list("Matched despite letter case or number format", [f"{a} as {b}" for a, b in found.respelt])
    _list("No outcome in the file, so left as they were", [row.task_id for row in stated if not row.outcome])
    _list("Ids that match no task", found.unmatched)
    next_command("report", store)


def _meanings(options: dict[Outcome, list[str] | None]) -> dict[str, Outcome]:
    meanings: dict[str, Outcome] = {}
    for outcome, values in options.items():
        for value in values or ():
            if (other := meanings.setdefault(value.casefold(), outcome)) != outcome:
                raise ToolscopeError(f"{value!r} cannot mean both {other} and {outcome}.")
    return meanings


def _list(title: str, ids: list[str]) -> None:
    if ids:
        more = ", ..." if len(ids) > _IDS_SHOWN else ""
        say(f"{title} ({len(ids):,}): {plain(', '.join(ids[:_IDS_SHOWN]))}{more}", "yellow")
