"""Each policy, against figures worked out by hand and against a plain simulation."""

import json
import math

import pytest
from cached_runs import FRESH, OUTPUT, READ, TURN, WRITE, WRITE_1H, CachedRun, bill
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from runs import words

from toolscope.analysis.task import analyse
from toolscope.records import ModelCall
from toolscope.replay.policy import Policy
from toolscope.replay.task import ReplayTask
from toolscope.settings import Settings


def four_results(**options):
    """Its five calls have 2000, 3027, 4054, 5081 and 6108 input tokens. The nth result starts at 993 + 1027n."""
    return CachedRun(**options).reads(1000, 1000, 1000, 1000).end()


def test_no_policy_gives_the_recorded_calls():
    run = four_results()
    assert run.sent() == [(2000, 0), (3027, 2000), (4054, 3027), (5081, 4054), (6108, 5081)]
    assert run.usd() == approx((14_162 * READ + 6108 * WRITE) / 1e6)


@pytest.mark.parametrize(
    ("spec", "last_three"),
    [
        ("mask=1", [(3064, 2020), (3101, 2057), (3138, 2094)]),
        ("mask=2", [(4054, 3027), (4091, 2020), (4128, 2057)]),
        ("mask=1,every=2", [(4054, 3027), (3101, 2020), (4128, 3101)]),
        ("mask=1,every=3", [(4054, 3027), (5081, 4054), (3138, 2020)]),
        ("mask=1,every=4", [(4054, 3027), (5081, 4054), (6108, 5081)]),
        # Masking takes the input back under `over`, but never the history back under `after`.
        ("mask=1,over=5080", [(4054, 3027), (3101, 2020), (4128, 3101)]),
        ("mask=1,after=5080", [(4054, 3027), (3101, 2020), (3138, 2094)]),
        ("mask=1,over=5081", [(4054, 3027), (5081, 4054), (3138, 2020)]),
    ],
)
def test_masking_rewrites_the_cache_from_the_first_changed_token(spec, last_three):
    sent = [(2000, 0), (3027, 2000), *last_three]
    assert four_results().sent(spec) == sent
    assert four_results().usd(spec) == approx(bill(sent))


def test_a_cap_breaks_no_cache():
    run = CachedRun().reads(1000, 50, 300).end()
    assert run.sent("cap=100") == [(2000, 0), (2127, 2000), (2204, 2127), (2331, 2204)]


def test_a_what_if_changes_only_its_tool():
    run = CachedRun().step("a", words(1000)).step("b", words(1000)).end()
    assert run.sent("b:cap=100") == [(2000, 0), (3027, 2000), (3154, 3027)]
    assert run.sent("b:cap=100+cap=500") == [(2000, 0), (2527, 2000), (2654, 2527)]


def test_a_compaction_pays_for_the_call_that_writes_its_summary():
    sent = [(2000, 0), (3027, 2000), (4054, 3027), (5081, 4054), (2300, 2000), (3327, 2300)]
    assert four_results().sent("compact=5000,summary=300") == sent
    assert four_results().usd("compact=5000,summary=300") == approx(bill(sent) + 300 * OUTPUT / 1e6)


def test_a_context_that_a_summary_would_not_shorten_is_left_alone():
    assert four_results().sent("compact=1000") == four_results().sent()


def test_a_compaction_that_really_happened_stays():
    run = CachedRun().reads(3000, 3000).think().compact(100).reads(1000).end()
    assert run.sent("cap=500") == [(2000, 0), (2527, 2000), (3054, 2527), (2100, 2000), (2627, 2100)]


def test_a_miss_that_really_happened_stays_until_the_cache_lasts_longer():
    run = CachedRun().reads(1000).reads(1000, wait=600).reads(1000, wait=4000).end()
    assert run.sent("cap=100") == [(2000, 0), (2127, 0), (2254, 0), (2381, 2254)]
    assert run.sent("cache=5m") == run.sent()
    sent = [(2000, 0), (3027, 2000), (4054, 0), (5081, 4054)]
    assert run.sent("cache=1h") == sent
    assert run.usd("cache=1h") == approx(bill(sent, WRITE_1H))


def test_no_lifetime_mends_a_miss_that_had_another_cause():
    run = CachedRun().reads(1000, 1000)
    run.cached = 0
    assert run.end().sent("cache=1h")[-1] == (4054, 0)


def test_caching_turned_on():
    run = four_results(caches=False)
    assert run.usd() == approx(20_270 * FRESH / 1e6)
    assert run.usd("mask=1") == approx((20_270 - 6 * 990) * FRESH / 1e6)
    assert run.usd("cache=5m") == approx(four_results().usd())


def test_a_prompt_too_short_to_cache_is_not_cached():
    run = CachedRun(opening=300, caches=False).reads(100, 100).end()
    assert run.usd("cache=5m") == run.usd()


def test_each_call_is_priced_at_its_own_model():
    run = CachedRun(caches=False).reads(1000)
    run.model = "claude-haiku-4-5"
    assert run.end().usd("cap=100") == approx((2000 * 3 + 2127 * 1) / 1e6)


