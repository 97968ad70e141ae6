"""`toolscope replay` and `report --what-if`, as a user runs them."""

import json
import random

import pytest
from cached_runs import FRESH, READ, WRITE, CachedRun, set_prices
from pytest import approx
from runs import Run, orders, words

from toolscope.records import Held


@pytest.fixture
def replay(cli):
    return lambda *arguments: json.loads(cli("replay", "--json", *arguments))


def four_results(*arguments, **options):
    """Its five calls have 2000, 3027, 4054, 5081 and 6108 input tokens."""
    return CachedRun(*arguments, **options).reads(1000, 1000, 1000, 1000).end().save()


def notes(replayed):
    return {note["kind"]: note["text"] for note in replayed["notes"]}


def test_the_json_has_the_recorded_bill_and_each_policy_as_given(replay, report):
    four_results()
    replayed = replay("mask=2", "cap=0,100")
    recorded_usd = (14_162 * READ + 6108 * WRITE) / 1e6
    assert replayed["recorded"]["input_tokens"] == 20_270 == report()["input_tokens"]
    assert replayed["recorded"]["input_usd"] == approx(recorded_usd, abs=1e-6)
    masked, capped = replayed["policies"]
    assert (masked["policy"], masked["input_tokens"], masked["edits"]) == ("mask=2", 17_300, 2)
    assert masked["input_usd"] == approx((9104 * READ + 8196 * WRITE) / 1e6, abs=1e-6)
    assert masked["saving_usd"] == approx(recorded_usd - masked["input_usd"], abs=2e-6)
    assert (masked["verdict"], masked["saving_tokens"]) == ("trap", 2970)
    assert "breaks the cache" in masked["reason"]
    assert (capped["policy"], capped["input_tokens"], capped["verdict"]) == ("cap=0,100", 11_270, "saves")
    assert capped["saving_usd"] == approx(900 * (4 * WRITE + 6 * READ) / 1e6, abs=1e-6)
    assert not replayed["sampled"]
    assert not replayed["notes"]
    assert any("placeholder of 10 tokens" in it for it in replayed["assumptions"])


def test_the_reports_filters_choose_the_tasks(replay):
    four_results("t", "old")
    CachedRun("t", "new").end().save()
    assert replay("cap=5", "--variant", "new")["recorded"]["input_tokens"] == 2000
    nothing = replay("cap=5", "--variant", "neither")
    assert nothing["recorded"]["input_tokens"] is nothing["policies"][0]["input_usd"] is None
    assert "no_match" in notes(nothing)


def test_dollars_are_unknown_without_a_price_and_follow_the_users_own(replay, report):
    four_results(model="house-model")
    replayed = replay("cap=100")
    (capped,) = replayed["policies"]
    assert replayed["recorded"]["input_usd"] is capped["input_usd"] is capped["saving_usd"] is None
    assert (capped["saving_tokens"], capped["verdict"]) == (9000, "saves")
    assert "house-model" in notes(replayed)["unpriced"]
    assert report("--what-if", "read:cap=100")["what_if"][0]["saving_usd"] is None

    set_prices("house-model", input=10, cache_read=1, output=0)
    assert replay("cap=100")["policies"][0]["saving_usd"] == approx(900 * (4 * 10 + 6) / 1e6)


def test_what_is_left_out_is_said(replay):
    four_results("priced")
    four_results("unpriced", model="house-model")
    Run("unmeasured").call("read", words(5000)).save()
    replayed = replay("cap=100")
    assert (replayed["tasks"], replayed["policies"][0]["saving_tokens"]) == (2, 18_000)
    assert "the dollars do not" in notes(replayed)["unpriced"]
    assert "1 task" in notes(replayed)["missing_usage"]


def test_a_source_that_does_not_state_its_cache_is_not_told_to_cache(replay):
    run = Run(model="claude-sonnet-4-5", opening=2000)
    for page in range(5):
        run.step("read", words(500), {"page": page})
    run.end().save()
    replayed = replay()
    assert "cache_unstated" in notes(replayed)
    assert replayed["recorded"]["cache_read_share"] is None
    assert replayed["recommended"] == []


