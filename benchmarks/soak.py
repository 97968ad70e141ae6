"""Runs writers, the server, reports and rebuilds together, killing them at random: `soak.py [SECONDS]`.

It then checks that every acknowledged record is in the store exactly once. A task counts as acknowledged once
it is flushed, once the server has taken it, half a second after it ended, or once its worker has left.
"""

import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import otlp
from harness import environment, free_port, post

import toolscope
from toolscope.report.build import build_report
from toolscope.settings import Settings, load_settings
from toolscope.store import open_store
from toolscope.store.fold import backlog
from toolscope.store.queries import Selection

CALLS = 10
PROMISED_SECONDS = 0.5


def work(task_id):
    lookup = toolscope.tool(lambda n: f"order {n} " * 50, name="lookup")
    with toolscope.task(task_id):
        for n in range(CALLS):
            toolscope.model_call(input_tokens=1000 + 200 * n)
            lookup(n)


def new_id(role):
    return f"{role}-{os.urandom(8).hex()}"


def acknowledge(task_id):
    os.write(1, f"{task_id}\n".encode())  # in one piece, since the writers share the file


def flushing():
    while True:
        work(task_id := new_id("flushing"))
        if toolscope.flush():
            acknowledge(task_id)
        time.sleep(0.05)


def unflushed():
    """It never flushes, so only prompt saving keeps its calls from SIGTERM."""
    while True:
        work(task_id := new_id("unflushed"))
        time.sleep(PROMISED_SECONDS)
        acknowledge(task_id)


def recycled():
    """Each task gets a forked worker of its own, which leaves as Celery's do."""
    while True:
        task_id = new_id("recycled")
        if not os.fork():
            work(task_id)
            os._exit(0)
        os.wait()
        acknowledge(task_id)


def rebuild():
    store = open_store(load_settings())
    while True:
        store.fold()
        backlog.rebuild(store)
        time.sleep(0.2)


def read():
    settings = load_settings()
    while True:
        with open_store(settings).reading() as reader:
            build_report(Selection(reader), settings)
        time.sleep(0.2)


WRITERS = {role.__name__: role for role in (flushing, unflushed, recycled)}
SCRIPTED = {**WRITERS, "read": read, "rebuild": rebuild}
ROLES = (*SCRIPTED, "serve")


def send(port, stop, acknowledged):
    """Sends as an exporter does: again and again until it is acknowledged, and now and then twice."""
    for number in itertools.count():
        body = otlp.batch(number)
        while post(port, body) != 200:
            if stop.wait(0.2):
                return
        acknowledged.update({f"batch-{number}-{task}": otlp.STEPS for task in range(otlp.TASKS)})
        if number % 5 == 0:
            post(port, body)
        if stop.wait(0.2):
            return


def soak(folder, seconds):
    store, port, chance = folder / "store", free_port(), random.Random()
    acknowledged, stop = {}, threading.Event()

    def start(role):
        command = ["-m", "toolscope", "serve", "--port", str(port)] if role == "serve" else [__file__, role]
        with open(folder / ("flushed" if role in WRITERS else "log"), "ab") as output:
            env = environment(store, TOOLSCOPE_STRICT="1")
            return subprocess.Popen(
                [sys.executable, *command], env=env, stdout=output, start_new_session=True
            )

    def kill(process):
        if process.poll() is not None:
            raise SystemExit(f"{process.args} stopped by itself, with status {process.returncode}.")
        graceful = "serve" in process.args  # it would exit cleanly, which proves nothing
        os.killpg(process.pid, signal.SIGKILL if graceful or chance.random() < 0.5 else signal.SIGTERM)
        process.wait()

    running = [start(role) for role in ROLES]
    sender = threading.Thread(target=send, args=(port, stop, acknowledged))
    sender.start()
    kills, deadline = 0, time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            time.sleep(chance.uniform(0.5, 3))
            victim = chance.randrange(len(ROLES))
            kill(running[victim])
            running[victim], kills = start(ROLES[victim]), kills + 1
    finally:
        stop.set()
        for process in running:
            if process.poll() is None:
                kill(process)
        sender.join()

    acknowledged.update(dict.fromkeys((folder / "flushed").read_text().split(), CALLS))
    _, rows = open_store(Settings(store=str(store))).user_query(
        """SELECT task_id, (SELECT count(*) FROM tool_calls t WHERE t.task_id = tasks.task_id),
        (SELECT count(*) FROM model_calls m WHERE m.task_id = tasks.task_id) FROM tasks"""
    )
    found = {task: counts for task, *counts in rows}
    wrong = [task for task, calls in acknowledged.items() if found.get(task) != [calls, calls]]
    by_role = Counter(task.partition("-")[0] for task in acknowledged)
    print(
        f"{kills} kills; {2 * sum(acknowledged.values()):,} calls acknowledged in {len(acknowledged):,} tasks "
        f"({', '.join(f'{number:,} {role}' for role, number in by_role.items())}); "
        f"{len(wrong)} tasks with a call lost or doubled."
    )
    for task in wrong[:10]:
        print(
            f"{task}: {acknowledged[task]} of each acknowledged, (tool, model) calls found: {found.get(task)}"
        )
    return not wrong and len(found) == len(rows) and by_role.keys() == {"batch", *WRITERS}


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "300"
    if argument in SCRIPTED:
        SCRIPTED[argument]()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not soak(Path(scratch), float(argument)))