def test_a_call_that_falls_under_a_price_threshold_pays_the_lower_rate():
    run = CachedRun(opening=195_000, caches=False).reads(10_000).end()
    assert run.usd() == approx((195_000 * 3 + 205_027 * 6) / 1e6)
    assert run.usd("cap=1000") == approx((195_000 + 196_027) * 3 / 1e6)


def simulate(steps, keep, every, over, cap, compact, summary):
    """The policies as the manual words them, on a list of [name, tokens] that is sent whole each time."""
    history, previous, sent = [["opening", 2000]], [], []

    def send(missed):
        nonlocal previous
        same = [mine == theirs for mine, theirs in zip(history, previous, strict=False)]
        read = sum(tokens for _, tokens in history[: [*same, False].index(False)])
        sent.append((size(), 0 if missed else read))
        previous = [list(part) for part in history]

    def size():
        return sum(tokens for _, tokens in history)

    for at, (tokens, idle) in enumerate([*steps, (0, False)]):
        whole = [part for part in history if part[0] == "result"]
        if len(whole) >= keep + every and size() > over:
            for part in whole[: len(whole) - keep]:
                part[:] = "placeholder", 10
        if size() > max(compact, 2000 + summary):
            send(idle)
            history[1:], idle = [[f"summary {at}", summary]], False
        send(idle)
        history += [["reply", 20], ["result", min(tokens, cap)], ["framing", TURN - 20]]
    return sent


@given(
    steps=st.lists(st.tuples(st.integers(11, 1500), st.sampled_from([0, 0, 0, 1])), min_size=1, max_size=20),
    keep=st.integers(1, 6) | st.just(99),
    every=st.integers(1, 5),
    over=st.sampled_from([0, 3000, 6000]),
    cap=st.integers(11, 2000),
    compact=st.integers(2500, 9000) | st.just(10**6),
    summary=st.integers(1, 1000),
)
def test_any_mix_of_policies_agrees_with_a_plain_simulation(steps, keep, every, over, cap, compact, summary):
    run = CachedRun()
    for tokens, idle in steps:
        run.reads(tokens, wait=600 * idle)
    spec = f"mask={keep},every={every},over={over}+cap={cap}+compact={compact},summary={summary}"
    assert run.end().sent(spec) == simulate(steps, keep, every, over, cap, compact, summary)


_CALL = st.fixed_dictionaries(
    {
        "input_tokens": st.none() | st.integers(0, 30_000),
        "cache_read_tokens": st.none() | st.integers(0, 30_000),
        "cache_write_tokens": st.none() | st.integers(0, 30_000),
        "compaction": st.sampled_from(["none", "none", "none", "sent", "all"]),
    }
)


@given(
    steps=st.lists(st.tuples(_CALL, st.integers(0, 3000)), max_size=12),
    spec=st.sampled_from(
        ["mask=0", "mask=2,every=2+cap=50", "compact=9000,summary=100+mask=1", "cache=1h+cap=0"]
    ),
)
def test_usage_that_does_not_add_up_still_gives_possible_calls(steps, spec):
    run = CachedRun()
    for usage, tokens in steps:
        run.think(**usage).call("read", words(tokens))
    run.end()
    assert [billed.input for billed in run.replayed()] == [
        billed.step.input for billed in run.replayed(spec) if not billed.added
    ]
    for billed in run.replayed(spec):
        assert 0 <= billed.read <= billed.input <= billed.step.input + 10 * len(steps)
        assert 0 <= billed.usd < math.inf


def compacting_by_itself(service, tokens, files=24, limit=60_000):
    """As Codex does: it sends the request that was due to be summarised, and goes on from the summary."""
    run = CachedRun(model="claude-opus-4-6", opening=10_000)
    run.common["service"], compaction = service, "none"
    for page in range(files):
        run.think(compaction=compaction).call("read", words(tokens), {"page": page})
        if (compaction := "all" if run.input > limit else "none") == "all":
            run.input += 90
            run.think(2000, writes_summary=True).compact(2080)
    return run.think(compaction=compaction)


@pytest.mark.parametrize("cap", [1000, 2000, 3000])
def test_a_harness_compacts_later_when_its_limit_keeps_its_context_smaller(cap):
    def whole_bill(run):
        calls = [record for record in run.records if isinstance(record, ModelCall)]
        return run.usd() + sum(call.writes_summary for call in calls) * 2000 * 25 / 1e6

    before, after = compacting_by_itself("codex", 5000), compacting_by_itself("codex", round(1.2 * cap) + 10)
    saved = ReplayTask(0, analyse(before.records, Settings()), {}).saved(
        Policy.parse(f"tool_output_token_limit={cap}")
    )
    assert saved.usd == approx(whole_bill(before) - whole_bill(after), abs=0.02 * whole_bill(before))


def test_a_plain_cut_says_what_it_comes_to_once_the_harness_compacts_later(cli):
    compacting_by_itself("codex", 5000).save()
    policies = ("read:cap=2410", "read:cap=2410+refill", "tool_output_token_limit=2000")
    plain, refilled, limit = json.loads(cli("replay", "--json", *policies))["policies"]
    assert refilled["saving_usd"] == approx(limit["saving_usd"], rel=0.02)
    assert plain["saving_usd"] != approx(limit["saving_usd"], rel=0.02)
    assert f"the cut then saves ${refilled['saving_usd']:.2f}" in plain["reason"]
    assert refilled["reason"] == ""
