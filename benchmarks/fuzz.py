"""Feeds mutated input to the parsers that we wrote: `fuzz.py [SECONDS] [SEED] [FOLDER_OF_SAMPLES]`.

A parser may refuse input with its own error. Any other exception, or a slow case, is printed once, with the
seed that repeats it. The samples are the tests' own; a folder of real logs makes the search wider.
"""

import base64
import contextlib
import copy
import json
import logging
import os
import random
import sys
import tempfile
import time
import traceback
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "sources" / "logs"))

import made_logs
import otlp
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import toolscope
from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.tables.tabulate import tabulate
from toolscope.analysis.task import analyse
from toolscope.mcp.framing import Relay
from toolscope.mcp.session import Session
from toolscope.measure import Measurer
from toolscope.settings import Settings
from toolscope.sources.files import UnreadableFile, json_values, open_utf8
from toolscope.sources.logs import read_file
from toolscope.sources.source import Source
from toolscope.store import codec

SLOW_SECONDS = 5
ODD = [
    None,
    True,
    -1,
    0,
    1.5,
    2**70,
    float("nan"),
    "",
    "x",
    "\ud83d",
    "[",
    "{}",
    "1e999",
    [],
    {},
    [[]],
    [None],
    {"a": {}},
]
PIECES = [
    *(
        "truncated",
        "omitted",
        "Showing lines 1-20 of 99",
        "more",
        "offset=",
        "saved to /tmp/a",
        "page 1 of 3",
        "...",
    ),
    *(
        '"has_more": true',
        '"total": ',
        "chars",
        "KB",
        "1,024",
        "9" * 40,
        "1e999",
        "10:20:30",
        "pid=",
        "Error: ",
        "…",
    ),
    *"[]{}()<>\"'\\:,. \n\t\0\ud83d漢",
]
MCP = [
    {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    {"id": 1, "result": {"tools": [{"name": "a", "inputSchema": {}, "outputSchema": {"type": "object"}}]}},
    {
        "id": 2,
        "method": "tools/call",
        "params": {"name": "a", "arguments": {"n": 1}, "_meta": {"traceparent": "00"}},
    },
    {
        "id": 2,
        "result": {"content": [{"type": "text", "text": "hi"}], "structuredContent": {}, "isError": False},
    },
    [{"id": "b", "method": "tools/call", "params": {"name": "b"}}],
    {"id": "b", "result": {"resultType": "task", "taskId": "t"}},
    {"id": 4, "method": "tasks/get", "params": {"taskId": "t"}},
    {"id": 4, "result": {"taskId": "t", "status": "completed", "result": {"content": []}}},
    {"method": "notifications/cancelled", "params": {"requestId": 2}},
    {"id": 5, "error": {"code": -1, "message": "no"}},
]


def mutated(value, chance):
    """A copy with one value replaced, removed or repeated, even inside JSON that a string holds."""
    if isinstance(value, str) and value.startswith(("{", "[")) and chance.random() < 0.8:
        with contextlib.suppress(ValueError):
            return json.dumps(mutated(json.loads(value), chance))
    if not isinstance(value, (list, dict)) or not value or chance.random() < 0.06:
        cut = value[: chance.randrange(len(value))] if isinstance(value, str) and value else None
        return copy.deepcopy(chance.choice([cut, cut, *ODD]))
    value = copy.copy(value)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (roll := chance.random()) < 0.06:
        del value[key]
    elif roll < 0.1 and isinstance(value, list):
        value.insert(chance.randrange(len(value)), value[key])
    else:
        value[key] = mutated(value[key], chance)
    return value


def as_lines(values, chance):
    values = list(values)
    for at in chance.choices(range(len(values)), k=chance.randint(1, 12)):
        values[at] = mutated(values[at], chance)
    data = "".join(json.dumps(value) + "\n" for value in values).encode()
    return data[: chance.randrange(len(data))] if chance.random() < 0.05 else data


def shortened(value, most=12):
    if isinstance(value, dict):
        return {key: shortened(member, 200 if key == "attributes" else 12) for key, member in value.items()}
    if isinstance(value, list):
        return [shortened(member) for member in value[:most]]
    return value[:3000] if isinstance(value, str) else value


def own_samples():
    spans = MessageToDict(ExportTraceServiceRequest.FromString(otlp.batch(0)))
    for span in spans["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span.update({key: base64.b64decode(span[key]).hex() for key in ("traceId", "spanId")})
    return [
        made_logs.claude_turns(1, 2, 3),
        made_logs.timed([made_logs.codex_meta("run"), *made_logs.codex_turn("a", 0)]),
        [made_logs.trajectory([("one", made_logs.wrapped("one"))] * 3)],
        [{"observations": made_logs.langfuse_observations()}],
        [made_logs.openai_messages()],
        [made_logs.anthropic_messages()],
        [shortened(spans)],
    ]


def samples_in(folders):
    """The start of a few files from each folder."""
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for path in [Path(parent, name) for name in sorted(names) if name.endswith((".json", ".jsonl"))][
                :4
            ]:
                with contextlib.suppress(UnreadableFile), open_utf8(path) as lines:
                    next(read_file(Source(path, MEASURER)), None)
                    yield [shortened(value) for value in islice(json_values(lines, []), 40)]


def fuzz_notices(chance, folder, samples):
    text = "".join(chance.choices(PIECES, k=chance.randint(1, 30)))
    MEASURER.text(text * chance.choice([1, 1, 1, 5, 2000]))
    MEASURER.result(mutated({"total": 9, "rows": [{"id": n, "note": text} for n in range(30)]}, chance))


def fuzz_files(chance, folder, samples):
    """Logs and spans, through to the rows that a fold would store."""
    (path := folder / "input.json").write_bytes(as_lines(chance.choice(samples), chance))
    records = []
    with contextlib.suppress(UnreadableFile):
        records += read_file(Source(path, MEASURER))
    records, damaged = codec.from_lines(codec.to_lines(records))
    assert not damaged, damaged[0][:300]
    for key, members in assign_tasks(records).items():
        assert codec.unpack(codec.pack(members)) == members
        tabulate(key, analyse(members, Settings()))


def fuzz_mcp(chance, folder, samples):
    session = Session("fuzz")

    def handle(message):
        return session.from_client(message) or session.from_server(message)

    relay, data = Relay(-1, -1, handle, rewrites=chance.random() < 0.5), as_lines(MCP, chance)
    data, size = data + b"\n", chance.randint(1, 200)
    assert b"".join(relay.feed(data[start : start + size]) for start in range(0, len(data), size)) == data
    session.close()
    assert toolscope.flush()


MEASURER = Measurer(Settings(download=False))


def main(seconds=60, seed=None, *folders):
    seed, faults, cases = int(seed or random.randrange(10**9)), set(), 0
    os.environ["TOOLSCOPE_STRICT"] = "1"
    logging.disable()
    samples = [*own_samples(), *samples_in(folders)]
    with tempfile.TemporaryDirectory() as scratch:
        toolscope.init(store=scratch)
        deadline = time.monotonic() + float(seconds)
        while not cases or time.monotonic() < deadline:
            target, began = (
                (fuzz_notices, fuzz_files, fuzz_files, fuzz_mcp)[(seed + cases) % 4],
                time.process_time(),
            )
            try:
                target(random.Random(seed + cases), Path(scratch), samples)
                assert time.process_time() - began < SLOW_SECONDS, "slow"
            except Exception as error:
                place = (
                    traceback.extract_tb(error.__traceback__)[-1][:2],
                    str(error)[:30] * (type(error) is AssertionError),
                )
                if place not in faults:
                    faults.add(place)
                    print(f"{target.__name__}, seed {seed + cases}:\n{traceback.format_exc(-2)}", flush=True)
            cases += 1
    print(f"{cases:,} cases from {len(samples)} samples, starting at seed {seed}; {len(faults)} faults.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
