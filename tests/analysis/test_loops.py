import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import METER, Run, orders, words

from toolscope.settings import Polling

CUT = json.dumps(orders(500))[:4000]


def repeat(times, tool, result, arguments=None, *, wait=0, run=None):
    run = run or Run()
    for n in range(times):
        run.step(tool, *(it(n) if callable(it) else it for it in (result, arguments)), wait=wait)
    return run


def loops(run, polling=None):
    return [(row.tool, row.calls, row.cause) for row in run.rows(polling).loops]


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


@pytest.mark.parametrize("case", QUIET)
def test_what_is_no_loop_stays_quiet(case):
    rows = QUIET[case]().rows()
    assert (rows.loops, rows.symptoms) == ([], [])
    assert {row.truncation for row in rows.tool_calls} == {"none"}


@pytest.mark.parametrize(
    ("times", "result", "wait", "cause"),
    [
        (1535, '{"status": "running"}', 4, "polling"),
        (12, "no change", 300, "polling"),
        (121, lambda n: f"done, pid={4000 + n}, duration: {n}.5ms", 0, "unchanged_result"),
        (6, lambda n: {"sent": True, "message_id": f"m{n}x9"}, 0, "unchanged_result"),
        (50, "", 0, "empty_result"),
        (3, "[]", 0, "empty_result"),
        (4, RuntimeError("service is down"), 0, "error"),
        (25, CUT, 0, "silent_truncation"),
        (3, "a line\n" * 2000, 0, "silent_truncation"),
        (3, f"{CUT}\n[Output truncated]", 0, "truncation"),
        (3, "x" * 4000, 0, "unchanged_result"),
        (10_943, "patch applied", 0, "unchanged_result"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_loop_is_found_whole_with_its_cause(times, result, wait, cause):
    assert loops(repeat(times, "act", result, wait=wait)) == [("act", times, cause)]


def test_repeats_across_the_users_messages_are_a_loop():
    run = Run()
    for _ in range(4):
        run.step("read", "same").think().think(user_tokens=12)
    assert loops(run) == [("read", 4, "unchanged_result")]


def test_polling_has_an_allowance_in_tokens():
    run = repeat(10, "wait_for_build", "nothing new", run=Run(opening=50_000))
    assert loops(run) == []
    assert loops(run, Polling(tokens=100_000)) == [("wait_for_build", 10, "polling")]


def test_wasted_tokens_are_the_input_of_the_model_calls_that_asked_again():
    rows = repeat(5, "read", words(100)).end().rows()
    assert rows.loops[0].wasted_tokens == sum(call.input_tokens for call in rows.model_calls[1:5])
    assert [row.repeat_count for row in rows.tool_calls] == [1, 2, 3, 4, 5]


def test_wasted_tokens_are_unknown_without_model_calls():
    run = Run()
    for _ in range(3):
        run.call("read", "same")
    assert [(row.calls, row.wasted_tokens) for row in run.rows().loops] == [(3, None)]


def test_a_long_cycle_takes_in_the_short_loops_inside_it():
    run = Run()
    for tool in "aaab" * 4:
        run.step(tool, tool)
    assert [(row.cycle, row.calls, row.rounds) for row in run.rows().loops] == [("a → a → a → b", 16, 4)]


def test_fetching_again_after_each_compaction_is_a_loop_in_the_end():
    run = Run()
    for _ in range(12):
        run.step("read", words(3000)).think().compact()
    assert loops(run) == [("read", 12, "unchanged_result")]


def test_contexts_do_not_share_a_loop():
    run = Run()
    for agent in "abc":
        run.think(context=agent).call("read", "same", context=agent)
    assert loops(run) == []


@pytest.mark.parametrize(
    ("run", "kind"),
    [
        (lambda: repeat(6, "quote", lambda n: f"price is {n * 7 % 10}"), "noisy_repeat"),
        (
            lambda: repeat(6, "get", lambda n: f"Error: P10{n} not found", lambda n: {"id": n}),
            "repeated_error",
        ),
        (lambda: repeat(1, "get", "ok").end("failed", step_limit=True), "step_limit"),
    ],
)
def test_weaker_symptoms_are_shown_but_are_no_loops(run, kind):
    rows = run().rows()
    assert ([row.kind for row in rows.symptoms], rows.loops) == ([kind], [])


def evidence(run):
    return [row.truncation_evidence for row in run.rows().tool_calls]


def test_different_results_at_one_ceiling_were_cut():
    run = repeat(3, "read", lambda n: words(5000, ("cat", "dog", "fox")[n])[:8000], lambda n: {"file": n})
    assert evidence(run.step("read", "short", {"file": 9})) == ["ceiling"] * 3 + [None]


def test_less_delivered_than_returned_is_a_cut_but_minifying_is_not():
    text = json.dumps(orders(100), indent=2)
    cut = Run().step("read", words(900), delivered=METER.text(words(300)))
    minified = Run().step("read", text, delivered=METER.text(json.dumps(orders(100), separators=(",", ":"))))
    assert evidence(cut) + evidence(minified) == ["delivered_less", None]
    assert [(row.tokens, row.returned_tokens) for row in cut.rows().tool_calls] == [(300, 900)]


@given(st.text("abc", max_size=40))
def test_loops_are_found_exactly_when_some_cycle_goes_round_three_times(tools):
    run = Run()
    for tool in tools:
        run.step(tool, tool)
    rows = run.end().rows()
    cycles = (tools[at : at + n] for n in range(1, 6) for at in range(len(tools) - n + 1))
    assert bool(rows.loops) == any(cycle * 3 in tools for cycle in cycles)
    assert sum(loop.calls for loop in rows.loops) == sum(row.in_loop for row in rows.tool_calls)
    assert all(loop.rounds >= 3 for loop in rows.loops)
