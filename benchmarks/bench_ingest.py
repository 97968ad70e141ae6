"""Spans stored per second, from the same batches: `serve`, its first release, and Phoenix on SQLite."""

import contextlib
import json
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import otlp
import phoenix_server
from harness import HERE, Figure, environment, free_port, megabytes, post, wait_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from toolscope.measure import Measurer
from toolscope.measure.json_text import parse_json
from toolscope.settings import Settings
from toolscope.sources.spans.otlp import spans_from_protobuf

RELEASED = "7e8c8f4"
OUR_BATCHES = 120
THEIR_BATCHES = 20
SENDERS = 4


def measure(command, env, port, batches, stored):
    """Spans a second from the first request until a query sees the last span, and one process's peak megabytes."""
    server = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak, done = 0.0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.2):
            peak = max([peak, *megabytes(server.pid)])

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

    def stored():
        with contextlib.closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM spans").fetchone()[0]

    return measure(phoenix_server.COMMAND, phoenix_server.settings(folder, port), port, batches, stored)


def ours(folder, batches, *options, fast="false", source=None):
    """`source` is a folder with another release of toolscope."""
    port, extra = free_port(), {"PYTHONPATH": str(source)} if source else {}
    env = environment(folder, TOOLSCOPE_FAST=fast, **extra)
    # -P keeps the working folder's toolscope from hiding that release.
    command = [sys.executable, "-P", "-m", "toolscope"]
    spans = otlp.SPANS * len(batches)

    def stored():
        # The server does the folding, and a batch leaves the spool once it is in the tables.
        return 0 if any((folder / "spool").glob("*.jsonl")) else spans

    measured = measure([*command, "serve", "--port", str(port), *options], env, port, batches, stored)
    query = "SELECT sum(tool_calls + model_calls) AS calls FROM tasks"
    (found,) = json.loads(subprocess.check_output([*command, "sql", "--json", query], env=env))
    if found["calls"] != spans:
        raise SystemExit(f"{folder} holds {found['calls']:,} calls, but {spans:,} spans were sent.")
    return measured


def released(folder):
    archive = subprocess.check_output(["git", "archive", RELEASED, "toolscope"], cwd=HERE.parent)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def floor(batches, fast):
    """Spans a second for one core that only decodes each batch, parses each result and counts its tokens."""
    measurer = Measurer(Settings(fast=fast == "true"), bulk=True)
    measurer.tokenizer.load()
    start = time.process_time()
    for body in batches:
        for span in spans_from_protobuf(ExportTraceServiceRequest.FromString(body)):
            if result := span.text("gen_ai.tool.call.result"):
                parse_json(result), measurer.count(result)
    return otlp.SPANS * len(batches) / (time.process_time() - start)


def figures(folder):
    plain = [otlp.batch(number) for number in range(OUR_BATCHES + 1)]
    whole = [plain[0], *otlp.interleaved_batches()]
    workloads = (("no messages", plain), ("whole requests", whole))
    release = released(folder / "release")
    for number, (workload, batches) in enumerate(workloads):
        # Phoenix gets fewer batches, spread over the run, so that their requests are as long on average.
        theirs, _ = phoenix(folder / f"phoenix-{number}", batches[:: len(batches) // THEIR_BATCHES])
        for counter, fast, target in (("tiktoken", "false", 30), ("`fast`", "true", 60)):
            if batches is plain:
                most = floor(batches, fast)
                name = f"Only decoding and counting, on one core, {counter}: to Phoenix"
                yield Figure(name, most / theirs, detail=f"{most:,.0f} spans a second against {theirs:,.0f}")
            before, _ = ours(folder / f"before-{number}-{fast}", batches, fast=fast, source=release)
            for workers in ("1", "2"):
                rate, peak = ours(
                    folder / f"{number}-{fast}-{workers}", batches, "--workers", workers, fast=fast
                )
                name = f"`serve --workers {workers}`, {workload}, {counter}"
                detail = f"{rate:,.0f} spans a second against"
                yield Figure(
                    f"{name}: to Phoenix", rate / theirs, at_least=target, detail=f"{detail} {theirs:,.0f}"
                )
                gain = 2.5 if batches is whole else None
                yield Figure(
                    f"The same, to {RELEASED}", rate / before, at_least=gain, detail=f"{detail} {before:,.0f}"
                )
                yield Figure("Its largest process", peak, " MB", at_most=600)
