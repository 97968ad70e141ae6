"""Spans stored per second, from the same batches: `serve`, and Phoenix on SQLite."""

import contextlib
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import otlp
import phoenix_server
from harness import Figure, environment, free_port, megabytes, post, wait_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from workload import plain_tiktoken

import toolscope
from toolscope.measure import Measurer
from toolscope.measure.json_text import parse_json
from toolscope.settings import Settings
from toolscope.sources.spans.otlp import spans_from_protobuf

OUR_BATCHES = 120
THEIR_BATCHES = 20
SENDERS = 4
# Times Phoenix, at the better number of workers.
TARGETS = {("no messages", "tiktoken"): 35, ("no messages", "`fast`"): 80, ("whole requests", "tiktoken"): 30}


class Rates(NamedTuple):
    stored: float  # spans a second
    acknowledged: float
    megabytes: float  # the peak of the largest process


def measure(command, env, port, batches, stored):
    """From the first request until the last is answered, and until a query sees the last span."""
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
        answered = time.perf_counter()
        wait_for(lambda: stored() >= otlp.SPANS * len(batches), timeout=900, every=0.05)
        spans = otlp.SPANS * len(timed)
        return Rates(spans / (time.perf_counter() - start), spans / (answered - start), peak)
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


def ours(folder, batches, workers, fast):
    port, spans = free_port(), otlp.SPANS * len(batches)
    command = [sys.executable, "-m", "toolscope", "serve", "--port", str(port), "--workers", str(workers)]

    def stored():
        # The server does the folding. The query waits for the analysis of tasks that are still running.
        if any((folder / "spool").glob("*.jsonl")):
            return 0
        (row,) = toolscope.connect(folder).sql("SELECT sum(tool_calls + model_calls) AS calls FROM tasks")
        return row["calls"] or 0

    measured = measure(command, environment(folder, TOOLSCOPE_FAST=str(fast).lower()), port, batches, stored)
    if (found := stored()) != spans:
        raise SystemExit(f"{folder} holds {found:,} calls, but {spans:,} spans were sent.")
    return measured


def floor(batches, fast):
    """Spans a second for one core that only decodes each batch, parses each result and counts its tokens."""
    count = Measurer(Settings(fast=True), bulk=True).count if fast else plain_tiktoken()
    count("loaded")
    start = time.process_time()
    for body in batches:
        for span in spans_from_protobuf(ExportTraceServiceRequest.FromString(body)):
            if result := span.text("gen_ai.tool.call.result"):
                parse_json(result), count(result)
    return otlp.SPANS * len(batches) / (time.process_time() - start)


def figures(folder):
    plain = [otlp.batch(number) for number in range(OUR_BATCHES + 1)]
    whole = [plain[0], *otlp.interleaved_batches()]
    for number, (workload, batches) in enumerate((("no messages", plain), ("whole requests", whole))):
        # Phoenix gets fewer batches, spread over the run, so that their requests are as long on average.
        theirs = phoenix(folder / f"phoenix-{number}", batches[:: len(batches) // THEIR_BATCHES]).stored
        for counter, fast in (("tiktoken", False), ("`fast`", True)):
            if batches is plain:
                most = floor(batches, fast)
                name = f"Only decoding and counting, on one core, {counter}: to Phoenix"
                yield Figure(name, most / theirs, detail=f"{most:,.0f} spans a second against {theirs:,.0f}")
            runs = [ours(folder / f"{number}-{fast}-{workers}", batches, workers, fast) for workers in (1, 2)]
            (one, two), acknowledged, peaks = zip(*runs, strict=True)
            yield Figure(
                f"`serve`, {workload}, {counter}: to Phoenix",
                max(one, two) / theirs,
                at_least=TARGETS.get((workload, counter)),
                detail=f"{max(one, two):,.0f} spans a second against {theirs:,.0f}; "
                f"{max(acknowledged):,.0f} acknowledged, which is on disk but not yet analysed",
            )
            yield Figure(
                "Two workers against one",
                two / one,
                at_least=1 if batches is whole else None,
                detail=f"{two:,.0f} spans a second against {one:,.0f}",
            )
            yield Figure("Its largest process", max(peaks), " MB", at_most=600)
