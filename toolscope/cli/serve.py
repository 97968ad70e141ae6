"""`toolscope serve`."""

from __future__ import annotations

from typing import Annotated

import typer

from toolscope.cli.common import StoreOption, ready_meter, say
from toolscope.errors import ToolscopeError, missing_extra
from toolscope.settings import load_settings
from toolscope.store import open_store


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 4318,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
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
    """Receive OTLP over HTTP, alert on running tasks, and offer Prometheus metrics."""
    from toolscope.alerts.targets import open_targets

    try:
        from toolscope.server.run import listen, run
    except ModuleNotFoundError:
        raise missing_extra("server", "`toolscope serve`") from None
    settings, urls, token = load_settings(store=store), alert or [], token.strip()
    if settings.store.lower().startswith("chdb://"):
        raise ToolscopeError(
            "A chdb store admits one process, and `serve` has two. Use a folder or a server."
        )
    targets = ", ".join(target.name for target in open_targets(urls)) or "none (see --alert)"
    with listen(host, port, beyond_loopback=bool(token) or no_auth) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        greeting = f"Listening on {url}\nStore: {open_store(settings).location}\nAlert targets: {targets}"
        run(listener, settings, ready_meter, token=token, urls=urls, ready=lambda: say(greeting))
