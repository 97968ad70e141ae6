"""`toolscope prune`."""

from __future__ import annotations

from typing import Annotated

import typer

from toolscope.cli.common import StoreOption, say
from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.settings import load_settings
from toolscope.store import Store, open_store
from toolscope.store.retention import count_expired, cutoff


def prune(
    older_than: Annotated[
        str | None, typer.Option(help="Such as 12h or 30d. Default: the `retention` setting.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    store: StoreOption = None,
) -> None:
    """Remove whole tasks that have done nothing for this long, and give the space back."""
    from rich.filesize import decimal

    settings = load_settings(store=store)
    age = settings.retention if older_than is None else older_than
    target = open_store(settings.without_retention())
    if age is None:
        raise ToolscopeError(
            f"No `retention` is set for {target.location}. Say what to remove, as in: "
            "toolscope prune --older-than 30d"
        )
    pruned = target.prune(before := cutoff(age), dry_run=dry_run)
    if pruned.tasks and not dry_run:
        with target.shared_state("imports") as imported:
            imported.data = b""  # so that importing their logs again brings the tasks back
    last_active = f"last active before {before:%Y-%m-%d %H:%M} UTC"
    if pruned.tasks:
        removed = f"{count(pruned.tasks, 'task')} ({count(pruned.calls, 'call')}) {last_active}"
        say(f"{'Would remove' if dry_run else 'Removed'} {removed} from {target.location}.")
    else:
        say(f"No task in {target.location} was {last_active}.")
    freed = f" Freed {decimal(pruned.freed_bytes)}." if pruned.freed_bytes else ""
    undated = f", {pruned.undated:,} of them for having no times" if pruned.undated else ""
    kept = count(pruned.recent + pruned.undated, "task")
    say(f"{'Would keep' if dry_run else 'Kept'} {kept}{undated}.{freed}")


def warn_of_retention(target: Store, retention: str | None) -> None:
    """For a command that has just added old runs."""
    if retention is None:
        return
    with target.reading() as reader:
        expired = count_expired(reader, cutoff(retention)).tasks
    if expired:
        say(
            f"The `retention` setting ({retention}) will remove {count(expired, 'older task')} within a day, "
            "possibly at the next command. To keep old runs, raise or remove the setting.",
            "yellow",
        )
