"""Options and output that the commands share."""

from __future__ import annotations

import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import typer
from rich.console import Console

from toolscope.errors import missing_extra
from toolscope.figures import plain
from toolscope.measure import Measurer
from toolscope.plural import count
from toolscope.settings import Settings, use_store
from toolscope.store.interface import on_progress

StoreOption = Annotated[
    str | None, typer.Option("--store", help="The store. Default: TOOLSCOPE_STORE, else ./.toolscope.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def before_command(
    context: typer.Context,
    store: StoreOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=lambda shown: shown and _print_version())
    ] = False,
) -> None:
    if store is not None:
        use_store(store)
    showing = on_progress.set(context.with_resource(_RebuildProgress()))
    context.call_on_close(lambda: on_progress.reset(showing))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share that is done. Only a terminal is shown anything."""
    if not (screen := console(stderr=True)).is_terminal:
        yield lambda share: None
        return
    from rich.progress import Progress

    with Progress(console=screen, transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task(description, total=1)
        # Reading is followed by analysis, so the bar is never shown as full.
        yield lambda share: progress.update(bar, completed=min(share, 0.99))


class _RebuildProgress(ExitStack):
    """A bar on a terminal. In a log, a line at each tenth."""

    _show: Callable[[float], None] | None = None
    _tenth, _began = 0, 0.0

    def __call__(self, done: int, total: int) -> None:
        if not done:
            self._tenth, self._began = 0, time.monotonic()
            tasks = count(total, "stored task")
            say(f"Analysing {tasks} with this version and these settings.", "dim", stderr=True)
        if done == total:
            self.close()
            self._show = None
        elif sys.stderr.isatty():
            self._show = self._show or self.enter_context(progress_bar("Analysing"))
            self._show(done / total)
        elif (tenth := 10 * done // total) > self._tenth:
            self._tenth, seconds = tenth, time.monotonic() - self._began
            say(f"Analysed {done:,} of {total:,} in {seconds:.0f} s.", "dim", stderr=True)


def console(*, stderr: bool = False) -> Console:
    """Users' text is never read as markup. Piped output is not squeezed into 80 columns."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty() and "COLUMNS" not in os.environ
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=120 if piped else None)


def say(message: str, style: str | None = None, *, stderr: bool = False) -> None:
    console(stderr=stderr).print("\n".join(map(plain, message.split("\n"))), style=style, soft_wrap=True)


def complain(message: str) -> None:
    say(message, "red", stderr=True)


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2, default=_json_default, allow_nan=False) + "\n")


def next_command(command: str, store: str | None) -> None:
    named = f" --store {shlex.quote(store)}" if store and "://" not in store else ""
    say(f"Next: toolscope {command}{named}", "dim")


def ready_measurer(settings: Settings, **options: Any) -> Measurer:
    measurer = Measurer(settings, bulk=True, **options)
    measurer.wait_for_vocabulary()
    return measurer


@contextmanager
def needs_dashboard_extra(what: str) -> Iterator[None]:
    """Stands around the imports that only the `dashboard` extra satisfies."""
    try:
        yield
    except ModuleNotFoundError:
        raise missing_extra("dashboard", what) from None


def _json_default(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else str(value)


def _print_version() -> None:
    from importlib.metadata import version

    say(f"toolscope {version('toolscope')}")
    raise typer.Exit
