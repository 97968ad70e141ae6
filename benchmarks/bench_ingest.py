"""Spans stored and queryable per second: `serve` against Phoenix on SQLite, with the same batches."""

import contextlib
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import otlp
from harness import PEERS, Figure, environment, free_port, megabytes, post, wait_for

from toolscope.settings import Settings
from toolscope.store import open_store

OUR_BATCHES = 500
THEIR_BATCHES = 20
SENDERS = 4
# Phoenix's gRPC port listens on every address and has no switch, so it is left unopened.
PHOENIX = """
from phoenix.server import grpc_server, main
async def unopened(self): pass
grpc_server.GrpcServer.__aenter__ = unopened
main.main()
"""


def measure(command, env, port, batches, stored):
    """Spans a second from the first request until a query sees the last span, and the peak megabytes."""
    server = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak, done = 0.0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.2):
            peak = max(peak, megabytes(server.pid))

    def send(body):
        wait_for(lambda: post(port, body) == 200, timeout=600)

    try:
        wait_for(lambda: server.poll() is not None or post(port, None, "/healthz") == 200, timeout=300)
        if server.poll() is not None:
            raise SystemExit(f"{command} did not start.")
        warm_up, *timed = batches
        send(warm_up)
        wait_for(lambda: stored() >= otlp.SPANS, timeout=300)
        threading.Thread(target=watch).start()
        start = time.perf_counter()
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(send, timed))
        wait_for(lambda: stored() >= otlp.SPANS * len(batches), timeout=900)
        return otlp.SPANS * len(timed) / (time.perf_counter() - start), peak
    finally:
        done.set()
        server.terminate()
        server.wait()


def phoenix(folder, batches):
    port = free_port()
    env = environment(
        folder,
        PHOENIX_WORKING_DIR=str(folder),
        PHOENIX_HOST="127.0.0.1",
        PHOENIX_PORT=str(port),
        PHOENIX_TELEMETRY_ENABLED="false",
        PHOENIX_ALLOW_EXTERNAL_RESOURCES="false",
    )

    def stored():
        with contextlib.closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM spans").fetchone()[0]

    return measure([PEERS / "phoenix/bin/python", "-c", PHOENIX, "serve"], env, port, batches, stored)


def ours(folder, batches, fast):
    port, store = free_port(), open_store(Settings(store=str(folder)))

    def stored():
        # The server does the folding; this only looks.
        if store.spool.batches():
            return 0
        return store.user_query("SELECT coalesce(sum(tool_calls + model_calls), 0) FROM tasks")[1][0][0]

    command = [sys.executable, "-m", "toolscope", "serve", "--port", str(port)]
    return measure(command, environment(folder, TOOLSCOPE_FAST=fast), port, batches, stored)


def figures(folder):
    batches = [otlp.batch(number) for number in range(OUR_BATCHES + 1)]
    theirs, _ = phoenix(folder / "phoenix", batches[: THEIR_BATCHES + 1])
    for name, fast, target in (("tiktoken", "false", 30), ("the `fast` extra", "true", 100)):
        rate, peak = ours(folder / f"store-{fast}", batches, fast)
        detail = f"{rate:,.0f} spans a second against {theirs:,.0f}"
        yield Figure(f"`serve` with {name}, against Phoenix", rate / theirs, at_least=target, detail=detail)
        yield Figure("Its peak memory, all processes", peak, " MB", at_most=600)
