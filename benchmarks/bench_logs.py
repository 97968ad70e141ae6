"""`import` of a large folder of Claude Code logs: the first time, with nothing new, and with one new turn.

The first is set against parsing the logs and counting their results once, and against ccusage, which counts none.
"""

import json
import os
import random
import subprocess
import sys
import sysconfig
from datetime import datetime, timedelta
from pathlib import Path

from harness import PEERS, Figure, environment, run_watched, seconds
from workload import plain_tiktoken, rows_json

MEGABYTES = int(os.environ.get("LOG_MEGABYTES", 1000))
STEPS = 200
TOOLSCOPE = [sys.executable, "-m", "toolscope"]
SMALL_FILES = 5000
CCUSAGE = PEERS / "ccusage/node_modules/.bin/ccusage"


def write_logs(folder, size, steps=STEPS):
    """As in real logs, a row has its envelope, a reply is several rows, and a result stands there twice."""
    chance = random.Random(0)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(path.read_text("utf-8", "replace") for path in sources)

    def text(chars):
        start = chance.randrange(len(code) - chars)
        return code[start : start + chars]

    def rows():
        for step in range(steps):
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
                message = {**reply, "content": [block], "usage": usage}
                yield {
                    "type": "assistant",
                    "message": message,
                    "requestId": reply["id"].replace("msg", "req"),
                }
            answer = {"type": "tool_result", "tool_use_id": call, "content": result}
            yield {"type": "user", "message": {"role": "user", "content": [answer]}, "toolUseResult": result}

    folder.mkdir(parents=True)
    written, now = 0, datetime(2026, 1, 1)
    while written < size:
        session, parent = f"{chance.getrandbits(128):032x}", None
        with open(folder / f"{session}.jsonl", "w") as file:
            for row in rows():
                now += timedelta(seconds=1)
                envelope = {"parentUuid": parent, "isSidechain": False, "cwd": "/src", "sessionId": session}
                parent = f"{chance.getrandbits(128):032x}"
                line = json.dumps(
                    {**envelope, **row, "uuid": parent, "timestamp": f"{now.isoformat()}.000Z"},
                    separators=(",", ":"),
                )
                written += file.write(line + "\n")


def floor(folder, count):
    for path in folder.iterdir():
        with open(path, "rb") as file:
            for row in map(json.loads, file):
                if row["type"] == "user":
                    count(row["message"]["content"][0]["content"])


def own_state(store):
    return {"TOOLSCOPE_STATE_FOLDER": str(store.with_name("state"))}


def toolscope(store, *arguments):
    settings = environment(store, **own_state(store))
    return subprocess.run(
        [*TOOLSCOPE, *arguments], env=settings, capture_output=True, check=True, cwd=store.parent
    )


def ccusage(home):
    command = [CCUSAGE, "daily", "--offline", "--json"]
    done = subprocess.run(
        command, env={"PATH": os.environ["PATH"], "HOME": home}, capture_output=True, check=True
    )
    return json.loads(done.stdout)["totals"]["outputTokens"]


def add_turn(path):
    """Its last turn once more, under new ids."""
    new = os.urandom(6).hex()
    with open(path, "a") as file:
        for row in path.read_text().splitlines()[-4:]:
            for start in ('"msg_', '"req_', '"toolu_', '"uuid":"'):
                row = row.replace(start, start + new)
            file.write(row + "\n")


def importing_again(home, logs, store, first):
    """`first` is the seconds that the first import took."""
    unchanged = seconds(lambda: toolscope(store, "import", logs), 5)
    start = seconds(lambda: toolscope(store, "--help"), 5)
    detail = f"{unchanged:.2f} s against {start:.2f} s"
    yield Figure("`import` with nothing new, against `--help`", unchanged / start, at_most=2, detail=detail)
    if CCUSAGE.exists():
        summed = toolscope(store, "sql", "--json", "SELECT sum(output_tokens) AS tokens FROM model_calls")
        assert ccusage(home) == json.loads(summed.stdout)[0]["tokens"], "the two did not read the same calls"
        theirs = seconds(lambda: ccusage(home), 3)
        detail = f"ccusage takes {theirs:.2f} s each time"
        yield Figure("The same, against ccusage", unchanged / theirs, detail=detail)
        yield Figure("The first `import` with `fast`, against ccusage", first / theirs, detail=detail)

    turns = []
    for path in sorted(logs.iterdir())[:3]:
        add_turn(path)
        turns.append(seconds(lambda: toolscope(store, "import", logs)))
    yield Figure(f"`import` of one new turn in {MEGABYTES:,} MB", sorted(turns)[1], " s", at_most=1)

    small, store = home / "small", store.with_name("store-small")
    write_logs(small, SMALL_FILES * 9500, steps=1)
    files = sum(1 for _ in small.iterdir())
    toolscope(store, "import", small)
    unchanged = seconds(lambda: toolscope(store, "import", small), 5)
    yield Figure(f"`import` with nothing new in {files:,} files", unchanged, " s", at_most=1)


def figures(folder):
    home, count = folder / "home", plain_tiktoken()
    logs = home / ".claude/projects/project"
    write_logs(logs, MEGABYTES * 10**6)
    least = seconds(lambda: floor(logs, count))
    for name, fast, target in (("tiktoken", "false", 1.2), ("the `fast` extra", "true", 0.5)):
        store = folder / f"store-{fast}"
        took, peak = run_watched(
            [*TOOLSCOPE, "import", str(logs)], store, **own_state(store), TOOLSCOPE_FAST=fast
        )
        detail = f"{took:.0f} s against {least:.0f} s for `json.loads` and tiktoken"
        yield Figure(
            f"`import` of {MEGABYTES:,} MB with {name}, against the floor",
            took / least,
            at_most=target,
            detail=detail,
        )
        yield Figure("Its peak memory", peak, " MB", at_most=600)
    yield from importing_again(home, logs, store, took)
