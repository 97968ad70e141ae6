"""`toolscope copy`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import replace

from toolscope.cli.common import say
from toolscope.cli.importing import count_stored, describe_new
from toolscope.cli.prune import warn_of_retention
from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.records import Record, TaskEvent
from toolscope.settings import load_settings
from toolscope.store import StoreReader, open_store
from toolscope.store.queries import contents
from toolscope.store.retention import stored_tasks


def copy(
    source: Annotated[str, typer.Argument(help="A store's folder or URL.")],
    target: Annotated[str, typer.Argument(help="Another, such as clickhouse://HOST/DATABASE.")],
) -> None:
    """Add one store's tasks to another. Copying twice changes nothing."""
    from toolscope.importing.reading import store_all

    settings = load_settings(store=target)
    origin = open_store(load_settings(store=source).without_retention())
    destination = open_store(settings.without_retention())
    if origin.location == destination.location:
        raise ToolscopeError(f"{origin.location} is both the source and the target.")
    if not (tasks := count_stored(origin)["tasks"]):
        raise ToolscopeError(f"{origin.location} has no tasks to copy.")
    before = count_stored(destination)
    with origin.reading() as reader:
        store_all(_records(reader), destination)
    if applied := origin.shared_value("applied"):
        with destination.shared_state("applied") as state:
            state.data = state.data or applied
    news = describe_new(count_stored(destination) - before)
    say(f"Copied {count(tasks, 'task')} from {origin.location} to {destination.location}. {news}")
    warn_of_retention(destination, settings.retention)


def _records(reader: StoreReader) -> Iterator[Record]:
    for _, records in stored_tasks(reader, contents.stored_keys(reader)):
        for record in records:
            # An outcome has found its tasks already, and must not spread to those that came after it.
            settled = isinstance(record, TaskEvent) and record.late
            yield replace(record, late="this_variant") if settled else record
