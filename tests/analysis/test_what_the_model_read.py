"""Other makers' tokenizers, and results that a client sends but the model does not read."""

import pytest
from runs import MEASURER, Run, words

from toolscope.records import BilledPass, Held

DIGITS = " ".join(str(n * 7919 % 10**6) for n in range(200))
GREEK = "Η παραγγελία σας στάλθηκε σήμερα από την αποθήκη μας. " * 30
TRUE_SCALE = {words(600): 1.0, DIGITS: 2.3, GREEK: 3.1}


def call(run, tool, text):
    run.scale = TRUE_SCALE[text]
    return run.call(tool, text)


def scales(run):
    return [row.carried_tokens / row.unscaled_carried_tokens for row in run.think().rows().tool_calls]


@pytest.mark.parametrize("model", ["smollm2-135m", "our-own-model"])
@pytest.mark.parametrize("tools", [("prose", "digits", "greek"), ("read", "read", "read")])
def test_each_result_is_fitted_to_its_own_growth(model, tools):
    run = Run(model=model)
    for tool, text in zip(tools, TRUE_SCALE, strict=True):
        call(run.think(), tool, text)
    assert scales(run) == pytest.approx([1.0, 2.3, 3.1], rel=0.01)


def test_in_a_parallel_step_the_tool_without_a_factor_takes_the_rest():
    run = call(Run(model="qwen3").think(), "prose", words(600))
    call(call(run.think(), "prose", words(600)), "digits", DIGITS)
    assert scales(run) == pytest.approx([1.0, 1.0, 2.3], rel=0.01)


def test_a_step_in_which_the_user_spoke_too_takes_the_factor_of_its_tool():
    run = call(call(Run(model="qwen3").think(), "prose", words(600)).think(), "digits", DIGITS)
    call(run.think(), "digits", DIGITS).input += 500
    assert scales(run.think(user_tokens=400)) == pytest.approx([1.0, 2.3, 2.3], rel=0.01)


def test_text_that_a_harness_adds_is_not_charged_to_a_result():
    run = Run(model="claude-opus-4-6", scale=1.2).step("read", words(3000)).step("ls", words(5))
    run.input += 400
    run.step("grep", words(600)).input += 400
    assert scales(run)[2] == pytest.approx(1.2, rel=0.01)


def held(call_id, tokens, **more):
    return Held(call_id, MEASURER.result(words(tokens)), "fetch", **more)


def sends(run):
    return [(row.sends, row.carried_tokens) for row in run.rows().tool_calls]


@pytest.mark.parametrize("visible", [True, False])
def test_context_editing_takes_out_the_oldest_results(visible):
    both = (held("a", 2000), held("b", 9000)) if visible else None
    run = Run().step("fetch", words(2000), call_id="a").think(held=both and both[:1])
    run.call("fetch", words(9000), call_id="b").think(held=both).input -= 2000
    run.think(held=both, cleared_results=1).think(held=both, cleared_results=1)
    assert sends(run) == [(2, 4000), (3, 27_000)]
    assert [row.compacted for row in run.rows().model_calls] == [False, False, False, True, False]


@pytest.mark.parametrize("visible", [True, False])
@pytest.mark.parametrize("stated", [{"compaction": "all"}, {"passes": (BilledPass("compaction"),)}])
def test_a_compaction_by_the_provider_lasts_though_the_client_goes_on_sending(visible, stated):
    both = (held("a", 2000), held("b", 300)) if visible else None
    run = Run(opening=30_000).step("fetch", words(2000), call_id="a").think(held=both and both[:1])
    run.compact().think(held=both and both[:1], **stated).call("fetch", words(300), call_id="b")
    assert sends(run.think(held=both).think(held=both)) == [(1, 2000), (2, 600)]


@pytest.mark.parametrize("seen_in", ["call", "request", "both"])
def test_a_programmatic_result_is_one_call_that_carries_nothing(seen_in):
    run = Run().think()
    if seen_in != "request":
        run.call("fetch", words(500), call_id="a", programmatic=seen_in == "call").input -= 507
    request = None if seen_in == "call" else (held("a", 500, programmatic=True),)
    run.think(held=request).think(held=request)
    assert sends(run) == [(0, 0)]
    assert not any(row.compacted for row in run.rows().model_calls)
