"""`toolscope import`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from toolscope.cli.common import StoreOption, console, next_command, plain, ready_measurer, say
from toolscope.cli.import_reading import Job, read_files
from toolscope.cli.import_summary import say_problems
from toolscope.cli.prune import warn_of_retention
from toolscope.errors import ToolscopeError
from toolscope.labels import parse_labels
from toolscope.plural import count
from toolscope.settings import load_settings
from toolscope.store import Store, open_store
from toolscope.store.queries import contents

_PREVIEW_CHARS = 200


def import_files(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Files or folders of logs.", metavar="[PATH...]")
    ] = None,
    variant: Annotated[str | None, typer.Option(help="The variant that these runs belong to.")] = None,
    store: StoreOption = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Put a label on these tasks. Repeatable.", metavar="KEY=VALUE")
    ] = None,
    previews: Annotated[
        bool, typer.Option("--previews", help="Keep the start of each result and of its arguments.")
    ] = False,
    harnesses: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            help="Read the usual folder of claude-code, codex, gemini-cli, opencode or pi. Repeatable.",
            metavar="HARNESS",
        ),
    ] = None,
) -> None:
    """Read logs, transcripts and spans. Each file's format is recognised, and importing twice changes nothing."""
    from rich.progress import Progress

    from toolscope.sources.logs import finding
    from toolscope.sources.logs.stamp import Stamp

    labels = parse_labels(label or ())
    settings = load_settings(store=store, variant=variant)
    if previews and not settings.preview_chars:
        settings = replace(settings, preview_chars=_PREVIEW_CHARS)
    if not paths and not harnesses:
        raise ToolscopeError("Name a file or a folder to import, or a harness, as in --from claude-code.")
    found = finding.files_in(
        [*(paths or ()), *(path for name in harnesses or () for path in _look_for(name))]
    )
    beside = finding.side_files(found)
    files = [path for path in found if path not in beside]
    if not files:
        raise ToolscopeError(
            f"There is no log to read. In a folder, a log ends in {', '.join(finding.SUFFIXES)}."
        )
    keeping_all = settings.without_retention()
    target = open_store(keeping_all)
    before = count_stored(target)
    job = Job(keeping_all, Stamp.now(ready_measurer(settings), labels))
    screen = console(stderr=True)
    with Progress(console=screen, transient=True, disable=not screen.is_terminal) as progress:
        bar = progress.add_task("Importing", total=1)
        readings = read_files(files, job, target, lambda share: progress.update(bar, completed=share))
        progress.add_task("Analysing", total=None)
        added = count_stored(target) - before

    read = sum(reading.readable for reading in readings.values())
    logs = {
        path: readings[path]
        for path in files
        if not (read and finding.is_bookkeeping(path) and not readings[path].readable)
    }
    say_problems(logs)
    if not read:
        raise ToolscopeError("No file could be read.")
    say(f"Read {read:,} of {len(logs):,} files into {target.location}. {describe_new(added)}")
    if aside := len(found) - len(logs):
        say(f"Also there: {count(aside, 'side file')} (settings, or parts or copies of these runs).", "dim")
    warn_of_retention(target, settings.retention)
    next_command("report", store)


def _look_for(harness: str) -> list[Path]:
    from toolscope.sources.logs import finding

    paths = finding.usual_paths(harness)
    if not (present := [path for path in paths if path.exists()]):
        raise ToolscopeError(
            f"Found no logs of {harness}. Looked in {' and '.join(map(str, paths))}. "
            "If they are elsewhere, name their folder instead."
        )
    say(f"Looking for {harness} logs in {plain(' and '.join(map(str, present)))}.")
    return present


def count_stored(target: Store) -> Counter[str]:
    with target.reading() as reader:
        return contents.counts(reader)


def describe_new(added: Counter[str]) -> str:
    news = ", ".join(
        count(number, name.replace("_", " ").removesuffix("s")) for name, number in added.items()
    )
    return f"New: {news or 'nothing'}."
