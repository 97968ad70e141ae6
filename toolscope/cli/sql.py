"""`toolscope sql`."""

from __future__ import annotations

import math
import sys
from typing import Annotated, Any

import typer

from toolscope.api import rows_by_name
from toolscope.cli.common import JsonOption, StoreOption, console, print_json, say
from toolscope.errors import ToolscopeError
from toolscope.figures import plain
from toolscope.render.csv import to_csv
from toolscope.settings import load_settings
from toolscope.store import open_store

_ROWS_SHOWN = 1000


def sql(
    query: Annotated[str, typer.Argument(help="One SELECT over tasks, model_calls, tool_calls, loops, ...")],
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    store: StoreOption = None,
) -> None:
    """Query the store, read-only."""
    if as_json and as_csv:
        raise ToolscopeError("Give --json or --csv, not both.")
    columns, rows = open_store(load_settings(store=store)).user_query(query)
    if as_json:
        print_json(_finite(rows_by_name(columns, rows)))
    elif as_csv:
        sys.stdout.write(to_csv(columns, rows))
    else:
        _print_table(columns, rows)


def _finite(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_finite(member) for member in value]
    if isinstance(value, dict):
        return {str(key): _finite(member) for key, member in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_table(columns: list[str], rows: list[tuple[Any, ...]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    shown = rows[:_ROWS_SHOWN]
    cells = [["NULL" if value is None else plain(value) for value in row] for row in shown]
    widths = [
        max(len(name), *(len(row[index]) for row in cells), 0) + 3 for index, name in enumerate(columns)
    ]
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        numeric = any(isinstance(row[index], (int, float)) for row in shown)
        table.add_column(plain(name), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    screen = console()
    # A wide result runs past the screen, for a pager to scroll, instead of being folded into slivers.
    screen.width = max(screen.width, min(sum(widths), 4000))
    screen.print(table)
    if len(rows) > _ROWS_SHOWN:
        say(f"Showing {_ROWS_SHOWN:,} of {len(rows):,} rows. Use --csv or --json for all.", "dim")
