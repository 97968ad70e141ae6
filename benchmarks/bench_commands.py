"""Every command, the Python API and each dashboard page, on a small store and on one ten times larger.

The sessions are drawn afresh in each run, so nothing can be tuned to them. `SEED=N` draws a run's again.
"""

import http.server
import os
import random
import shlex
import subprocess
import sys
import threading
import time

from harness import forget_replays, free_port, post, probe, wait_for
from sessions import Sessions

from toolscope.cli import build_app

SMALL_CALLS = int(os.environ.get("SMALL_CALLS", 4500))
# Those that change the store come first or last.
COMMANDS = (
    "import v1 --variant v1",
    "import v2 --variant v2",
    "import v1 --variant v1 # again",
    "outcomes outcomes.csv",
    "--help",
    "report # which analyses every task that got an outcome",
    "report # again",
    "report --json",
    "report --by day",
    "report --html report.html",
    "apply",
    "replay",
    "replay mask=10",
    "diff v1 v2",
    "check --write-baseline",
    "check",
    "sql 'SELECT tool, sum(tokens) FROM tool_calls GROUP BY tool'",
    "export exported",
    "copy store copied",
    "rebuild",
    "mcp -- cat",
    "test-alert ALERT_URL",
    "demo --store demo",
)
SERVERS = {"serve": "/healthz", "dashboard": "/_stcore/health"}
WATCH = "watch v1 --alert terminal"
LAST_COMMAND = "prune --older-than 14d"


class Sink(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def run(command, folder, ready=None):
    """The seconds that a command takes, by the clock and of CPU. A server's are those until it is `ready`."""
    if not command.endswith("# again"):
        forget_replays(folder / "store")
    # A home of its own keeps `watch` and `apply` from the user's logs and settings.
    env = {
        "HOME": str(folder / "home"),
        "PATH": os.defpath,
        "TOOLSCOPE_STORE": "store",
        "TOOLSCOPE_DOWNLOAD": "false",
    }
    arguments = [sys.executable, "-m", "toolscope", *shlex.split(command, comments=True)]
    start, before, said = time.perf_counter(), os.times(), folder / "output"
    with open(said, "wb") as output:
        process = subprocess.Popen(
            arguments, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        if ready:
            wait_for(lambda: process.poll() is not None or ready(said.read_text()), timeout=300, every=0.02)
        status = process.poll() if ready else process.wait()
        took = time.perf_counter() - start
    finally:
        process.terminate()
        process.wait()
    found_something = command == "check" and status == 1 and "Traceback" not in said.read_text()
    if status and not found_something:
        raise SystemExit(f"`toolscope {command}` failed: {said.read_text()}")
    after = os.times()
    return took, after.children_user + after.children_system - before.children_user - before.children_system


def times(folder, calls, seed, alert_url):
    sessions = Sessions(seed)
    rows = [
        f"{session},{variant},{'resolved' if number % 3 else 'failed'}\n"
        for variant in ("v1", "v2")
        for number, session in enumerate(sessions.write(folder / variant, calls // 2))
    ]
    (folder / "outcomes.csv").write_text("".join(["task_id,variant,outcome\n", *rows]))
    took = {f"`{command}`": run(command.replace("ALERT_URL", alert_url), folder) for command in COMMANDS}
    for server, path in SERVERS.items():
        port = free_port()
        took[f"`{server}`, until it answers"] = run(
            f"{server} --port {port}", folder, lambda _, port=port, path=path: post(port, None, path) == 200
        )
    took |= probe("probe_reads.py", store=folder / "store")
    took["`watch`, until it has caught up"] = run(WATCH, folder, lambda said: "Watching" in said)
    return {**took, f"`{LAST_COMMAND}`": run(LAST_COMMAND, folder)}


def table(folder):
    timed = {command.split()[0] for command in (*COMMANDS, *SERVERS, WATCH, LAST_COMMAND)}
    if missing := {command.name for command in build_app().registered_commands} - timed:
        raise SystemExit(f"Add these commands to {__file__}: {', '.join(missing)}.")
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    with http.server.HTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{sink.server_port}"
        small, large = (times(folder / str(n), n, seed, url) for n in (SMALL_CALLS, 10 * SMALL_CALLS))
        sink.shutdown()
    yield f"| seconds (and of CPU), with SEED={seed} | {SMALL_CALLS:,} calls | {10 * SMALL_CALLS:,} calls | growth |"
    yield "|---|--:|--:|--:|"
    for name in sorted(large, key=lambda name: large[name][0], reverse=True):
        cells = " | ".join(f"{wall:.2f} ({cpu:.2f})" for wall, cpu in (small[name], large[name]))
        yield f"| {name} | {cells} | {large[name][0] / small[name][0]:.1f}x |"
