"""A call is on disk soon after it ends, whatever holds the measuring up."""

import signal
import threading
import time

from peers import until

import toolscope
from toolscope.measure import Measurer

# The vocabulary never finishes loading.
STUCK = """
import os, signal, threading, time, toolscope
from pathlib import Path
from toolscope.measure.tokens import Tokenizer

loading, build = threading.Event(), Tokenizer._build
Tokenizer._build = lambda *_: (loading.set(), threading.Event().wait())

def work(name):
    with toolscope.task(name):
        toolscope.tool(lambda: "one two three", name="echo")()
"""
CALLS = "SELECT task_id, chars, tokens_basis FROM tool_calls ORDER BY task_id"


def test_a_process_that_is_terminated_while_the_vocabulary_loads_leaves_estimates(python, sql):
    steps = """
work("t")
while not any(b"echo" in path.read_bytes() for path in Path("store/spool").glob("[!.]*.jsonl")):
    time.sleep(0.02)
os.kill(os.getpid(), signal.SIGTERM)
"""
    python(STUCK + steps, code=-signal.SIGTERM)
    assert sql(CALLS) == [{"task_id": "t", "chars": 13, "tokens_basis": "estimated"}]


def test_a_fork_neither_waits_for_the_vocabulary_nor_leaves_the_child_estimating(python, sql):
    steps = """
toolscope.instrument.runtime.EXIT_SECONDS = 1
work("parent")
loading.wait()
if not os.fork():
    Tokenizer._build = build
    work("child")
    os._exit(0 if toolscope.flush() else 1)
assert os.wait()[1] == 0
"""
    python(STUCK + "import toolscope.instrument.runtime" + steps)
    assert [(row["task_id"], row["tokens_basis"]) for row in sql(CALLS)] == [
        ("child", "counted"),
        ("parent", "estimated"),
    ]


def test_the_measured_record_replaces_its_estimate(monkeypatch, tmp_path, sql):
    go, measure = threading.Event(), Measurer.arguments

    def held_up(*given, **options):
        if threading.current_thread().name == "toolscope":
            go.wait()
        return measure(*given, **options)

    monkeypatch.setattr(Measurer, "arguments", held_up)
    with toolscope.task("t"):
        toolscope.tool(lambda n: "one two three", name="echo")(1)
    until(lambda: any(b"echo" in path.read_bytes() for path in tmp_path.glob("store/spool/[!.]*.jsonl")))
    go.set()
    assert sql(CALLS) == [{"task_id": "t", "chars": 13, "tokens_basis": "counted"}]


def test_a_forked_child_that_is_the_first_to_record_is_kept(python, sql):
    script = """
        import os, toolscope
        for n in range(2):
            if not os.fork():
                with toolscope.task(n):
                    toolscope.model_call(input_tokens=100)
                os._exit(0)
            os.wait()
    """
    python(script)
    assert sql("SELECT sum(input_tokens) AS tokens FROM tasks") == [{"tokens": 200}]


def test_a_child_that_records_nothing_keeps_its_own_exit(python):
    script = """
        import os, toolscope
        toolscope.init()
        leave = os._exit
        if not os.fork():
            leave(0 if os._exit is leave else 1)
        print(os.wait()[1])
    """
    assert python(script).stdout == "0\n"


def test_a_clock_that_was_ahead_once_does_not_date_later_calls(monkeypatch, sql):
    nap = toolscope.tool(time.sleep, name="nap")
    with monkeypatch.context() as patch, toolscope.task("ahead"):
        patch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 86_400 * 10**9)
        nap(0)
    with toolscope.task("later"):
        nap(0.02)
    (later,) = sql(
        """SELECT duration_ms >= 20 AS lasted, started_at < (SELECT max(started_at) FROM tool_calls) AS in_the_past
        FROM tool_calls WHERE task_id = 'later'"""
    )
    assert later == {"lasted": True, "in_the_past": True}


def test_with_a_hash_key_a_guess_matches_nothing_that_is_exported(traced, use_hash_key):
    def exported_hashes(key):
        use_hash_key(key)
        traced[1].clear()
        toolscope.tool(lambda pin: f"The PIN is {pin}.", name="pin")("493817")
        toolscope.flush()
        (span,) = traced[1].get_finished_spans()
        return {span.attributes[f"toolscope.{name}"] for name in ("result.digest", "call.arguments")}

    guessed, keyed = exported_hashes(""), exported_hashes("a fleet's key")
    assert len(guessed | keyed) == 4
    assert exported_hashes("a fleet's key") == keyed
