from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import long_task, run, text
from msgspec.structs import replace

from toolscope.analysis.cost.charges import NANO
from toolscope.analysis.tables.tabulate import tabulate
from toolscope.analysis.task import analyse
from toolscope.records import ModelCall
from toolscope.render.colours import TOOL_COLOURS, ToolColours
from toolscope.report.picture import build_picture
from toolscope.report.picture_bands import MAX_BLOCKS, MAX_COLUMNS
from toolscope.settings import Settings
from toolscope.store import open_store


def analysed(records):
    return analyse(list(records), Settings())


def heights(picture):
    """Each model call's height, having checked that its blocks stack with no gap or overlap."""
    reached = Counter()
    for block in sorted(picture.blocks, key=lambda block: block.bottom):
        for call in range(block.first, block.last + 1):
            assert block.bottom == reached[call] < block.top
            reached[call] = block.top
    return [reached[call + 1] for call in range(picture.model_calls)]


def inputs(analysis):
    return [call.input_tokens for context in analysis.contexts for call in context.model_calls]


def test_two_tools_that_share_a_colour_in_the_store_do_not_in_a_picture():
    names = [f"tool{n}" for n in range(TOOL_COLOURS + 2)]
    in_store, shown = ToolColours(names), [names[0], names[TOOL_COLOURS], names[1]]
    assert in_store(shown[0]) == in_store(shown[1])
    in_picture = in_store.among(shown)
    assert len(set(map(in_picture, shown))) == 3
    assert [in_picture(name) for name in names[:2]] == [in_store(name) for name in names[:2]]


def test_a_result_is_one_band_until_compaction():
    steps = [("big", text(4000)), *(("small", text(100 + n)) for n in range(6))]
    picture = build_picture(analysed(run("t", steps, compact_every=5)))
    (block,) = (block for block in picture.blocks if block.band.tool == "big")
    assert (block.first, block.last, block.top - block.bottom) == (2, 5, 4000)
    assert (block.band.sends, block.band.carried_tokens) == (4, 16_000)
    assert (picture.compactions, picture.notes) == ([6], [])


def test_loops_and_cuts_are_marked():
    steps = [("ok", text(50)), *[("cut", text(900, truncation="silent"))] * 4]
    picture = build_picture(analysed(run("t", steps)))
    assert picture.loops == [(2, 5, "Loop of 4 calls: silent truncation")]
    assert {(it.band.tool, it.band.truncation) for it in picture.blocks if it.band.tool} == {
        ("ok", "none"),
        ("cut", "silent"),
    }


def test_contexts_stand_side_by_side_or_alone():
    main = run("t", [("a", text(100))], context="main")
    helper = run("t", [("b", text(200)), ("b", text(300))], context="helper", start=10**15, outcome=None)
    analysis = analysed([*main, *helper])
    assert build_picture(analysis).contexts == [(1, 2, "main"), (3, 5, "helper")]
    assert heights(build_picture(analysis, "helper")) == inputs(analysis)[2:]
    assert build_picture(analysis, "no such context").blocks == []


def test_missing_usage_is_said():
    records = run("t", [("a", text(100))])
    records = [replace(it, input_tokens=None) if isinstance(it, ModelCall) else it for it in records]
    picture = build_picture(analysed(records))
    assert heights(picture) == [0, 100]
    assert "No usage is known for 2 model calls" in picture.notes[0]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5000), st.floats(0, 2)), max_size=25),
    st.sampled_from(["gpt-4.1", "claude-sonnet-4-5"]),
)
def test_columns_are_the_providers_count_whatever_it_is(steps, model):
    factors = iter([1, *(factor for *_, factor in steps)])
    analysis = analysed(
        replace(it, input_tokens=int(it.input_tokens * next(factors))) if isinstance(it, ModelCall) else it
        for it in run("t", [(tool, text(tokens)) for tool, tokens, _ in steps], model=model)
    )
    picture = build_picture(analysis)
    assert heights(picture) == inputs(analysis)
    results = (it for it in picture.blocks if it.band.part == "results")
    drawn = sum((it.top - it.bottom) * (it.last - it.first + 1) for it in results)
    assert drawn == sum(row.result_tokens for row in tabulate(("", "t"), analysis).model_calls)


def test_a_long_task_is_bounded_and_says_so():
    analysis = analysed(long_task())
    picture = build_picture(analysis)
    assert len(picture.blocks) <= MAX_BLOCKS
    assert len({block.first for block in picture.blocks}) <= MAX_COLUMNS
    drawn, billed = heights(picture), inputs(analysis)
    assert set(drawn) <= set(billed) and max(drawn) == max(billed)
    assert "5,001 model calls are thinned" in picture.notes[0] and "merged by tool" in picture.notes[1]


@pytest.mark.parametrize("path", ["tau2/sonnet-4.5-airline.json", "claude-code/spotter"])
def test_real_runs_sum_to_their_bill(path, shared, cli, sql, tmp_path):
    cli("import", shared / path)
    tasks = sql("SELECT variant, task_id, input_tokens FROM tasks")
    assert tasks
    with open_store(Settings(store=str(tmp_path / "store"))).reading() as reader:
        for task in tasks:
            picture = build_picture(analysed(reader.records((task["variant"], task["task_id"]))))
            assert sum(heights(picture)) == task["input_tokens"]


@pytest.mark.parametrize("in_dollars", [False, True])
def test_each_part_has_the_area_that_the_report_gives_it(in_dollars, shared, cli, report, tmp_path):
    cli("import", shared / "claude-code-thinking" / "281504b9.jsonl")
    reported, drawn = Counter(), Counter()
    for row in (figures := report())["breakdown"]:
        reported[row["part"]] += row["cost_usd"] * NANO if in_dollars else row["tokens"]
    with open_store(Settings(store=str(tmp_path / "store"))).reading() as reader:
        analysis = analysed(reader.records(("", figures["findings"][0]["example_task_id"])))
    for block in build_picture(analysis, in_dollars=in_dollars).blocks:
        drawn[block.band.part] += (block.top - block.bottom) * (block.last - block.first + 1)
    assert drawn["thinking"] > drawn["results"] > 0
    assert all(abs(drawn[part] - reported[part]) < reported.total() / 10_000 for part in reported | drawn)


@pytest.mark.parametrize("name", ["4d5611e5", "258c7280"])
def test_the_costliest_result_is_labelled_with_the_size_that_was_billed(name, shared, cli, sql, tmp_path):
    cli("import", shared / "claude-code")
    (call,) = sql(
        f"""SELECT task_id, tool, tokens, sends, carried_tokens FROM tool_calls WHERE task_id LIKE '{name}%'
        ORDER BY carried_tokens DESC LIMIT 1"""
    )
    with open_store(Settings(store=str(tmp_path / "store"))).reading() as reader:
        costliest = build_picture(analysed(reader.records(("", call["task_id"])))).costliest
    assert (costliest.band.tool, costliest.sends) == (call["tool"], call["sends"])
    assert costliest.tokens == pytest.approx(call["carried_tokens"] / call["sends"], abs=1)
    assert costliest.band.tokens == call["tokens"] != costliest.tokens
