"""Options and output that the commands share."""

from __future__ import annotations

import functools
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
    showing = on_progress.set(context.with_resource(_rebuild_progress()))
    context.call_on_close(lambda: on_progress.reset(showing))


@contextmanager
def _rebuild_progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. In a log, a line at each tenth."""
    shown, tenth, began = ExitStack(), 0, 0.0
    advance: Callable[..., None] | None = None

    def tell(done: int, total: int) -> None:
        nonlocal advance, tenth, began
        if not done:
            tenth, began = 0, time.monotonic()
            say(
                f"Analysing {count(total, 'stored task')} with this version and these settings.",
                "dim",
                stderr=True,
            )
        if done == total:
            shown.close()
            advance = None
        elif sys.stderr.isatty():
            if advance is None:
                from rich.progress import Progress

                bar = shown.enter_context(Progress(console=console(stderr=True), transient=True))
                advance = functools.partial(bar.update, bar.add_task("Analysing", total=total))
            advance(completed=done)
        elif tenth < (tenth := 10 * done // total):
            say(f"Analysed {done:,} of {total:,} in {time.monotonic() - began:.0f} s.", "dim", stderr=True)

    with shown:
        yield tell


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
