"""`toolscope report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolscope.cli.common import (
    JsonOption,
    StoreOption,
    needs_dashboard_extra,
    next_command,
    print_json,
    say,
)
from toolscope.cli.filters import with_filters
from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.render.colours import ToolColours
from toolscope.replay.build import build_replay
from toolscope.report.build import build_report
from toolscope.report.overview import build_overview, tasks_named
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection, contents, lists
from toolscope.store.queries.filters import as_flags, no_match


@with_filters
def report(
    chosen: Filter,
    as_json: JsonOption = False,
    what_if: Annotated[
        list[str] | None,
        typer.Option(help="Replay `TOOL:cap=TOKENS`, `TOOL:minify`, `TOOL:drop=FIELD,FIELD` or `TOOL:tsv`."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Group the tasks by a label, or by service, model, day or week."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every tool, loop and finding.")] = False,
    html: Annotated[
        Path | None,
        typer.Option(help="Write the report as one HTML file that opens offline.", metavar="FILE"),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Show what the input costs, where it goes, and which fixes would save most."""
    from toolscope.cli.report_text import print_report

    if html is not None:
        with needs_dashboard_extra("--html"):
            from toolscope.render.html import PICTURES, render_html
            from toolscope.render.names import Names

    settings = load_settings(store=store)
    source = open_store(settings)
    with source.reading() as reader:
        selection = Selection(reader, chosen)
        built = build_report(selection, settings, by=by, what_ifs=what_if or (), store=source)
        if chosen.task_id is not None and not built["tasks"]["total"]:
            raise ToolscopeError(f"There is no task {chosen.task_id!r} in {source.location} that matches.")
        if html is not None:
            overview = build_overview(selection, settings, PICTURES)
            rows = (*built["loops"], *built["stalls"], *(task for task, _ in overview.costliest))
            starts = lists.starts(selection, tasks_named(built, rows))
            names = Names(ToolColours(contents.tool_names(reader)), flags=as_flags(chosen), starts=starts)
            replay = build_replay(selection, settings)

    if html is not None:
        _write(html, render_html(built, overview, names, chosen, replay, everything=everything))
    if as_json:
        print_json(built)
    elif html is not None:
        say(f"Wrote {html}, with {count(built['tasks']['total'], 'task')}.")
        if not built["tasks"]["total"] and chosen != Filter():
            say(no_match(chosen))
    elif built["tasks"]["total"]:
        print_report(built, everything=everything)
        next_command("dashboard", store)
    elif chosen == Filter():
        say(
            f"{source.location} has no tasks yet. Wrap a tool with @toolscope.tool, or `toolscope import LOGS`."
        )
        next_command("demo", None)
    else:
        say(no_match(chosen))


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8", errors="replace")
    except OSError as error:
        raise ToolscopeError(f"Cannot write {path}: {error.strerror}.") from None
