"""`toolscope diff`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer

from toolscope.cli.common import JsonOption, StoreOption, console, print_json, say
from toolscope.cli.filters import with_filters
from toolscope.figures import UNKNOWN, dollars, interval, number, percent, signed_dollars
from toolscope.render.diff_wording import VERDICTS, causes_line, conclusion_line, measures, scope_line
from toolscope.report.diff import Diff, choose_diff
from toolscope.report.headline import Figures
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection

_TOOLS_SHOWN = 10
_OPERATIONS_SHOWN = 3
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
    from toolscope.cli.report_text import table

    say(f"{conclusion_line(compared)}\n", "bold")
    for title, change, unit in measures(compared):
        say(f"{title}: {interval(change, unit)}, {VERDICTS[change['verdict']]}")
    if causes := causes_line(compared):
        say(causes)
    say(f"{scope_line(compared)}\n", "dim")
    sides = (compared["a"], compared["b"])
    a, b = (f">{side['name']}" for side in sides)
    rows = zip(*(_figures(side).items() for side in sides), strict=True)
    known = [(title, one, other) for (title, one), (_, other) in rows if {one, other} != {UNKNOWN}]
    screen = console()
    screen.print(table(("", a, b), known), "")
    screen.print(table(("Carried tokens per task", a, b, ">Change", ">Cost", ">p95"), _tool_rows(compared)))
    for side in sides:
        for note in side["notes"]:
            if note["kind"] in _NOTES or (note["kind"] == "unknown_outcome" and compared["basis"] != "task"):
                say(f"{side['name']}: {note['text']}", "yellow")


def _figures(side: Figures) -> dict[str, str]:
    return {
        "Input tokens per resolved task": number(side["input_tokens_per_resolved_task"]),
        "Resolve rate": percent(side["resolve_rate"]),
        "Input tokens per task": number(side["input_tokens_per_task"]),
        "Cost per task": dollars(side["cost_per_task_usd"]),
        "Tasks": number(side["tasks"]["total"]),
        "Model calls": number(side["model_calls"]),
        "Input tokens": number(side["input_tokens"]),
        "Cost": dollars(side["cost"]["usd"]),
        "Read from the cache": percent(side["cache"]["read_share"]),
        "Cache misses": number(side["cache"]["misses"]),
        "Loops": number(side["loop_count"]),
        "Stalls": number(side["stall_count"]),
    }


def _tool_rows(compared: Diff) -> Iterator[tuple[str, ...]]:
    for tool in compared["tools"][:_TOOLS_SHOWN]:
        yield (
            *_cells(tool["tool"], tool),
            " → ".join(number(tool[side]["p95_tokens"]) for side in ("a", "b")),
        )
        if len(tool["operations"]) > 1:
            changed = (
                use for use in tool["operations"][:_OPERATIONS_SHOWN] if use["carried_tokens_per_task_change"]
            )
            yield from ((*_cells(f"  {use['operation']}", use), "") for use in changed)


def _cells(name: str, row: Figures) -> tuple[str, ...]:
    change = row["carried_tokens_per_task_change"]
    return (
        name,
        *(number(row[side]["carried_tokens_per_task"]) for side in "ab"),
        UNKNOWN if change is None else f"{change:+,}",
        signed_dollars(row["cost_per_task_change_usd"]),
    )
