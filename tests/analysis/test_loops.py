import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loop_cases import LOOPS, QUIET, repeat
from msgspec.structs import replace
from runs import MEASURER, Run, orders, words

from toolscope.settings import Polling


def loops(run, polling=None):
    return [(row.tool, row.calls, row.cause) for row in run.rows(polling).loops]


@pytest.mark.parametrize("case", QUIET)
def test_what_is_no_loop_stays_quiet(case):
    rows = QUIET[case]().rows()
    assert (rows.loops, rows.symptoms) == ([], [])
    assert {row.truncation for row in rows.tool_calls} == {"none"}


@pytest.mark.parametrize("case", LOOPS)
def test_a_loop_is_found_whole_with_its_cause(case):
    run, expected = LOOPS[case]
    assert loops(run()) == [expected]


def test_a_tool_is_not_taken_for_polling_by_part_of_a_word():
    assert loops(repeat(4, "get_watchlist", "a, b")) == [("get_watchlist", 4, "unchanged_result")]
    assert loops(repeat(4, "waitForBuild", "a, b")) == []


def test_failed_spans_without_a_result_are_a_loop():
    run = repeat(4, "pay", "x")
    run.records = [
        replace(it, result=None, error="Timeout") if hasattr(it, "tool") else it for it in run.records
    ]
    assert loops(run) == [("pay", 4, "error")]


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


def test_a_cut_shows_inside_a_frameworks_wrapper():
    run = (
        Run()
        .step("read", {"result": json.dumps(orders(99))[:999]})
        .step("whole", {"result": json.dumps([1])})
    )
    assert evidence(run) == ["json_stops_short", None]


def test_less_delivered_than_returned_is_a_cut_but_minifying_is_not():
    text = json.dumps(orders(100), indent=2)
    cut = Run().step("read", words(900), delivered=MEASURER.text(words(300)))
    minified = Run().step(
        "read", text, delivered=MEASURER.text(json.dumps(orders(100), separators=(",", ":")))
    )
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
