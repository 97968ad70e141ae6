"""Loops, and look-alikes that are none. `benchmarks/loops.py` scores the plain rules on them too."""

import json

from runs import Run, orders, words

CUT = json.dumps(orders(500))[:4000]


def repeat(times, tool, result, arguments=None, *, wait=0, run=None):
    run = run or Run()
    for n in range(times):
        run.step(tool, *(it(n) if callable(it) else it for it in (result, arguments)), wait=wait)
    return run


def batch_work():
    run = Run()
    for n in range(10):
        for tool in ("search", "move", "edit"):
            run.step(tool, "ok", {"file": n})
    return run


def edit_and_retest():
    run = Run()
    for n in range(8):
        run.step("edit", "edited", {"line": n}).step("bash", "1 failed", {"command": "pytest"})
    return run


def reread_after_compaction():
    run = Run()
    for _ in range(4):
        run.step("read", words(3000), {"file": "a"}).think().compact()
    return run


def old_polls_and_a_retry():
    run = repeat(2, "check", "no change")
    return repeat(1, "check", "no change", run=repeat(6, "work", str, lambda n: {"n": n}, run=run))


def parallel_duplicates():
    run = Run().think()
    for _ in range(5):
        run.call("read", "same")
    return run.think()


QUIET = {
    "slow polling": lambda: repeat(4, "get_job", "no change", wait=300),
    "empty commands": lambda: repeat(4, "bash", "", {"command": ""}),
    "sleeps": lambda: repeat(4, "bash", "", {"command": "sleep 30"}),
    "a job under way": lambda: repeat(12, "get_job", '{"status": "running"}'),
    "stream": lambda: repeat(50, "read", lambda n: f"chunk {n:03} ".ljust(8192, "x")),
    "batch work": batch_work,
    "blocks": lambda: repeat(
        20, "load", lambda n: f"{n:03}".ljust(4096, "y"), lambda n: {"offset": n * 4096}
    ),
    "edit then re-test": edit_and_retest,
    "other arguments": lambda: repeat(3, "search", "no results", lambda n: {"query": n}),
    "re-read after compaction": reread_after_compaction,
    "old polls": old_polls_and_a_retry,
    "parallel duplicates": parallel_duplicates,
    "twice": lambda: repeat(2, "read", "same"),
}


def acting(times, result, cause, wait=0):
    return lambda: repeat(times, "act", result, wait=wait), ("act", times, cause)


def across_messages():
    run = Run()
    for _ in range(4):
        run.step("read", "same").think().think(user_tokens=12)
    return run


def back_and_forth():
    run = Run()
    for _ in range(6):
        run.step("open", "the file is read-only").step("close", "closed")
    return run


# Each with its (tool, calls, cause).
LOOPS = {
    "polling for two hours": acting(1535, '{"status": "running"}', "polling", wait=4),
    "slow polling for an hour": acting(12, "no change", "polling", wait=300),
    "durations and process ids": acting(
        121, lambda n: f"done, pid={4000 + n}, duration: {n}.5ms", "unchanged_result"
    ),
    "fresh message ids": acting(6, lambda n: {"sent": True, "message_id": f"m{n}x9"}, "unchanged_result"),
    "empty text": acting(50, "", "empty_result"),
    "empty list": acting(3, "[]", "empty_result"),
    "error": acting(4, RuntimeError("service is down"), "error"),
    "JSON that stops short": acting(25, CUT, "silent_truncation"),
    "a cap on lines": acting(3, "a line\n" * 2000, "silent_truncation"),
    "CSV that breaks off": acting(
        3, "".join(f"O-{n},shipped,Lyon,{n * 7}\n" for n in range(500))[:4000], "silent_truncation"
    ),
    "an error that speaks of waiting": acting(5, RuntimeError("database not ready"), "error"),
    "a marked cut": acting(3, f"{CUT}\n[Output truncated]", "truncation"),
    "one result of a round size": acting(3, "x" * 4000, "unchanged_result"),
    "headless for ever": acting(10_943, "patch applied", "unchanged_result"),
    "across the user's messages": (across_messages, ("read", 4, "unchanged_result")),
    "back and forth": (back_and_forth, ("open", 12, "unchanged_result")),
}
