import json
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loop_cases import LOOPS, QUIET, repeat
from runs import MEASURER, Run, orders, words

from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.task import analyse
from toolscope.settings import Settings, Stalls

FAILURE = "Exit code 1\nAssertionError: 3 != 4"


def analysed(run, **thresholds):
    (records,) = assign_tasks(run.records).values()
    return analyse(records, Settings(stalls=Stalls(**thresholds)))


def stalls(run, **thresholds):
    found = analysed(run, **thresholds).stalls.values()
    return [(it.tool, it.steps, it.cause) for of_context in found for it in of_context]


def loops(run):
    return [len(it.results) for of_context in analysed(run).loops.values() for it in of_context]


def rephrasing(result, times=8):
    return repeat(times, "search", result, lambda n: {"query": f"wording {n}"})


def editing(test_output):
    run = Run()
    for n in range(8):
        run.step("bash", "", {"command": f"sed -i s/a/{n}/ x.py"})
        run.step("bash", test_output, {"command": "pytest"})
    return run


def interleaved(between=lambda run: None):
    run = Run()
    for n in range(8):
        run.step("read", "the settings").step("look", f"page {n}", {"n": n})
        between(run)
    return run


def talking(replies, work=lambda run, n: None):
    """The agent does its work, says something, and gets the next reply."""
    run = Run().think()
    for n, reply in enumerate(replies):
        run.think(user_tokens=5, user_digest=reply)
        if work(run, n):
            run.think()
    return run


def in_parallel():
    run = Run()
    for n in range(9):
        run.think().call("read", "the settings").call("look", f"page {n}", {"n": n})
    return run


STALLS = {
    "one error, reworded": (lambda: rephrasing(ValueError("bad query")), ("search", 7, "error")),
    "one long result, reworded": (lambda: rephrasing(words(200)), ("search", 7, "same_result")),
    "edit and fail": (lambda: editing(FAILURE), ("bash", 7, "edit_and_fail")),
    "repeats with calls between": (interleaved, ("read", 7, "repeated_calls")),
    "text that gets one reply": (lambda: talking([7] * 8), ("", 7, "no_tool_call")),
}
HEALTHY = {
    "edit and pass": lambda: editing("4 passed"),
    "a check after each change": lambda: interleaved(lambda run: run.step("add_item", "ok", {"n": run.now})),
    "receipts": lambda: rephrasing("ok", 30),
    "look-ups that find nothing": lambda: rephrasing("[]", 30),
    "greps that find nothing": lambda: rephrasing("<returncode>1</returncode>\n<output>\n</output>", 30),
    "checks between sleeps": lambda: interleaved(lambda run: run.step("bash", "", {"command": "sleep 5"})),
    "reads after compactions": lambda: interleaved(lambda run: run.step("x", words(3000)).think().compact()),
    "a conversation": lambda: talking(range(1, 20)),
    "checks that the user asks for": lambda: talking(range(1, 20), lambda run, n: run.call("get", FAILURE)),
    "yes after each edit": lambda: talking(
        [7] * 12, lambda run, n: run.call("bash", "", {"command": f"touch {n}"})
    ),
    "a repeat beside a new call": in_parallel,
    "five stale steps": lambda: rephrasing(FAILURE, 6),
    **{name: case for name, case in QUIET.items() if name != "edit then re-test"},
}


@pytest.mark.parametrize("case", STALLS)
def test_a_stall_is_found_with_its_cause(case):
    run, expected = STALLS[case]
    assert (stalls(run()), loops(run())) == ([expected], [])


@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_work_is_no_stall(case):
    assert stalls(HEALTHY[case]()) == []


@pytest.mark.parametrize("case", [case for case in LOOPS if case != "headless for ever"])
def test_a_loop_is_not_also_a_stall(case):
    assert stalls(LOOPS[case][0]()) == []


def test_the_thresholds_are_settings():
    assert stalls(rephrasing(FAILURE, 4), stale=3) == [("search", 3, "error")]
    assert stalls(interleaved(), stale=6, window=10) == []


def test_a_stall_wastes_the_input_of_its_stale_steps_and_ends_when_the_agent_moves_on():
    run = rephrasing(FAILURE)
    ((stall,),) = analysed(run).stalls.values()
    assert stall.ongoing
    assert stall.wasted_tokens == sum(call.input_tokens for call in run.records[2::2])
    ((stall,),) = analysed(repeat(12, "work", str, lambda n: {"n": n}, run=run)).stalls.values()
    assert (stall.steps, stall.ongoing) == (7, False)


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4), st.booleans()), min_size=1, max_size=25))
def test_no_model_call_is_wasted_twice(calls):
    run = Run().think()
    for call, times, new_turn in calls:
        for _ in range(times):
            (run.step if new_turn else run.call)("search", FAILURE, {"n": call})
    analysis = analysed(run)
    (context,) = analysis.contexts
    stuck = [*analysis.loops[context], *analysis.stalls[context]]
    assert sum(len(it.wasted_turns) for it in stuck) == len(
        {turn for it in stuck for turn in it.wasted_turns}
    )


def test_a_repeat_is_no_loop_when_the_user_asked_for_it_unless_both_repeat_themselves():
    def check(run, n):
        return run.call("status", "clean")

    assert loops(talking([1, 2, 3, 4], check)) == []
    assert loops(talking([7, 7, 7, 7], check)) == [4]


def test_a_reminder_beside_each_result_hides_no_loop():
    run = Run()
    for n in range(4):
        run.think(user_tokens=5, user_digest=n + 1).call("status", "clean")
    assert loops(run) == [4]


def test_a_fresh_description_hides_no_loop():
    assert loops(repeat(3, "Bash", "clean", lambda n: {"command": "ls", "description": f"Try {n}"})) == [3]


def test_a_fresh_id_in_a_long_error_hides_no_loop():
    assert loops(repeat(3, "get", lambda n: f"Error: {words(200)} (ref {uuid.UUID(int=n)})")) == [3]


@pytest.mark.parametrize(
    ("delivered", "truncation"),
    [
        ("100 orders, 34 of them paid", "none"),
        ('{"count": 100, "paid": 34}', "none"),
        (json.dumps(orders(2)), "silent"),
        (json.dumps(orders(100))[:310], "silent"),
    ],
)
def test_a_summary_for_the_model_is_no_cut(delivered, truncation):
    run = Run().step("list_orders", orders(100), delivered=MEASURER.result(delivered)).think()
    assert [row.truncation for row in run.rows().tool_calls] == [truncation]
