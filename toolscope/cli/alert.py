"""`toolscope test-alert`."""

from __future__ import annotations

import os
import time
from typing import Annotated

import typer
from msgspec.structs import replace

from toolscope.cli.common import complain, say
from toolscope.settings import load_settings


def send_test_alert(
    urls: Annotated[
        list[str],
        typer.Argument(envvar="TOOLSCOPE_ALERTS", metavar="URL...", help="As for --alert, or `desktop`."),
    ],
    resolve: Annotated[bool, typer.Option("--resolve", help="Send its resolution straight after.")] = False,
) -> None:
    """Send a test alert to each target. Exits with 1 if one does not take it."""
    from toolscope.alerts.message import Alert
    from toolscope.alerts.targets import Undelivered, open_targets

    alert = Alert(
        id=os.urandom(8).hex(),
        kind="test",
        summary="A test alert from toolscope. Nothing is wrong.",
        link=load_settings().alerts.dashboard_url,
        started_at=time.time(),
    )
    failed = False
    for target in open_targets(urls):
        try:
            target.send(alert)
            if resolve:
                target.send(replace(alert, status="resolved"))
            say(f"{target.name}: delivered")
        except Undelivered as error:
            complain(f"{target.name}: not delivered: {error}")
            failed = True
    raise typer.Exit(int(failed))
