"""`import` of a large folder of Claude Code logs, against parsing it and counting its results once."""

import json
import os
import random
import sys
import sysconfig
from datetime import datetime, timedelta
from pathlib import Path

from harness import Figure, run_watched, seconds
from workload import plain_tiktoken, rows_json

MEGABYTES = int(os.environ.get("LOG_MEGABYTES", 1000))
STEPS = 200


def write_logs(folder, size):
    """As in real logs, a row has its envelope, a reply is several rows, and a result stands there twice."""
    chance = random.Random(0)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(path.read_text("utf-8", "replace") for path in sources)

    def text(chars):
        start = chance.randrange(len(code) - chars)
        return code[start : start + chars]

    def rows():
        for step in range(STEPS):
            chars = min(30_000, int(chance.lognormvariate(7.4, 1.1)))
            result = rows_json(chars, chance) if step % 5 == 0 else text(chars)
            call = f"toolu_{chance.getrandbits(96):024x}"
            usage = {"input_tokens": 3, "cache_read_input_tokens": 15_000 + 900 * step, "output_tokens": 90}
            reply = {
                "id": f"msg_{chance.getrandbits(96):024x}",
                "role": "assistant",
                "model": "claude-opus-4-6",
            }
            tool_use = {
                "type": "tool_use",
                "id": call,
                "name": "Read",
                "input": {"file_path": f"/src/{step}.py"},
            }
            for block in (
                {"type": "thinking", "thinking": text(600)},
                {"type": "text", "text": text(150)},
                tool_use,
            ):
                yield {"type": "assistant", "message": {**reply, "content": [block], "usage": usage}}
            answer = {"type": "tool_result", "tool_use_id": call, "content": result}
            yield {"type": "user", "message": {"role": "user", "content": [answer]}, "toolUseResult": result}

    folder.mkdir()
    written, now = 0, datetime(2026, 1, 1)
    while written < size:
        session, parent = f"{chance.getrandbits(128):032x}", None
        with open(folder / f"{session}.jsonl", "w") as file:
            for row in rows():
                now += timedelta(seconds=1)
                envelope = {"parentUuid": parent, "isSidechain": False, "cwd": "/src", "sessionId": session}
                parent = f"{chance.getrandbits(128):032x}"
                line = json.dumps({**envelope, **row, "uuid": parent, "timestamp": f"{now.isoformat()}Z"})
                written += file.write(line + "\n")


def floor(folder, count):
    for path in folder.iterdir():
        with open(path, "rb") as file:
            for row in map(json.loads, file):
                if row["type"] == "user":
                    count(row["message"]["content"][0]["content"])


def figures(folder):
    logs, count = folder / "logs", plain_tiktoken()
    write_logs(logs, MEGABYTES * 10**6)
    least = seconds(lambda: floor(logs, count))
    for name, fast, target in (("tiktoken", "false", 1.2), ("the `fast` extra", "true", 0.5)):
        command = [sys.executable, "-m", "toolscope", "import", str(logs)]
        took, peak = run_watched(command, folder / f"store-{fast}", TOOLSCOPE_FAST=fast)
        detail = f"{took:.0f} s against {least:.0f} s for `json.loads` and tiktoken"
        yield Figure(
            f"`import` of {MEGABYTES:,} MB with {name}, against the floor",
            took / least,
            at_most=target,
            detail=detail,
        )
        yield Figure("Its peak memory", peak, " MB", at_most=600)
