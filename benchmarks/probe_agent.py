"""What toolscope costs a running agent: `probe_agent.py memory CALLS` or `probe_agent.py latency CHARS`."""

import asyncio
import json
import os
import random
import sys
import time
from pathlib import Path

import opentelemetry.sdk.trace  # noqa: F401  (an instrumented agent has this already)


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory(calls):
    before = resident()
    from workload import rows_json

    import toolscope

    text = rows_json(4000, random.Random(0))
    lookup = toolscope.tool(
        lambda n: text.replace("O-", f"{n}-", 1) if n % 10 == 0 else f"Order {n} was sent."
    )
    added = []
    for first in range(0, calls, 20):
        with toolscope.task(first):
            for n in range(first, first + 20):
                lookup(n)
        if first % 2000 == 0:  # at a pace at which every call is measured and none dropped
            toolscope.flush()
            added.append(resident() - before)
    tenth = len(added) // 10
    return {"peak": max(added), "early": max(added[tenth : 2 * tenth]), "late": max(added[-tenth:])}


async def latency(chars):
    """How late a 1 ms timer fires while an agent makes ten tool calls a second."""
    from workload import rows_json

    import toolscope

    results = [rows_json(chars, random.Random(n)) for n in range(50)]

    async def lateness(tool, calls):
        late = []
        for n in range(calls):
            tool(n)
            for _ in range(80):
                start = time.perf_counter()
                await asyncio.sleep(0.001)
                late.append((time.perf_counter() - start) * 1000 - 1)
        return sorted(late)

    loading = await lateness(toolscope.tool(str), 20)
    bare, wrapped = [
        await lateness(tool, 50) for tool in (results.__getitem__, toolscope.tool(results.__getitem__))
    ]
    return {"loading": loading[-1], "bare": bare[-len(bare) // 100], "wrapped": wrapped[-len(wrapped) // 100]}


if __name__ == "__main__":
    number = int(sys.argv[2])
    print(json.dumps(memory(number) if sys.argv[1] == "memory" else asyncio.run(latency(number))))
