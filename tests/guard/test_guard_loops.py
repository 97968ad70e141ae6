import asyncio
import itertools
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolscope
from toolscope import guard
from toolscope.analysis.detect.loops import find_cycles, is_loop
from toolscope.analysis.tokens.results import Context, Result
from toolscope.demo.agent import run_agent
from toolscope.demo.orders import with_status
from toolscope.guard import _history
from toolscope.records import Arguments, Size, ToolCall
from toolscope.settings import Polling

NOTE = "\n\n[toolscope: you have "


def told(results):
    return [NOTE in str(result) for result in results]


def test_the_model_is_told_from_the_third_round_and_the_report_still_sees_the_loop(sql):
    search = guard.break_loops(toolscope.tool(lambda query: [], name="search"))
    with toolscope.task("t"):
        results = [search("mug") for _ in range(4)]
    assert told(results) == [False, False, True, True]
    assert results[3].startswith(f"[]{NOTE}made this call 4 times") and "is empty" in results[3]
    assert sql("select tool, calls from loops") == [{"tool": "search", "calls": 4}]


def test_it_can_raise_at_a_set_round():
    cut = guard.break_loops(
        lambda: '[{"id": 1}, {"id": 2}, {"id": 3, "status": "pa', rounds=4, action="raise"
    )
    with toolscope.task("t"), pytest.raises(guard.LoopError) as raised:
        for _ in range(4):
            cut()
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.rounds, error.cause) == (4, "silent_truncation")


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.integers(1, 4)), max_size=3)
)
def test_it_fires_exactly_where_the_analysis_finds_a_loop(runs):
    calls = [call for cycle, times in runs for call in cycle * times]
    tools = [guard.break_loops(toolscope.tool(lambda n: f"result {n}", name=name)) for name in "ab"]
    with toolscope.task("t"):
        fired = told([tools[n % 2](n) for n in calls])
    steps = [
        Result(ToolCall(id="", task_id="", tool="t", arguments=Arguments(n)), Size(digest=n)) for n in calls
    ]
    for index, step in enumerate(steps):
        cycles = find_cycles(Context("", results=steps[: index + 1]), {})
        loops = [cycle for cycle in cycles if is_loop(cycle, Polling())]
        assert fired[index] == any(loop.results[-1] is step for loop in loops)


def test_progress_in_other_tools_is_no_loop():
    edit, check = toolscope.tool(lambda n: "saved", name="edit"), guard.break_loops(lambda: "1 test fails")
    with toolscope.task("changing"):
        assert not any(told([edit(n) and check() for n in range(6)]))
    with toolscope.task("the same edit"):
        assert told([edit(0) and check() for _ in range(6)])[-1]


def test_timestamps_hide_no_loop():
    clock = itertools.count(10)
    status = guard.break_loops(lambda: f"no such order, at 2026-01-01T10:00:{next(clock)}Z")
    assert told([status() for _ in range(3)]) == [False, False, True]


def test_tasks_are_apart_and_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(_history, "_histories", type(_history._histories)(5))
    look = guard.break_loops(lambda: "same", action="raise")
    for _ in range(20):
        with toolscope.task("retried"):
            assert [look(), look()] == ["same", "same"]
    assert len(_history._histories) == 5


def test_duplicates_side_by_side_are_one_round():
    slow = guard.break_loops(asyncio.sleep)

    async def turn():
        with toolscope.task("t"):
            return await asyncio.gather(*(slow(0, "same") for _ in range(8)))

    assert asyncio.run(turn()) == ["same"] * 8


def test_polling_has_its_allowance(tmp_path):
    (tmp_path / "toolscope.toml").write_text("[polling]\nrounds = 8")
    job = guard.break_loops(lambda: {"status": "running"})
    with toolscope.task("t"):
        results = [job() for _ in range(9)]
    assert told(results) == [False] * 8 + [True]
    assert "waited long enough" in results[-1]


