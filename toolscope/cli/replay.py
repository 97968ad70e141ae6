"""`toolscope replay`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from toolscope.cli.common import JsonOption, StoreOption, console, print_json, say
from toolscope.cli.filters import with_filters
from toolscope.cli.report_text import Indented, column_table, is_narrow
from toolscope.figures import plain
from toolscope.render import replay_wording as wording
from toolscope.replay.build import SAMPLE_CALLS, PolicyFigures, Replay, build_replay
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection

_HELP = f"""Price a context policy on the recorded runs before you adopt it.

{wording.HOW_TO_WRITE}

With `--logs` or `--from`, each policy also shows what it would have hidden, and any cut is a policy:

* `rewrite=FILE.py:FUNCTION`: call `function(result, tool, arguments)` on each result.
* `pipe=COMMAND`: pass each result through a shell command.
"""
COMMAND = {"help": _HELP}


@with_filters
def replay(
    chosen: Filter,
    policies: Annotated[
        list[str] | None,
        typer.Argument(help="Policies to price. With none, a small grid is tried.", metavar="[POLICY]..."),
    ] = None,
    as_json: JsonOption = False,
    logs: Annotated[
        list[Path] | None,
        typer.Option(help="Replay these logs themselves, and store nothing. Repeatable.", metavar="PATH"),
    ] = None,
    harnesses: Annotated[
        list[str] | None,
        typer.Option("--from", help="Replay a harness's own logs, as with --logs.", metavar="HARNESS"),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(help="How long a cut may take for one result.", metavar="SECONDS", min=0.01, max=86_400),
    ] = 5,
    sample: Annotated[
        int,
        typer.Option(help="Sample an agent with more calls than this.", metavar="CALLS", min=1, max=10**9),
    ] = SAMPLE_CALLS,
    seed: Annotated[int, typer.Option(help="Chooses the sample.")] = 0,
    store: StoreOption = None,
) -> None:
    settings = load_settings(store=store)
    if logs or harnesses:
        from toolscope.cli.import_summary import say_problems
        from toolscope.cli.importing import logs_in
        from toolscope.replay.content.build import replay_logs

        with redirect_stdout(sys.stderr):  # what reading has to say must not get into the JSON
            files, _ = logs_in(logs or [], harnesses or [])
            built = replay_logs(
                files, policies or [], settings, chosen, cut_seconds=timeout, on_read=say_problems
            )
        nothing = "These logs hold no tasks."
    else:
        source = open_store(settings)
        with source.reading() as reader:
            selection = Selection(reader, chosen)
            built = build_replay(selection, settings, policies or (), seed=seed, sample_calls=sample)
        nothing = f"{source.location} has no tasks yet. Run `toolscope import LOGS`, or try `toolscope demo`."
    if as_json:
        print_json(built)
    elif built["tasks"] or built["notes"]:
        print_replay(built, grid=not policies)
    else:
        say(nothing)


def print_replay(built: Replay, *, grid: bool) -> None:
    if built["tasks"]:
        say(wording.recorded_line(built), "bold")
        if grid:
            _print_grid(built)
        else:
            _print_table("Policy", built["policies"])
    for row in () if grid else built["policies"]:
        if "values_lost" in row and (lines := list(wording.loss_lines(row))):
            say("\n".join(("", *lines)))
    if built["tasks"]:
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
    policy, tokens, tokens_change, *costs, loss = wording.POLICIES
    sizes = [tokens, tokens_change]
    if is_narrow():
        sizes, loss = [replace(tokens_change, label="Input tokens")], replace(loss, label="Loses")
    last = wording.VALUES_LOST if "values_lost" in rows[0] else loss
    console().print("", column_table((replace(policy, label=title), *sizes, *costs, last), rows), sep="")
    for line in wording.reason_lines(rows):
        console().print(Text(plain(line)))
