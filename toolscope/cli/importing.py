"""`toolscope import`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from toolscope.cli.common import StoreOption, next_command, progress_bar, say
from toolscope.cli.import_summary import say_problems
from toolscope.cli.prune import warn_of_retention
from toolscope.errors import ToolscopeError
from toolscope.figures import plain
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
            help="Read the usual folder of a harness, such as claude-code or codex, or of `all`. Repeatable.",
            metavar="HARNESS",
        ),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also read the files that have not changed.")
    ] = False,
) -> None:
    """Read logs, transcripts and spans. Each file's format is recognised, and only what is new is read."""
    from toolscope.importing.importer import Importer
    from toolscope.sources.logs import finding

    labels = parse_labels(label or ())
    settings = load_settings(store=store, variant=variant)
    if previews and not settings.preview_chars:
        settings = replace(settings, preview_chars=_PREVIEW_CHARS)
    if not paths and not harnesses:
        raise ToolscopeError("Name a file or a folder to import, or a harness, as in --from claude-code.")
    files, side_files = logs_in(paths or [], harnesses or [])
    target = open_store(settings.without_retention())
    importer = Importer(target, labels)
    due, readings = importer.due(files, again=again)
    news, unchanged = describe_new(Counter()), len(readings)
    if due:
        with target.reading() as reader:
            revision, counted = reader.revision, contents.counts(reader)
            labelled = contents.labelled(reader, labels)
        with progress_bar("Importing") as show:
            readings |= importer.read_due(due, show)
            with target.reading() as reader:
                added, written = contents.counts(reader) - counted, contents.written_since(reader, revision)
                labelled = contents.labelled(reader, labels) - labelled
        news = _describe(added, written - added["tasks"], labelled)

    read = sum(reading.readable for reading in readings.values())
    logs = {
        path: readings[path]
        for path in files
        if not (read and finding.is_bookkeeping(path) and not readings[path].readable)
    }
    say_problems(logs)
    say(f"Read {read:,} of {len(logs):,} files into {target.location}. {news}")
    if unchanged:
        say(f"Unchanged since the last import: {count(unchanged, 'file')}.", "dim")
    if aside := side_files + len(files) - len(logs):
        say(f"Also there: {count(aside, 'side file')} (settings, or parts or copies of these runs).", "dim")
    if due:
        warn_of_retention(target, settings.retention)
    next_command("report", store)


def logs_in(paths: list[Path], harnesses: list[str]) -> tuple[list[Path], int]:
    """The logs in these paths and in these harnesses' folders, and the number of side files among them."""
    from toolscope.sources.logs import finding

    found = finding.files_in([*paths, *_usual_paths(harnesses)])
    beside = finding.side_files(found)
    files = [path for path in found if path not in beside]
    if not files:
        raise ToolscopeError(
            f"There is no log to read. In a folder, a log ends in {', '.join(finding.SUFFIXES)}."
        )
    return files, len(found) - len(files)


def _usual_paths(harnesses: list[str]) -> list[Path]:
    from toolscope.sources.logs import finding

    found, looked_in = [], []
    for harness in finding.harnesses() if "all" in harnesses else harnesses:
        looked_in += (paths := finding.usual_paths(harness))
        if present := [path for path in paths if path.exists()]:
            say(f"Looking for {harness} logs in {plain(' and '.join(map(str, present)))}.")
        elif "all" not in harnesses:
            raise _none_found(harness, paths)
        found += present
    if harnesses and not found:
        raise _none_found("any harness", looked_in)
    return found


def _none_found(harness: str, paths: list[Path]) -> ToolscopeError:
    places = "".join(f"\n  {path}" for path in paths)
    return ToolscopeError(
        f"Found no logs of {harness}. Looked in:{places}\n"
        "If they are elsewhere, name their folder instead. To see a report without logs, run `toolscope demo`."
    )


def _describe(added: Counter[str], updated: int, labelled: Counter[tuple[str, str]]) -> str:
    said = [describe_new(added)] if added or not labelled else []
    if updated > 0:
        said.append(f"Updated: {count(updated, 'stored task')}.")
    said += (f"Labelled {count(tasks, 'task')} {key}={value}." for (key, value), tasks in labelled.items())
    return " ".join(said)


def count_stored(target: Store) -> Counter[str]:
    with target.reading() as reader:
        return contents.counts(reader)


def describe_new(added: Counter[str]) -> str:
    counts = (count(number, name.replace("_", " ").removesuffix("s")) for name, number in added.items())
    return f"New: {', '.join(counts) or 'nothing'}."
