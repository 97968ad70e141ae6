"""Runs a stdio server as a child, and stands in for it: its streams, its signals and its exit status."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import IO

from toolscope.errors import ToolscopeError, shield
from toolscope.instrument import runtime
from toolscope.mcp.framing import Relay
from toolscope.mcp.guarding import Guarding
from toolscope.mcp.session import Session

_FORWARDED = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
# Once the server has gone, a process that it left behind may keep its stdout open.
_QUIET_SECONDS = 0.5


def run_proxy(command: Sequence[str], task_id: str, guarding: Guarding | None) -> int:
    """The server's exit status, or minus the signal that killed it."""
    try:
        # On Windows, `npx` is found only with its extension.
        program = [shutil.which(command[0]) or command[0], *command[1:]]
        server = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise ToolscopeError(f"Cannot start {command[0]}: {error.strerror}.") from None
    assert server.stdin and server.stdout
    for name in _FORWARDED:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, frame: server.send_signal(number))

    session = Session(task_id, guarding)
    requests = Relay(
        0, server.stdin.fileno(), session.from_client, rewrites=bool(guarding and guarding.adds_tool)
    )
    replies = Relay(server.stdout.fileno(), 1, session.from_server, rewrites=guarding is not None)
    _start(requests, server.stdin)
    relaying = _start(replies, server.stdout)

    status, ended = server.wait(), time.monotonic()
    while relaying.is_alive():
        since = replies.waiting_since
        if since is not None and time.monotonic() - max(since, ended) > _QUIET_SECONDS:
            break
        relaying.join(0.05)
    with shield:
        session.close()
    runtime.flush()  # no agent waits on us now, so a large last result may take longer than an exit allows
    runtime.shutdown()
    return status


def leave_as(status: int) -> int:
    """Die of the signal that killed the server, if one did. Otherwise, the code to exit with."""
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


def _start(relay: Relay, pipe: IO[bytes]) -> threading.Thread:
    def run() -> None:
        # Closing the pipe tells the server that its client has closed that end.
        with pipe:
            relay.run()

    thread = threading.Thread(target=run, name="toolscope-relay", daemon=True)
    thread.start()
    return thread
