"""The named parts of the input, and the calls that a stated total adds."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import MEASURER, Run, words

from toolscope.records import BilledPass, Piece, TaskEvent
from toolscope.sources.exchange import describe_exchange
from toolscope.sources.messages import MessageText
from toolscope.sources.pieces import summed

SONNET = "claude-sonnet-4-5"


class Told(Run):
    """A run whose source shows its text."""

    def __init__(self, **options):
        super().__init__(**options)
        self.pieces = (Piece("system", "", 600),)

    def tell(self, part, tokens, name="", *, logged=None):
        """With `logged`, the source has only that many tokens of it."""
        self.input += tokens
        piece = Piece(part, name, tokens if logged is None else logged, logged is not None)
        self.pieces = summed(*self.pieces, piece)
        return self

    def reply(self, tokens=100, thinking=0, *, kept=True, **fields):
        self.think(tokens + thinking, pieces=self.pieces, **fields)
        self.input -= tokens + thinking * (not kept)
        return self.tell("replies", tokens)


def parts(run):
    found = Counter()
    for row in run.rows().breakdown:
        found[f"{row.part} {row.name}".strip()] += row.billed_tokens
    return +found


def test_text_is_carried_under_its_part_and_the_rest_of_the_opening_is_unlogged():
    run = Told().tell("instructions", 300, "AGENTS.md").reply().tell("user", 40).reply()
    run.tell("injected", 70, "goal").reply()
    assert parts(run) == {
        "system": 1800,
        "instructions AGENTS.md": 900,
        "unlogged": 1200,
        "replies": 300,
        "user": 80,
        "injected goal": 70,
    }


@pytest.mark.parametrize("shown", [{"thinking_tokens": 2000}, {"thought": True}, {}])
@pytest.mark.parametrize(("kept", "carried"), [(True, 4000), (False, 0)])
def test_thinking_is_carried_only_if_the_input_grew_by_it(shown, kept, carried):
    found = parts(Told().reply(thinking=2000, kept=kept, **shown).reply().reply())
    assert found["thinking"] == pytest.approx(carried, rel=0.02)
    assert found["unexplained"] == 0


def test_thinking_that_a_new_turn_drops_is_carried_no_further():
    run = Told().reply(thinking=2000, thinking_tokens=2000).reply().reply()
    run.input -= 2000
    assert parts(run.tell("user", 50).reply().reply())["thinking"] == 4000


def test_growth_after_dropped_thinking_is_not_taken_for_it():
    run = Told().reply(thinking=2000, kept=False, thinking_tokens=2000).reply()
    run.input += 1500  # an image, say
    found = parts(run.reply())
    assert (found["thinking"], found["unexplained"]) == (0, 1500)


@pytest.mark.parametrize(("sent", "named"), [(0, 0), (180, 180), (5000, 330)])
def test_a_reminder_whose_wording_is_not_logged_takes_the_growth_within_reason(sent, named):
    run = Told().reply().tell("injected", sent, "todo", logged=20).reply()
    assert (parts(run)["injected todo"], parts(run)["unexplained"]) == (named, sent - named)
    assert all(row.estimated for row in run.rows().breakdown if row.part == "injected")


def test_a_compaction_that_only_usage_shows_replaces_the_turns_with_a_summary():
    run = Told().reply(3000).call("read", words(20_000)).reply().compact(summary=400).reply().reply()
    assert parts(run)["summaries"] == 800
    assert parts(run)["replies"] == pytest.approx(3100, abs=2)


def test_the_opening_is_read_from_the_cache_before_anything_else():
    run = Told(model=SONNET).reply(cache_read_tokens=0).tell("user", 900)
    costs = {row.part: row.listed_cost for row in run.reply(cache_read_tokens=1000).rows().breakdown}
    assert costs["system"] == pytest.approx(600 * (3000 + 300))
    assert costs["user"] == pytest.approx(900 * 3000)


def test_a_visible_request_has_the_same_parts_as_a_log():
    reminder = "<system-reminder>\nContents of /home/ann/CLAUDE.md (project instructions):\nBe brief.</system-reminder>"
    request = [
        MessageText("system", "Text may hold <system-reminder> tags.</system-reminder>"),
        MessageText("user", f"{reminder}<secret-tag>Count the jars.</secret-tag>"),
        MessageText("assistant", "Forty."),
        MessageText("user", "<system-reminder>Keep a list.</system-reminder>"),
    ]
    assert [(piece.part, piece.name) for piece in describe_exchange(MEASURER, request)["pieces"]] == [
        *(("system", ""), ("instructions", "CLAUDE.md"), ("user", ""), ("replies", "")),
        ("injected", "system-reminder"),
    ]


def test_a_request_that_continues_a_response_holds_that_ones_text():
    run = Run(opening=700).think(
        0, response_id="a", pieces=(Piece("system", "", 600), Piece("user", "", 100))
    )
    run.input += 50
    run.think(previous_response_id="a", pieces=(Piece("system", "", 600), Piece("user", "", 50)))
    assert parts(run) == {"system": 1200, "user": 250}


def test_an_older_record_says_that_importing_again_gives_the_finer_parts(cli):
    Run().think().think(user_tokens=5, user_digest=77).save()
    assert "Importing the logs again" in " ".join(cli("report").split())


STEP = st.fixed_dictionaries(
    {
        "jump": st.sampled_from([0, 0, 0, 0, 900, -900, -20_000, None]),
        "thinking": st.sampled_from([0, 0, 700]),
        "text": st.sampled_from(["user", "injected", "listings", "definitions", "summaries"]),
        "logged": st.sampled_from([None, 5]),
        "result": st.integers(0, 3000),
        "cached": st.floats(0, 1),
        "model": st.sampled_from([SONNET, "gpt-4.1", "unpriced"]),
        "compaction": st.sampled_from(["none"] * 6 + ["all"]),
        "passes": st.sampled_from([(), (), (BilledPass("advisor", "gpt-4.1", 500),)]),
    }
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(STEP, min_size=1, max_size=8))
def test_the_parts_sum_to_the_input_and_its_cost_whatever_the_usage_says(steps):
    run = Told()
    for step in steps:
        run.input = max(1, run.input + (step["jump"] or 0))
        read = int(run.input * step["cached"])
        usage = {"cache_read_tokens": read, "cache_write_tokens": (run.input - read) // 2}
        usage |= {"input_tokens": None} if step["jump"] is None else {}
        fields = {name: step[name] for name in ("model", "compaction", "passes")}
        run.reply(thinking=step["thinking"], **usage, **fields).call("read", words(step["result"]))
        run.tell(step["text"], 150, logged=step["logged"])
    rows = run.rows()
    (task,), found = rows.tasks, rows.breakdown

    assert all(row.billed_tokens >= 0 for row in found)
    assert sum(row.billed_tokens for row in found) == (task.input_tokens or 0)
    cost = sum(row.fresh_cost + row.cache_read_cost + row.cache_write_cost for row in rows.model_totals)
    assert sum(row.listed_cost or 0 for row in found) == cost
    assert (
        sum(row.billed_tokens for row in found if row.opening) == task.opening_tokens + task.definition_tokens
    )
    assert sum(row.billed_tokens for row in found if row.part == "definitions") == task.definition_tokens


def compacted():
    run = Run(model=SONNET, opening=10_000)
    run.common["service"] = "claude-code"
    return run.step("read", words(40_000)).think().compact(1000).think(compaction="all")


def with_total(run, more_input=0, more_output=0, model=SONNET):
    task = run.rows().tasks[0]
    total = BilledPass(
        "total", model, task.input_tokens + more_input, output_tokens=task.output_tokens + more_output
    )
    return run._add(TaskEvent, totals=(total,))


def inferred(run):
    return [
        (row.writes_summary, row.input_tokens, row.output_tokens)
        for row in run.rows().model_calls
        if row.inferred
    ]


def test_what_a_total_has_more_is_the_summarys_call_and_it_carries_the_results():
    run = with_total(compacted(), 51_000, 1200)
    assert inferred(run) == [(True, 51_000, 1200)]
    assert run.rows().tool_calls[0].sends == 2
    assert [row.kind for row in run.rows().caveats] == ["inferred_calls"]


def test_without_a_total_the_missing_summary_is_a_caveat():
    assert [row.kind for row in compacted().rows().caveats] == ["unbilled_summaries"]


def test_the_rest_of_a_total_is_priced_as_many_short_calls():
    run = with_total(Run(model=SONNET, at=1_760_000_000 * 10**9).think(0), 1_000_000)
    assert inferred(run) == [(False, 1_000_000, 0)]
    assert sum(row.fresh_cost for row in run.rows().model_totals) == 1_001_000 * 3000


@pytest.mark.parametrize(
    "model", [SONNET, f"{SONNET}[1m]", f"us.anthropic.{SONNET}-20250929-v1:0", "renamed"]
)
@pytest.mark.parametrize("more", [0, -500])
def test_a_total_that_the_calls_reach_adds_nothing_under_any_name(model, more):
    assert inferred(with_total(compacted(), more, model=model)) == []


def test_calls_after_a_total_do_not_hide_what_it_has_more():
    assert inferred(with_total(compacted(), 51_000, 1200).think().think()) == [(True, 51_000, 1200)]
