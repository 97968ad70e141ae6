"""`toolscope diff`."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import typer

from toolscope.cli.common import JsonOption, StoreOption, console, print_json, say
from toolscope.cli.filters import with_filters
from toolscope.figures import interval
from toolscope.render import diff_wording as wording
from toolscope.report.diff import Diff, choose_diff
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection

_TOOLS_SHOWN = 10
_NOTES = ("dropped", "missing_usage", "estimated", "unpriced")


@with_filters
def diff(
    chosen: Filter,
    a: Annotated[str | None, typer.Argument(help="The variant to compare against.")] = None,
    b: Annotated[str | None, typer.Argument(help="The new variant.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Compare before and after this time, such as a deploy.")
    ] = None,
    last: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Compare this period, such as 7d, with the one before it."),
    ] = None,
    experiment: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare this experiment's untreated and treated tasks."),
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Compare two variants, two periods or an experiment's arms, and say which is better."""
    settings = load_settings(store=store)
    with open_store(settings).reading() as reader:
        compared = choose_diff(
            Selection(reader, chosen), settings, a, b, at=at, last=last, experiment=experiment
        )
    if as_json:
        print_json(compared)
    else:
        _print(compared)


def _print(compared: Diff) -> None:
    from toolscope.cli.report_text import column_table

    say(f"{wording.conclusion_line(compared)}\n", "bold")
    for title, change, _, unit, _ in wording.measures(compared):
        say(f"{title}: {interval(change, unit)}, {wording.VERDICTS[change['verdict']]}")
    if causes := wording.causes_line(compared):
        say(causes)
    say(f"{wording.scope_line(compared)}\n", "dim")
    (tool, *others), rows = wording.tools_table(compared, _TOOLS_SHOWN)
    console().print(column_table(*wording.totals_table(compared)), "")
    console().print(column_table([replace(tool, label="Carried tokens per task"), *others], rows))
    for note in wording.side_notes(compared):
        if note["kind"] in _NOTES or (note["kind"] == "unknown_outcome" and compared["basis"] != "task"):
            say(note["text"], "yellow")
