"""`toolscope watch`."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from toolscope.cli.common import StoreOption, progress_bar
from toolscope.settings import Settings, load_settings


def watch(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Logs, or folders of them.", show_default=False),
    ] = None,
    harnesses: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="HARNESS", help="Follow its usual folder, as for import. May be repeated."
        ),
    ] = None,
    alert: Annotated[
        list[str] | None,
        typer.Option(
            envvar="TOOLSCOPE_ALERTS",
            metavar="TARGET",
            help="A URL as for serve, `desktop` or `terminal`. May be repeated. Default: the desktop, if there is "
            "one. The terminal always gets alerts.",
        ),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Follow coding agents' logs live, and alert on loops and stalls. By default, it follows all that it finds."""
    settings, stop = load_settings(store=store), threading.Event()
    with _started(settings, paths or [], harnesses or [], alert or [], with_table=sys.stdout.isatty()) as run:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        run(stop)


@contextmanager
def watching_in_background(harnesses: Sequence[str], dashboard_url: str) -> Iterator[None]:
    """For the dashboard, whose first page should already have the history."""
    settings, stop = load_settings(), threading.Event()
    if settings.alerts.dashboard_url == Settings().alerts.dashboard_url:
        settings = replace(settings, alerts=replace(settings.alerts, dashboard_url=dashboard_url))
    with _started(settings, [], harnesses, os.environ.get("TOOLSCOPE_ALERTS", "").split()) as run:
        (thread := threading.Thread(target=run, args=(stop,), name="toolscope-watch")).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@contextmanager
def _started(
    settings: Settings,
    paths: Sequence[Path],
    harnesses: Sequence[str],
    alerts: Sequence[str],
    *,
    with_table: bool = False,
) -> Iterator[Callable[[threading.Event], None]]:
    """Reads the history, and gives a function that watches until its event is set."""
    from toolscope.alerts.targets import has_desktop, notifier, open_targets
    from toolscope.watch.screen import Screen
    from toolscope.watch.watcher import LogWatcher

    screen = Screen(with_table=with_table)
    if not alerts and has_desktop() and notifier():
        alerts = ["desktop"]
    targets = [screen, *open_targets(name for name in alerts if name != "terminal")]
    with closing(screen), closing(LogWatcher(settings, paths, harnesses, targets, screen)) as watcher:
        watcher.read_history(progress_bar("Reading what is already there"))
        yield watcher.run
