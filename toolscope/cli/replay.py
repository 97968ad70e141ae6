"""`toolscope replay`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer
from rich.text import Text

from toolscope.cli.common import JsonOption, StoreOption, console, plain, print_json, say
from toolscope.cli.filters import with_filters
from toolscope.cli.report_text import Indented, table
from toolscope.render import replay_wording as wording
from toolscope.replay.build import SAMPLE_CALLS, PolicyFigures, Replay, build_replay
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection


@with_filters
def replay(
    chosen: Filter,
    policies: Annotated[
        list[str] | None,
        typer.Argument(help="Policies to price. With none, a small grid is tried.", metavar="[POLICY]..."),
    ] = None,
    as_json: JsonOption = False,
    sample: Annotated[
        int,
        typer.Option(
            help="Sample an agent's tasks if they have more calls than this.",
            metavar="CALLS",
            min=1,
            max=10**9,
        ),
    ] = SAMPLE_CALLS,
    seed: Annotated[int, typer.Option(help="Chooses the sample.")] = 0,
    store: StoreOption = None,
) -> None:
    """Price a context policy on the recorded runs before you adopt it.

    * `mask=N[,every=M][,over=T]`: replace all but the newest N results with a placeholder, once M more have
    come and the input would pass T tokens.
    * `compact=T[,summary=S]`: replace the history with a summary when the input would pass T tokens.
    * `cap=N`: cut every result at N tokens.
    * `cache=5m`, `cache=1h`: cache the prompt for that long.
    * `minify`: send JSON results in their shortest form.
    * `TOOL:cap=N[,fetch=PERCENT]`, `TOOL:drop=FIELD,FIELD`, `TOOL:minify`, `TOOL:tsv`: change one tool's results.
    * `without=TOOL,TOOL`, `instructions=N`: shorten the opening prompt.
    * The `policy` of any finding in `toolscope report --json`, such as `tool_output_token_limit=5000`.

    Join policies with `+`, as in `mask=10,every=30+cache=1h`.
    """
    settings = load_settings(store=store)
    source = open_store(settings)
    with source.reading() as reader:
        built = build_replay(
            Selection(reader, chosen), settings, policies or (), seed=seed, sample_calls=sample
        )
    if as_json:
        print_json(built)
    elif built["tasks"] or built["notes"]:
        print_replay(built, grid=not policies)
    else:
        say(f"{source.location} has no tasks yet. Run `toolscope import LOGS`, or try `toolscope demo`.")


def print_replay(built: Replay, *, grid: bool) -> None:
    if built["tasks"]:
        say(wording.recorded_line(built), "bold")
        if grid:
            _print_grid(built)
        else:
            _print_table("Policy", built["policies"])
        console().print("", Text(plain("Assumed: " + " ".join(built["assumptions"])), "dim"), sep="\n")
    for note in built["notes"]:
        say(note["text"], "yellow")


def _print_grid(built: Replay) -> None:
    say("\nWhat to do", "bold")
    for saving, advice in wording.recommendations(built):
        say(saving, "green")
        console().print(Indented(Text(plain(advice))))
    if not built["recommended"]:
        say(f"{wording.NOTHING_TO_RECOMMEND} `toolscope report` looks at single tools.")
    notable = wording.notable(built["policies"])
    _print_table("Saves", [row for row in notable if row["verdict"] == "saves"])
    _print_table("Traps: these cost more", [row for row in reversed(notable) if row["verdict"] == "trap"])
    if rest := [row["policy"] for row in built["policies"] if row not in notable]:
        say(f"\nWithin 1% of today: {'  '.join(rest)}", "dim")


def _print_table(title: str, rows: Sequence[PolicyFigures]) -> None:
    if not rows:
        return
    headers = (
        title,
        *((">" if column.style == "number" else "") + column.label for column in wording.POLICIES[1:]),
    )
    console().print(
        "", table(headers, ([column.show(row) for column in wording.POLICIES] for row in rows)), sep=""
    )
    for line in wording.reason_lines(rows):
        console().print(Text(plain(line)))
