"""`toolscope import`."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from toolscope.analysis.findings import count
from toolscope.cli.common import StoreOption, console, next_command, plain, ready_meter, say
from toolscope.cli.interleave import interleave
from toolscope.cli.prune import warn_of_retention
from toolscope.errors import ToolscopeError
from toolscope.records import Record
from toolscope.settings import load_settings
from toolscope.sources.files import UNKNOWN_FORMAT, Source, UnreadableFile
from toolscope.store import Store, open_store

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".gz")
_BATCH_RECORDS = 5000
_THREADS = 2
_LARGE_BYTES = 4 * 2**20
_SKIPS_SHOWN = 20
_SKIPS_SHOWN_A_FILE = 5


def import_files(
    paths: Annotated[list[Path], typer.Argument(help="Files, folders or .gz files.", metavar="PATH...")],
    variant: Annotated[str | None, typer.Option(help="The variant that these runs belong to.")] = None,
    store: StoreOption = None,
) -> None:
    """Read logs, transcripts and spans. Formats go by content; importing twice changes nothing."""
    from rich.progress import DownloadColumn, Progress

    from toolscope.sources.logs import FORMATS, read_file

    settings = load_settings(store=store, variant=variant)
    files = list({path.resolve(): path for path in _files(paths)}.values())
    target, meter = open_store(settings.without_retention()), ready_meter(settings)
    before = count_stored(target)
    sources = [Source(path, meter, settings.variant) for path in files]
    unreadable: list[Source] = []
    large = threading.Lock()

    def records(source: Source) -> Iterator[Record]:
        done = 0

        def reached(at: int) -> None:
            nonlocal done
            progress.advance(bar, at - done)
            done = at

        with large if _may_fill_memory(source.path) else nullcontext():
            try:
                yield from read_file(source, reached)
            except UnreadableFile as error:
                source.skipped.append(str(error))
                unreadable.append(source)
        source.skipped = _shortened(source.skipped)
        reached(_size(source.path))

    screen = console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as progress:
        bar = progress.add_task("Importing", total=sum(map(_size, files)))
        store_all(interleave(map(records, sources), _THREADS), target)
        progress.add_task("Analysing", total=None)
        added = count_stored(target) - before

    read = len(sources) - len(unreadable)
    skipped = [f"{source.path}: {reason}" for source in sources for reason in source.skipped]
    for line in skipped[:_SKIPS_SHOWN]:
        say(f"Skipped {plain(line)}", "yellow", stderr=not read)
    if len(skipped) > _SKIPS_SHOWN:
        say(f"Skipped {len(skipped) - _SKIPS_SHOWN:,} more.", "yellow", stderr=not read)
    if any(UNKNOWN_FORMAT in line for line in skipped):
        say(f"Known formats: {'; '.join(known.NAME for known in FORMATS)}.", "yellow", stderr=not read)
    if not read:
        raise ToolscopeError(
            "No file could be read." if files else f"No {', '.join(_SUFFIXES)} file is there."
        )
    say(f"Read {read:,} of {len(files):,} files into {target.location}. {describe_new(added)}")
    warn_of_retention(target, settings.retention)
    next_command("report", store)


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise ToolscopeError(f"{path} does not exist.")
        if not path.is_dir():
            yield path
        for folder, subfolders, names in os.walk(path):
            # A store inside the folder is not input.
            is_store = "spool" in subfolders and all(
                name.endswith(("duckdb", "lock", ".state")) for name in names
            )
            subfolders[:] = [] if is_store else sorted(subfolders)
            found = (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES))
            yield from filter(Path.is_file, found)


def _shortened(reasons: list[str]) -> list[str]:
    """One damaged file must not crowd out the others. Its last reason may be why it was given up."""
    if len(reasons) <= _SKIPS_SHOWN_A_FILE:
        return reasons
    shown = _SKIPS_SHOWN_A_FILE - 2
    return [*reasons[:shown], f"{len(reasons) - shown - 1:,} more parts", reasons[-1]]


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _may_fill_memory(path: Path) -> bool:
    """A JSON document is parsed whole, so large ones take turns. Lines are streamed."""
    return _size(path) > _LARGE_BYTES and {".jsonl", ".ndjson"}.isdisjoint(path.suffixes)


def store_all(records: Iterator[Record], target: Store) -> None:
    try:
        while batch := list(islice(records, _BATCH_RECORDS)):
            target.append(batch)
            target.tend()  # a long import is folded on another core as it goes
    except OSError as error:
        raise ToolscopeError(f"Cannot write to {target.location}: {error}") from None


def count_stored(target: Store) -> Counter[str]:
    with target.reading() as reader:
        (row,) = reader.query(
            "SELECT count(*) AS tasks, sum(t.model_calls) AS model_calls, sum(t.tool_calls) AS tool_calls "
            "FROM tasks AS t"
        )
    return Counter({name: number or 0 for name, number in row.items()})


def describe_new(added: Counter[str]) -> str:
    news = ", ".join(
        count(number, name.replace("_", " ").removesuffix("s")) for name, number in added.items()
    )
    return f"New: {news or 'nothing'}."
