"""A guard's processor time in the caller's thread, and a round trip through the MCP proxy. Medians, in ms."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import toolscope
from toolscope import guard
from toolscope.demo.orders import ORDERS

SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    content = [{"type": "text", "text": "some words " * (request["params"]["arguments"]["chars"] // 11)}]
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"content": content}}), flush=True)
"""


def median_ms(clock, action, *arguments):
    times = []
    for _ in range(30):
        start = clock()
        action(*arguments)
        times.append(clock() - start)
        time.sleep(0.1)  # an agent waits for its model between calls
    return statistics.median(times) * 1000


def round_trip(server, chars):
    params = {"name": "text", "arguments": {"chars": chars}}
    server.stdin.write(json.dumps({"id": 1, "method": "tools/call", "params": params}).encode() + b"\n")
    server.stdin.flush()
    server.stdout.readline()


def main():
    text = json.dumps(ORDERS)
    guards = {
        "trim": guard.trim(max_tokens=2000),
        "refuse": guard.refuse(max_rows=50),
        "page": guard.page(),
        "table": guard.table(),
        "minify": guard.minify(),
        "spill": guard.spill(),
        "break_loops": guard.break_loops(),
    }
    for name, wrap in guards.items():
        print(f"{name}, {len(text):,} characters: {median_ms(time.thread_time, wrap(lambda: text)):.1f}")
    toolscope.flush()
    for name, prefix in (("direct", []), ("proxy", [sys.executable, "-m", "toolscope", "mcp", "--"])):
        command = [*prefix, sys.executable, "-c", SERVER]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            for chars in (4000, 1_000_000):
                print(
                    f"{name}, {chars:,} characters: {median_ms(time.perf_counter, round_trip, server, chars):.1f}"
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TOOLSCOPE_STORE=f"{folder}/store", TOOLSCOPE_SPILL_FOLDER=f"{folder}/spill")
        main()
