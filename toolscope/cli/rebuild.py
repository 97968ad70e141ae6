"""`toolscope rebuild`."""

from __future__ import annotations

from toolscope.cli.common import StoreOption, say
from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.settings import load_settings
from toolscope.store import open_store, own_settings


def rebuild(store: StoreOption = None) -> None:
    """Give the store your polling and stall settings, and analyse every task again. Agents carry on meanwhile."""
    from toolscope.store.fold import backlog
    from toolscope.store.queries.health import failed_tasks

    target = open_store(load_settings(store=store).without_retention())
    before = own_settings.adopt(target)
    if before and (changed := own_settings.differences(target.settings, before)):
        say(f"The store now analyses its tasks with {', '.join(changed)}.")
    target.fold()
    backlog.analyse_waiting(target)
    if not (tasks := backlog.rebuild(target)):
        raise ToolscopeError(f"{target.location} has no tasks to rebuild.")
    say(f"Rebuilt {count(tasks, 'task')} in {target.location}.")
    with target.snapshot() as reader:
        if failed := failed_tasks(reader):
            say(
                f"The analysis of {count(len(failed), 'task')} failed. `toolscope report` says more.",
                "yellow",
            )
