"""`toolscope serve`."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Annotated

import typer

from toolscope.cli.common import StoreOption, ready_measurer, say
from toolscope.cli.listening import address_of, listen
from toolscope.errors import ToolscopeError, missing_extra
from toolscope.settings import load_settings
from toolscope.store import open_store

_NEEDS_TOKEN = "Set a bearer token in TOOLSCOPE_TOKEN, or pass --no-auth to let anyone write to the store."


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 4318,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Also take OTLP over gRPC here. Exporters expect 4317."),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many processes take requests.")] = 1,
    alert: Annotated[
        list[str] | None,
        typer.Option(envvar="TOOLSCOPE_ALERTS", metavar="URL", help="Send alerts here. May be repeated."),
    ] = None,
    token: Annotated[
        str, typer.Option(envvar="TOOLSCOPE_TOKEN", show_default=False, help="The bearer token to require.")
    ] = "",
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Allow any address without a token.")] = False,
    store: StoreOption = None,
) -> None:
    """Receive OTLP, alert on running tasks, and offer Prometheus metrics."""
    from toolscope.alerts.targets import open_targets

    try:
        from toolscope.server.run import run
        from toolscope.server.worker import Service
    except ModuleNotFoundError:
        raise missing_extra("server", "`toolscope serve`") from None
    if grpc_port is not None and find_spec("grpc") is None:
        raise missing_extra("server", "--grpc-port")
    settings, urls, token = load_settings(store=store), alert or [], token.strip()
    if settings.store.lower().startswith("chdb://"):
        raise ToolscopeError(
            "A chdb store admits one process, and `serve` has two. Use a folder or a server."
        )
    targets = ", ".join(target.name for target in open_targets(urls)) or "none (see --alert)"
    unprotected = None if token or no_auth else _NEEDS_TOKEN
    with listen(host, port, unprotected=unprotected) as listener:
        greeting, grpc_address = f"Listening on http://{address_of(listener)}\n", None
        if grpc_port is not None:
            # gRPC opens its own socket. This one checks the address first, and turns port 0 into a free one.
            with listen(host, grpc_port, unprotected=unprotected, flag="--grpc-port") as probe:
                grpc_address = address_of(probe)
            greeting += f"Listening for gRPC on {grpc_address}\n"
        greeting += f"Store: {open_store(settings).location}\n"
        greeting += f"Retention: {settings.retention or 'none for this store'}\nAlert targets: {targets}"
        service = Service(listener, grpc_address, token, workers, settings, ready_measurer)
        run(service, urls, lambda: say(greeting))
