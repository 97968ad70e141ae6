"""Puts the server together, and runs it until it is told to stop."""

from __future__ import annotations

import ipaddress
import signal
import socket
from collections.abc import Callable, Sequence

import uvicorn

from toolscope.errors import ToolscopeError
from toolscope.measure import Meter
from toolscope.server.app import create_app
from toolscope.server.ingest import Ingest
from toolscope.server.supervisor import Supervisor
from toolscope.settings import Settings
from toolscope.store import open_store

_DRAIN_SECONDS = 10
# A backlog can take the watcher far longer, and senders need not wait for that.
_START_SECONDS = 10
# Longer than clients keep an idle connection, so that they never send on one that we are closing.
_KEEP_ALIVE_SECONDS = 120


def listen(host: str, port: int, *, beyond_loopback: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not beyond_loopback and not ipaddress.ip_address(address[0]).is_loopback:
            raise ToolscopeError(
                f"Other machines can reach {address[0]}. Set a bearer token in TOOLSCOPE_TOKEN, "
                "or pass --no-auth to let anyone write to the store."
            )
        bound = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ToolscopeError(f"Cannot listen on {host}:{port}: {reason}. See --host and --port.") from None
    # asyncio turns Nagle's delay off only for a socket that says it is TCP.
    return socket.socket(family, kind, protocol, bound.detach())


def run(
    listener: socket.socket,
    settings: Settings,
    load_meter: Callable[[Settings], Meter],
    *,
    token: str,
    urls: Sequence[str],
    ready: Callable[[], None],
) -> None:
    store = open_store(settings)
    with store.shared_state("alerts"):  # a store that cannot be written to is refused now
        pass
    watcher = Supervisor(settings, urls)
    try:
        config = uvicorn.Config(
            create_app(Ingest(store, load_meter(settings)), watcher, token),
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)
        for stop in (signal.SIGINT, signal.SIGTERM):
            # Once it has drained, uvicorn raises the signal again, which would end us before the watcher.
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        watcher.reported.wait(_START_SECONDS)
        ready()
        server.run([listener])
    finally:
        watcher.stop()
