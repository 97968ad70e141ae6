"""Dollars: of the bill, of a tool, of a cache miss and of a fix."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import SECOND, Run, words

from toolscope.analysis.cost.rates import own_price
from toolscope.measure.usage import read_usage
from toolscope.records import BilledPass, RequestDigests
from toolscope.settings import load_settings

SONNET = "claude-sonnet-4-5"  # $3 fresh, $0.30 read and $3.75 written, for a million tokens


class Cached(Run):
    """Each call reads what the last one sent, unless told otherwise, and writes the rest."""

    def __init__(self, task_id="t", *, opening=20_000, **options):
        super().__init__(task_id, model=SONNET, opening=opening, **options)
        self.left = 0

    def think(self, output=20, *, read=None, **fields):
        read, self.left = min(self.left, self.input) if read is None else read, self.input
        return super().think(output, cache_read_tokens=read, cache_write_tokens=self.input - read, **fields)

    def pause(self, seconds):
        self.now += seconds * SECOND
        return self


def of_kind(built, kind):
    return [it for it in built["findings"] if it["kind"] == kind]


def test_a_saving_is_priced_at_the_cache_rates_of_the_sends_that_it_removes(report):
    Cached().step("read", words(12_000)).think().think().end().save()
    built = report("--what-if", "read:cap=2000")
    (found,) = of_kind(built, "bloated")
    assert found["saving_usd"] == pytest.approx(10_000 * (3.75 + 2 * 0.3) / 1e6, rel=0.002)
    assert built["what_if"][0]["saving_usd"] == pytest.approx(found["saving_usd"], rel=0.002)
    assert not found["lossless"]


def test_each_send_is_priced_at_its_own_model(report):
    run = Run(model="gpt-4.1-nano").step("read", words(30_000)).think()
    run.model = SONNET
    run.think().think().end().save()
    assert report()["tools"][0]["cost_usd"] == pytest.approx(30_000 * (0.1 + 3 * 3) / 1e6, rel=0.001)


def test_the_users_own_prices_apply_to_every_figure_without_a_rebuild(report, tmp_path):
    Cached().step("read", words(12_000), {"path": "a.py"}).think().think(read=0).end().save()

    def amounts():
        built = report()
        tool = built["tools"][0]
        return [
            *(built["cost"]["usd"], built["cache"]["missed_usd"], built["total_saving_usd"]),
            *(tool["cost_usd"], tool["operations"][0]["cost_usd"]),
            *(found["saving_usd"] or found["cost_usd"] for found in built["findings"]),
        ]

    listed = amounts()
    doubled = "input = 6\noutput = 30\ncache_read = 0.6\ncache_write = 7.5"
    (tmp_path / "toolscope.toml").write_text(f'[prices."{SONNET}"]\n{doubled}')
    assert amounts() == pytest.approx([2 * usd for usd in listed], rel=1e-4)


def test_findings_rank_by_money_and_an_unpriced_one_has_none(cli, report):
    Run("a", model="gpt-4.1-mini").step("cheap", words(9000)).think().end().save()
    Run("b", model=SONNET).step("dear", words(4000)).think().end().save()
    Run("c", model="mine").step("unknown", words(9900)).think().end().save()
    found = of_kind(report(), "bloated")
    assert [it["tool"] for it in found] == ["dear", "cheap", "unknown"]
    assert found[2]["saving_usd"] is None
    printed = " ".join(cli("report").split())
    assert "at least $" in printed and "more that has no price" in printed and "leave out 42% of" in printed


def test_shares_cover_measured_runs_only(cli, report):
    Run("measured").step("small", words(500)).end().save()
    blind = Run("blind").think(input_tokens=None).call("large", words(50_000))
    blind.think(input_tokens=None).think(input_tokens=None).save()
    built = report()
    large, small = built["tools"]
    assert (large["share_of_input"], large["cost_usd"]) == (None, None)
    assert small["share_of_input"] == pytest.approx(500 / built["input_tokens"], abs=1e-5)
    assert (built["total_saving_share"], built["total_saving_usd"]) == (None, None)
    assert built["input_tokens_per_task"] == built["input_tokens"]
    assert "only the measured calls" in " ".join(cli("report").split())


def test_without_outcomes_the_report_leads_with_figures_per_task(cli):
    for name, opening in (("a", 100_000), ("b", 300_000)):
        Run(name, opening=opening).think(0).save()
    assert cli("report").startswith("200,000 input tokens per task, costing $0.40")


def test_passes_are_billed_at_their_own_model(report):
    passes = (
        BilledPass("advisor", "claude-opus-4-5", input_tokens=50_000, output_tokens=1000),
        BilledPass("compaction", input_tokens=100_000, output_tokens=0),
    )
    Run(model=SONNET, opening=10_000).think(0, passes=passes).save()
    built = report()
    assert (built["input_tokens"], built["model_calls"], built["input_parts"]["passes"]) == (
        160_000,
        1,
        150_000,
    )
    assert built["cost"]["usd"] == pytest.approx(0.11 * 3 + 0.05 * 5 + 0.001 * 25)
    assert sum(built["input_parts"].values()) == 160_000


@pytest.mark.parametrize(
    ("cause", "miss"),
    [
        ("idle", lambda run: run.pause(400).think(read=0)),
        ("model_changed", lambda run: run.think(read=0, model="claude-sonnet-4-6")),
        ("opening_changed", lambda run: run.think(read=0, request=RequestDigests(opening=2))),
        ("definitions_changed", lambda run: run.think(read=0, request=RequestDigests(1, definitions=2))),
        ("history_edited", lambda run: run.think(read=0, request=RequestDigests(1, 1, earlier=2))),
        ("compaction", lambda run: run.compact(3000).think(read=0, compaction="all")),
        ("unknown", lambda run: run.think(read=0)),
    ],
)
def test_a_miss_has_its_cause_and_costs_a_write_less_a_read(report, sql, cause, miss):
    miss(Cached().think(request=RequestDigests(1, 1, 1))).save()
    built = report()
    (found,) = built["findings"]
    assert (found["kind"], found["cause"], found["tool"]) == ("cache_miss", cause, "")
    assert found["cost_usd"] == built["cache"]["missed_usd"] == pytest.approx(20_000 * 3.45 / 1e6)
    mended = pytest.approx(found["cost_usd"])
    # An hour's lifetime makes the first write dearer. The other causes have no known fix.
    savings = {
        "idle": pytest.approx(0.024, abs=1e-4),
        "opening_changed": mended,
        "definitions_changed": mended,
    }
    assert (found["saving_usd"], found["lossless"]) == (savings.get(cause), cause in savings)
    assert found["example_call"]["turn"] == 2
    assert sql("SELECT cache_missed_tokens AS n, cache_miss_cause AS why FROM model_calls ORDER BY turn") == [
        {"n": 0, "why": None},
        {"n": 20_000, "why": cause},
    ]


def test_a_summary_is_new_text_and_no_miss(report):
    Cached().step("read", words(1500)).think().compact(9000).think(read=19_000, compaction="all").save()
    assert report()["cache"]["misses"] == 0


def test_only_a_source_that_states_its_cache_use_is_told_to_cache(cli, report):
    Run("silent", "silent", model=SONNET, opening=20_000).think(0).think(0).think(0).save()
    stated = Run("stated", "stated", model=SONNET, opening=20_000)
    for _ in range(3):
        stated.think(0, cache_read_tokens=0, cache_write_tokens=0)
    stated.save()
    silent = report("--variant", "silent")
    assert (silent["findings"], silent["cache"]["read_share"], silent["cache"]["misses"]) == ([], None, None)
    (found,) = of_kind(report("--variant", "stated"), "not_caching")
    assert found["saving_usd"] == pytest.approx(20_000 * (3 * 3 - 3.75 - 2 * 0.3) / 1e6)
    assert "known for only 50% of it" in cli("report")


def test_a_loop_without_a_price_takes_nothing_from_another_saving(report):
    stuck = Run("stuck", model="mine", opening=90_000)
    for _ in range(9):
        stuck.step("get", "same")
    stuck.save()
    run = Run(model=SONNET, opening=20_000)
    for _ in range(3):
        run.think(cache_read_tokens=0, cache_write_tokens=0)
    run.save()
    built = report()
    assert built["total_saving_usd"] >= of_kind(built, "not_caching")[0]["saving_usd"] > 0


def test_a_token_that_a_cap_removes_is_not_also_saved_from_a_miss(report):
    run = Cached(opening=2000).step("read", words(9000)).think()
    run.pause(400).think(read=0).pause(400).think(read=0).save()
    built = report()
    savings = [it["saving_usd"] for it in built["findings"]]
    assert len(savings) == 2
    assert max(savings) <= built["total_saving_usd"] < sum(savings)
    assert built["total_saving_usd"] < built["input_usd"]


STEPS = st.tuples(st.integers(1, 3000), st.sampled_from([SONNET, "gpt-4.1"]), st.floats(0, 1))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(STEPS, min_size=1, max_size=8))
def test_tools_never_cost_more_than_the_input_and_operations_sum_to_their_tool(steps):
    run = Run()
    for at, (tokens, model, cached) in enumerate(steps):
        run.think(model=model, cache_read_tokens=int(run.input * cached))
        run.call("read", words(tokens), {"path": f"a.{'py' if at % 2 else 'md'}"})
    rows = run.end().rows()
    tools = sum(row.listed_cost or 0 for row in rows.tool_totals)
    assert 0 < tools <= sum(row.fresh_cost + row.cache_read_cost for row in rows.model_totals)
    assert sum(row.listed_cost or 0 for row in rows.operation_totals) == tools


@pytest.mark.parametrize(
    ("kind", "fields", "said"),
    [
        ("unread_usage", {"unread_usage": ("thinking_input_tokens",)}, "thinking_input_tokens"),
        ("unbilled_requests", {"unbilled_requests": 3}, "3 further requests"),
        ("stated_cost", {"stated_usd": 0.1}, "cost $0.10, but"),
    ],
)
def test_a_reason_to_doubt_the_bill_is_a_note(report, kind, fields, said):
    Run(opening=100_000).think(**fields).end().save()
    (note,) = report()["notes"]
    assert note["kind"] == kind and said in note["text"]


def test_a_stated_cost_that_agrees_is_no_note(report):
    Run(opening=100_000).think(0, stated_usd=0.2).end().save()
    assert report()["notes"] == []


def test_an_unknown_mcp_client_and_unexplained_input_are_notes(report):
    Run().step("get", "x", larger_copy=True).end("resolved").think(input_tokens=9000).save()
    assert {"larger_copy", "unexplained"} <= {note["kind"] for note in report()["notes"]}


def test_the_misses_of_a_real_shaped_session(cli, shared):
    cli("import", shared.parent / "cases/reports/cache-miss-mid-session/session.jsonl")
    cache = json.loads(cli("report", "--json"))["cache"]
    assert (cache["misses"], cache["missed_tokens"], cache["missed_usd"]) == (3, 266_000, 0.9177)
    assert "3 misses paid again for 266,000 tokens, at an extra $0.92" in cli("report")


def test_a_lower_stated_cost_is_put_down_to_the_cache_when_the_log_is_silent_on_it(report):
    Run("a", "silent", opening=100_000).think(stated_usd=0.1).end().save()
    Run("b", "stated", opening=100_000).think(stated_usd=0.1, cache_read_tokens=0).end().save()
    assert "priced as fresh" in report("--variant", "silent")["notes"][0]["text"]
    assert "[prices]" in report("--variant", "stated")["notes"][0]["text"]


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        *((name, 100) for name in ("gpt-4.1", "gpt-4.1-2025-04-14", "openai/GPT-4.1", "azure/eu/gpt-4.1")),
        *((f"claude-sonnet-{end}", 200) for end in ("4-5-20250929", "4-5@20250929", "4.5", "4-5[1m]")),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 200),
        ("gpt-4o-2024-05-13", 400),
        ("gpt-4o-2024-08-06", 300),
        ("it's (mine)+", 500),
        *((name, None) for name in ("gpt-4.1-mini", "gpt-4.1-mini-2025-04-14", "gpt-4.15", "my-gpt-4.1")),
    ],
)
def test_a_price_holds_for_its_models_snapshots_and_prefixes_and_no_other_model(
    report, tmp_path, model, rate
):
    names = ("gpt-4.1", "claude-sonnet-4-5", "gpt-4o", "gpt-4o-2024-05-13", "it's (mine)+")
    (tmp_path / "toolscope.toml").write_text(
        "".join(f'[prices."{name}"]\ninput = {100 * n}\noutput = 0\n' for n, name in enumerate(names, 1))
    )
    Run(model=model, opening=10_000).think().save()
    usd, price = report()["cost"]["usd"] or 0, own_price(model, load_settings().prices)
    assert (price and price.input) == rate
    assert usd == pytest.approx(rate / 100) if rate else usd < 0.1


def test_an_own_price_without_cache_rates_bills_the_cache_as_input(report, tmp_path):
    (tmp_path / "toolscope.toml").write_text(f"[prices.{SONNET}]\ninput = 10\noutput = 0\n")
    Cached().think(0).think(0).save()
    assert report()["cost"]["usd"] == pytest.approx(40_000 * 10 / 1e6)


@pytest.mark.parametrize(("own", "rate"), [(None, 6), ("", 6), ("cache_write_1h = 9", 9)])
def test_a_write_for_an_hour_has_its_own_rate(report, tmp_path, own, rate):
    if own is not None:
        listed = "input = 3\noutput = 15\ncache_read = 0.3\ncache_write = 3.75"
        (tmp_path / "toolscope.toml").write_text(f"[prices.{SONNET}]\n{listed}\n{own}\n")
    run = Cached().think(0, cache_write_1h_tokens=20_000).call("read", words(9993))
    run.think(0, cache_write_1h_tokens=10_000).save()
    built = report()
    assert built["cost"]["cache_write_usd"] == pytest.approx(30_000 * rate / 1e6)
    assert built["tools"][0]["cost_usd"] == pytest.approx(9993 * rate / 1e6)


SEARCHED = {"type": "web_search_call", "action": {"type": "search"}}
OPENED = {"type": "web_search_call", "action": {"type": "open_page"}}


@pytest.mark.parametrize(
    ("model", "stated", "output", "usd"),
    [
        (SONNET, {"server_tool_use": {"web_search_requests": 5}}, [], 0.03 + 0.05),
        (SONNET, {"server_tool_use": {"web_search_requests": 5}, "inference_geo": "us"}, [], 0.033 + 0.05),
        ("gpt-4.1", {}, [SEARCHED, OPENED, SEARCHED], 0.02 + 0.02),
    ],
)
def test_searches_are_billed_beside_the_tokens(report, model, stated, output, usd):
    usage = {"input_tokens": 10_000, "output_tokens": 0, **stated}
    Run().think(**read_usage({"model": model, "usage": usage, "output": output})).save()
    built = report()
    assert built["cost"]["usd"] == built["cost_per_task_usd"] == pytest.approx(usd)
    assert not [note for note in built["notes"] if note["kind"] == "unread_usage"]


def test_pricing_takes_no_more_memory_for_many_model_names():
    def peak(names):
        run = Run()
        for number in range(600):
            run.think(model=f"mine:{number % names}b")
        tracemalloc.start()
        run.rows()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(300) < 3 * peak(1)
