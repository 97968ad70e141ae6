"""What every benchmark shares."""

from __future__ import annotations

import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
PEERS = HERE.parent / ".venv-peers"


class Figure(NamedTuple):
    what: str
    value: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    def row(self) -> str:
        target, met = "", ""
        if self.at_most is not None:
            target, met = (
                f"at most {self.at_most:g}{self.unit}",
                "yes" if self.value <= self.at_most else "**no**",
            )
        if self.at_least is not None:
            target, met = (
                f"at least {self.at_least:g}{self.unit}",
                "yes" if self.value >= self.at_least else "**no**",
            )
        value = f"{self.value:,.0f}" if self.value >= 20 else f"{self.value:.2f}"
        return f"| {self.what} | {value}{self.unit} | {target} | {met} | {self.detail} |"


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def environment(store: Path, **extra: str) -> dict[str, str]:
    clean = {
        name: value for name, value in os.environ.items() if not name.startswith(("TOOLSCOPE_", "OTEL_"))
    }
    return {**clean, "TOOLSCOPE_STORE": str(store), "TOOLSCOPE_DOWNLOAD": "false", **extra}


def forget_replays(store: Path) -> None:
    """A store remembers its last report's replays, and a process its tasks. Both would flatter the next timing."""
    from toolscope.replay.task import recent

    recent.clear()
    (store / "replays.state").unlink(missing_ok=True)


def probe(script: str, *arguments: object, store: Path, python: Path | None = None) -> Any:
    """Run one of these scripts in a fresh process, and return the JSON that it prints."""
    command = [str(python or sys.executable), str(HERE / script), *map(str, arguments)]
    done = subprocess.run(
        command, env=environment(store), stdout=subprocess.PIPE, check=True, cwd=store.parent
    )
    return json.loads(done.stdout)


def run_watched(command: list[str], store: Path, **settings: str) -> tuple[float, float]:
    """A command's seconds, and the peak megabytes of it and its children together."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=environment(store, **settings), stdout=subprocess.DEVNULL, cwd=store.parent
    )
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, sum(megabytes(process.pid)))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak


def megabytes(pid: int) -> list[float]:
    """The resident memory of a process and of each of its descendants. Linux only."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        threads = Path(f"/proc/{pid}/task").iterdir()
        children = [int(child) for thread in threads for child in (thread / "children").read_text().split()]
    except OSError:
        return []
    return [
        pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
        *(size for child in children for size in megabytes(child)),
    ]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def post(port: int, body: bytes | None, path: str = "/v1/traces") -> int:
    """The status of one request to a server on loopback, or 0 if it did not answer. No body makes it a GET."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/x-protobuf"})
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return 0
    finally:
        connection.close()


def wait_for(condition: Callable[[], Any], timeout: float, every: float = 0.2) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up after {timeout} s.")
        time.sleep(every)