def test_the_grid_lists_the_best_and_the_traps(cli, replay):
    CachedRun().reads(*[1000] * 80).end().save()
    replayed = replay()
    costs = [it["input_usd"] for it in replayed["policies"]]
    assert costs == sorted(costs)
    rows = {it["policy"]: it for it in replayed["policies"]}
    (best,) = replayed["recommended"]
    assert best["saving_usd"] >= 0.6 * max(row["saving_usd"] for row in rows.values() if row["modest"])
    assert rows[best["policy"]] == replay(best["policy"])["policies"][0]
    savers, traps = cli("replay").split("Traps")
    assert f"1. {best['policy']} saves ${rows[best['policy']]['saving_usd']:.2f}" in savers
    assert "\nmask=10 " in traps
    assert "Assumed: The agent takes the same steps" in traps


def test_an_agent_that_caches_nothing_is_told_to_cache_first(replay):
    CachedRun(caches=False).reads(*[1000] * 80).end().save()
    first, second = replay()["recommended"]
    assert first["policy"] == "cache=5m"
    assert second["policy"].endswith("+cache=5m")


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("cap=5000", "the largest has 1,000"),
        ("mask=4", "No context holds 5 results: the most is 4"),
        ("mask=1,over=9000", "the largest is 6,108 tokens"),
        ("compact=9000", "the largest is 6,108"),
        ("compact=3000", "little more than their opening prompt"),
        ("cache=5m", "cached that well already"),
        ("read:tsv", "No result of read is a list"),
    ],
)
def test_a_policy_that_saves_nothing_says_why(cli, replay, spec, reason):
    four_results()
    (row,) = replay(spec)["policies"]
    assert (row["saving_usd"], row["verdict"]) == (0, "no_change")
    assert reason in row["reason"]
    assert reason in cli("replay", spec)


def test_mistakes_are_named(cli):
    assert "has no tasks yet" in cli("replay")
    four_results()
    assert "mask must be a whole number" in cli("replay", "mask=ten", code=2)
    assert "There is no tool 'raed'. Tools: read." in cli("replay", "raed:cap=5", code=2)
    assert "read has no field 'note'" in cli("replay", "read:drop=note", code=2)


def test_a_tools_name_cannot_drive_the_terminal(cli):
    CachedRun().step("[red]\x1b[2J", words(500)).end().save()
    printed = cli("replay", "[red]\x1b[2J:cap=5", "[red]\x1b[2J:tsv")
    assert "\x1b" not in printed
    assert "[red]" in printed


@pytest.mark.parametrize(("caches", "rates"), [(True, 4 * WRITE + 6 * READ), (False, 10 * FRESH)])
def test_a_what_if_is_priced_at_the_rates_of_the_sends_that_it_removes(report, caches, rates):
    four_results(caches=caches)
    (row,) = report("--what-if", "read:cap=100")["what_if"]
    assert (row["saving_tokens"], row["lossless"]) == (9000, False)
    assert row["saving_usd"] == approx(900 * rates / 1e6, abs=1e-6)


@pytest.mark.parametrize("spec", ["list:tsv", "list:drop=note", "list:cap=200"])
def test_a_what_if_and_a_replay_agree(report, replay, spec):
    CachedRun().step("list", json.dumps(orders(50, note="none"))).reads(100, 100).end().save()
    (row,), (replayed,) = report("--what-if", spec)["what_if"], replay(spec)["policies"]
    assert row["saving_usd"] == replayed["saving_usd"] > 0
    assert row["saving_tokens"] == approx(replayed["saving_tokens"], abs=3)


def test_a_what_if_that_saves_nothing_says_why(report):
    four_results()
    (row,) = report("--what-if", "read:cap=5000")["what_if"]
    assert (row["saving_tokens"], row["saving_usd"]) == (0, 0)
    assert row["reason"] == "No result of read is over 5,000 tokens: the largest has 1,000."