def test_the_silent_cut_loop_ends_once_the_cut_is_marked(measurer, sql):
    def list_orders(status=None):
        return json.dumps(with_status(status))

    def send_reply(text):
        return "Sent."

    def cut_silently(status=None):
        return list_orders(status)[:20_000]

    run_agent("silent", [toolscope.tool(cut_silently), send_reply], measurer)
    run_agent("marked", [guard.trim(list_orders, max_chars=20_000), send_reply], measurer)
    assert sql("select variant, outcome, loops, tool_calls from tasks order by variant") == [
        {"variant": "marked", "outcome": "resolved", "loops": 0, "tool_calls": 2},
        {"variant": "silent", "outcome": "failed", "loops": 1, "tool_calls": 25},
    ]


def told_of_stall(results):
    return [index for index, result in enumerate(results) if "brought nothing new" in result]


def picky_search(query):
    return f"found {query}" if query == "good" else "Error: the query is not valid"


def test_the_model_is_told_of_a_stall_only_when_that_is_asked_for_and_a_new_result_is_left_alone():
    for stalls, expected in ((False, []), (True, [6, 7])):
        guarded = guard.break_loops(toolscope.tool(picky_search), stalls=stalls)
        with toolscope.task("t"):
            assert told_of_stall([guarded(query) for query in [*"abcdefgh", "good"]]) == expected


def test_a_stall_can_raise():
    guarded = guard.break_loops(picky_search, stalls=True, action="raise")
    with toolscope.task("t"), pytest.raises(guard.LoopError, match="search has stalled: 6") as raised:
        for query in "abcdefgh":
            guarded(query)
    assert raised.value.cause == "error"


@pytest.mark.parametrize(("output", "expected"), [("4 passed", []), ("Exit code 1\n3 != 4", [6, 7])])
def test_edits_by_an_unguarded_tool_count(output, expected):
    bash = toolscope.tool(lambda command: "", name="bash")
    check = guard.break_loops(toolscope.tool(lambda: output, name="check"), stalls=True)
    with toolscope.task("t"):
        assert told_of_stall([bash(f"sed -i s/a/{n}/ x.py") + check() for n in range(8)]) == expected


@pytest.mark.parametrize(
    "logs",
    [
        lambda n: ({}, f"2026-01-01T10:00:{n:02}Z no new entries"),
        lambda n: ({}, {"entries": [], "took_ms": n}),
        lambda n: ({"command": "tail", "description": f"look again, {'really ' * n}"}, "nothing"),
    ],
    ids=["a timestamp", "a duration in data", "a reworded remark"],
)
def test_it_acts_in_the_round_in_which_the_report_finds_the_loop(sql, logs):
    rounds, find = iter(range(9)), guard.break_loops(toolscope.tool(lambda: "[]", name="find"))
    other = toolscope.tool(lambda **arguments: logs(next(rounds))[1], name="shell")
    with toolscope.task("t"):
        results = [(other(**logs(n)[0]), find())[1] for n in range(3)]
    assert told(results) == [False, False, True]
    assert sql("select calls from loops") == [{"calls": 6}]


def test_other_tools_are_measured_in_the_background_and_their_results_let_go(monkeypatch):
    measured, rough = [], _history._rough_measurer
    monkeypatch.setattr(_history, "_rough_measurer", lambda runtime: measured.append(1) or rough(runtime))
    find, other = guard.break_loops(lambda: "[]"), toolscope.tool(lambda: "the same", name="other")
    with toolscope.task("t"):
        results = []
        for _ in range(3):
            other()
            toolscope.flush()
            assert not _history._history(None).waiting
            results.append(find())
    assert told(results) == [False, False, True] and len(measured) == 3


def test_stalls_count_from_before_the_guarded_tools_first_call():
    other = toolscope.tool(picky_search)
    guarded = guard.break_loops(picky_search, stalls=True)
    with toolscope.task("t"):
        for query in "abcdefg":
            other(query)
        assert told_of_stall([guarded("h")]) == [0]
