"""`toolscope dashboard`."""

from __future__ import annotations

import ipaddress
import socket
import sys
import threading
import time
import webbrowser
from contextlib import ExitStack
from typing import Annotated

import typer

from toolscope.cli.common import StoreOption, needs_dashboard_extra, say
from toolscope.cli.listening import address_of, listen
from toolscope.settings import use_store

_NEEDS_LOGIN = (
    "The dashboard needs a login there. Set up Streamlit's OIDC login under [auth] in .streamlit/secrets.toml, "
    "or pass --proxy-login if a proxy in front of it does the login."
)


def dashboard(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8501,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a login.")] = "127.0.0.1",
    proxy_login: Annotated[
        bool, typer.Option("--proxy-login", help="A proxy in front does the login, so ask for none here.")
    ] = False,
    harnesses: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="HARNESS", help="Also import and follow its logs, as `watch` does. Or: all."
        ),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Open the dashboard: findings, tools, tasks, loops, replays and comparisons."""
    with needs_dashboard_extra("The dashboard"):
        from toolscope.dashboard import launch, login, source

    if store is not None:
        use_store(store)
    location = source.opened().location
    secrets = None if proxy_login else login.find_secrets()
    with listen(host, port, unprotected=None if proxy_login or secrets else _NEEDS_LOGIN) as probe:
        address, url = probe.getsockname()[0], f"http://{address_of(probe)}"
    local = ipaddress.ip_address(address).is_loopback
    if secrets and not local:
        login.require(secrets)
    with ExitStack() as stack:
        if harnesses:
            from toolscope.cli.watch import watching_in_background

            stack.enter_context(watching_in_background(harnesses, url))
        threading.Thread(target=_announce, args=(address, port, url, location), daemon=True).start()
        launch.serve(address, port, any_host_name=proxy_login or not local)


def _announce(address: str, port: int, url: str, location: str) -> None:
    from toolscope.alerts.targets import has_desktop

    while True:
        try:
            socket.create_connection((address, port)).close()
            break
        except OSError:
            time.sleep(0.1)
    say(f"The dashboard for {location} is at {url} (Ctrl+C stops it).")
    # With no desktop, `webbrowser` would start a text browser in this terminal.
    if has_desktop() and sys.stdout.isatty():
        webbrowser.open(url)