def test_a_large_store_is_sampled_with_a_seed_and_says_so(replay):
    chance, everything = random.Random(1), CachedRun()
    for number in range(120):
        sizes = [chance.randint(50, 600) for _ in range(int(chance.paretovariate(1.5) * 3) % 60)]
        everything.records += CachedRun(f"t{number}").reads(*sizes).end().records
    everything.save()
    whole = replay("cap=200")
    samples = [replay("cap=200", "--sample", 800, "--seed", seed) for seed in range(5)]
    assert samples[0] == replay("cap=200", "--sample", 800)
    assert len({it["policies"][0]["saving_usd"] for it in samples}) == 5
    for seed, sampled in enumerate(samples):
        assert sampled["sampled"]
        assert f"of the 120 tasks, drawn with seed {seed}" in notes(sampled)["sampled"]
        assert sampled["recorded"]["input_tokens"] == whole["recorded"]["input_tokens"]
        (row,) = sampled["policies"]
        assert abs(row["saving_usd"] - whole["policies"][0]["saving_usd"]) < 1.5 * row["saving_usd_margin"]
        assert row["saving_usd_margin"] < 0.25 * row["saving_usd"]


def test_masking_in_real_mini_swe_agent_runs(shared, cli, replay):
    cli("import", shared / "mini-swe-agent")
    set_prices("deepseek-chat", input=0.28, cache_read=0.028, output=0.42)  # as the logs were billed
    replayed = replay("mask=10", "mask=10,every=30")
    assert not replayed["notes"]
    always, batched = ((it["tokens_change"], it["cost_change"]) for it in replayed["policies"])
    assert always == (approx(-0.39, abs=0.03), approx(1, abs=0.1))
    assert batched == approx((-0.25, -0.12), abs=0.03)


def test_compacting_real_claude_code_sessions(shared, cli, replay, report):
    cli("import", shared / "claude-code")
    replayed = replay()
    assert replayed["recorded"]["input_tokens"] == report()["input_tokens"]
    # Their own compactions left 5,954, 8,078 and 9,631 tokens beyond the opening prompt.
    (row,) = (it for it in replayed["policies"] if it["policy"] == "compact=100000,summary=8000")
    assert row["saving_usd"] == approx(3.7, rel=0.1)


def test_the_share_that_was_read_from_the_cache_leaves_out_the_calls_that_do_not_say(replay, report):
    four_results()
    Run("silent", opening=50_000).step("read", words(1000)).end().save()
    Run("short", opening=50_000).step("list", words(3000)).end().save()
    replayed = replay("list:cap=100")
    assert (
        replayed["recorded"]["cache_read_share"] == report()["cache_read_share"] == round(14_162 / 20_270, 4)
    )
    assert replayed["policies"][0]["cache_read_share"] == replayed["recorded"]["cache_read_share"]


def test_a_change_to_a_tool_saves_in_every_context_that_holds_its_result(replay, report):
    run = Run().think(context="planner", held=(), issued=(("c1", "search"),))
    run.call("search", words(1000), context="planner", call_id="c1")
    held = (Held("c1", run.records[-1].result, "search"),)
    run.think(context="planner", held=held).think(context="writer", held=held).save()
    assert report()["tools"][0]["carried_tokens"] == 2000
    assert replay("search:cap=100")["policies"][0]["saving_tokens"] == 2 * 900


def test_one_process_sees_a_task_grow_and_its_price_change(replay):
    def saved():
        (row,) = replay("cap=100")["policies"]
        return row["saving_tokens"], row["saving_usd"]

    set_prices("own", input=1, output=1)
    run = Run(model="own").step("read", words(1000)).think().save()
    assert saved() == (900, approx(900e-6))
    run.think().save()
    assert saved() == (1800, approx(1800e-6))
    set_prices("own", input=2, output=1)
    assert saved() == (1800, approx(3600e-6))
