import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from runs import Run, words

from toolscope.records import ToolCall


def carried(run):
    return [row.carried_tokens for row in run.rows().tool_calls]


def test_a_result_is_carried_by_every_later_model_call():
    run = Run().step("read", words(4000))
    for _ in range(9):
        run.think()
    assert carried(run) == [36_000]


def test_a_result_that_no_model_call_read_costs_nothing():
    assert carried(Run().step("read", words(50))) == [0]


def test_without_model_calls_the_rent_is_unknown():
    assert carried(Run().call("read", words(50))) == [None]


def test_a_large_fall_in_input_ends_the_rent():
    run = Run().step("read", words(5000)).think().think().compact().think().think()
    assert carried(run) == [10_000]
    assert [row.compacted for row in run.rows().model_calls] == [False, False, False, True, False]


def test_a_stated_compaction_ends_the_rent_without_usage():
    run = Run().step("read", words(500)).think(input_tokens=None).think(input_tokens=None, compaction="sent")
    assert carried(run) == [500]


@pytest.mark.parametrize("reasoning", [100, 3000])
def test_dropped_reasoning_ends_nothing(reasoning):
    run = Run().step("read", words(2000)).think(output=reasoning).think()
    run.input -= reasoning
    assert carried(run.think()) == [6000]


def test_a_dip_too_small_to_be_a_result_ends_nothing():
    run = Run(opening=10_000).step("read", words(4000)).think().think(input_tokens=12_500).think()
    assert carried(run) == [12_000]


@pytest.mark.parametrize("model", ["gpt-4.1", "a-small-model"])
def test_a_side_call_holds_nothing_and_ends_nothing(model):
    run = Run()
    for _ in range(4):
        run.step("read", words(1000)).think(0, input_tokens=200, model=model)
    rows = run.think().rows()
    assert [row.carried_tokens for row in rows.tool_calls] == [4000, 3000, 2000, 1000]
    assert ([loop.calls for loop in rows.loops], rows.model_calls[-1].context) == ([4], "main, side calls")


def test_clearing_the_oldest_result_keeps_the_others():
    run = Run()
    for word in ("cat", "dog", "fox", "hen"):
        run.step("read", words(1000, word), {"file": word})
    run.think()
    run.input -= 1007
    assert carried(run.think()) == [4000, 4000, 3000, 2000]


def test_a_result_with_no_content_is_sized_from_the_growth_of_input():
    run = Run(opening=17_550).step("read", words(2132)).think()
    run.records = [replace(it, result=None) if isinstance(it, ToolCall) else it for it in run.records]
    (row,) = run.rows().tool_calls
    assert (row.tokens, row.tokens_basis, row.chars) == (2132, "usage", None)


def test_a_result_too_large_to_have_been_sent_takes_only_the_growth():
    run = Run().step("read", words(50_000))
    run.input = 1527
    (row,) = run.think().rows().tool_calls
    assert (row.carried_tokens, row.tokens, row.tokens_basis) == (500, 50_000, "counted")


@pytest.mark.parametrize(
    ("model", "expected"), [("claude-sonnet-4-5", 1250), ("gpt-4.1", 1000), ("mine", 1000)]
)
def test_only_other_tokenizers_are_scaled(model, expected):
    rows = Run(model=model, scale=1.25).step("read", words(1000)).think().rows()
    assert (rows.tool_calls[0].carried_tokens, rows.tool_calls[0].unscaled_carried_tokens) == (expected, 1000)
    assert rows.tasks[0].token_scale == expected / 1000


def test_missing_usage_is_unknown_and_not_zero():
    (task,) = Run().think(input_tokens=None).rows().tasks
    assert (task.input_tokens, task.model_calls_without_usage) == (None, 1)


@given(
    st.lists(st.tuples(st.none() | st.integers(1, 9000), st.integers(0, 3000), st.booleans()), max_size=25),
    st.sampled_from(["gpt-4.1", "claude-opus-4-6"]),
)
def test_the_parts_sum_to_the_bill_whatever_the_usage_says(steps, model):
    run = Run(model=model)
    for number, (usage, size, cached) in enumerate(steps):
        run.think(input_tokens=usage, cache_read_tokens=5000 * cached).call(f"t{number % 3}", words(size))
    rows = run.end().rows()
    for call in rows.model_calls:
        parts = (call.opening_tokens, call.definition_tokens, call.turn_tokens, call.result_tokens)
        if call.input_tokens is not None:
            assert min(*parts, call.unexplained_tokens) >= 0
            assert sum(parts) + call.unexplained_tokens == call.input_tokens
    billed = sum(row.billed_tokens for row in rows.tool_totals)
    assert billed <= sum(call.result_tokens or 0 for call in rows.model_calls)
    assert all(row.cache_read_tokens <= row.billed_tokens + 1 for row in rows.tool_totals)


def test_what_the_user_wrote_is_no_part_of_a_result_that_is_sized_from_the_growth():
    run = Run().think(output=10)._add(ToolCall, tool="read")
    run.input = 6517
    assert run.think(user_tokens=5000).rows().tool_calls[0].tokens == 500
