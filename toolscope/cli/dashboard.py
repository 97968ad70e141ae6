"""`toolscope dashboard`."""

from __future__ import annotations

import os
import socket
import sys
import threading
import time
import webbrowser
from typing import Annotated

import typer

from toolscope.cli.common import StoreOption, needs_dashboard_extra, say
from toolscope.errors import ToolscopeError


def dashboard(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 8501,
    store: StoreOption = None,
) -> None:
    """Open the dashboard: tools, tasks, loops and comparisons."""
    with needs_dashboard_extra("The dashboard"):
        from toolscope.dashboard import launch, source

    if store is not None:
        os.environ["TOOLSCOPE_STORE"] = store
    location = source.opened()[0].location
    try:
        socket.create_server((launch.HOST, port)).close()
    except OSError as error:
        raise ToolscopeError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    threading.Thread(target=_announce, args=(launch.HOST, port, location), daemon=True).start()
    launch.serve(port)


def _announce(host: str, port: int, location: str) -> None:
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((host, port)) == 0:
                break
        time.sleep(0.1)
    url = f"http://{host}:{port}"
    say(f"The dashboard for {location} is at {url} (Ctrl+C stops it).")
    # With no desktop, `webbrowser` would start a text browser in this terminal.
    desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if desktop and sys.stdout.isatty():
        webbrowser.open(url)
