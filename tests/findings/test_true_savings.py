"""Only what a fix brings about is a saving, and nothing is advised that is in force or would be a loss."""

import json
import re

import pytest
from cached_runs import READ, WRITE, CachedRun
from pytest import approx
from runs import SECOND, START, Run, orders, words

from toolscope.records import Piece

DAY = 86_400 * SECOND
NOTICE = "\n[Output truncated: showing 200 of 900 lines]"


def of(service, task_id="t", variant="", kind=CachedRun, **options):
    run = kind(task_id, variant, **options)
    run.common["service"] = service
    return run


@pytest.fixture
def found(report):
    return lambda *filters: {finding["id"]: finding for finding in report(*filters)["findings"]}


def reading(run, files=10, tokens=5500):
    for number in range(files):
        run.step("Read", words(tokens + number), {"file_path": f"f{number}.py"})
    return run


def test_a_cost_with_no_known_fix_is_in_no_total(report):
    run = of("claude-code", opening=50_000).reads(100).reads(100, wait=2 * 3600).reads(100)
    run.cached = 0
    run.end().save()
    built = report()
    assert {finding["cause"] for finding in built["findings"]} == {"idle", "unknown"}
    for finding in built["findings"]:
        assert finding["cost_usd"] == approx(50_000 * (WRITE - READ) / 1e6, rel=0.01)
        assert (finding["saving_usd"], finding["lossless"], finding["applicable"]) == (None, False, False)
    assert (built["total_saving_usd"], built["lossless_saving_usd"]) == (0, 0)


def test_a_heavy_field_is_only_shown(found):
    rows = [{**row, "description": words(40 + row["amount"] % 9)} for row in orders(60)]
    Run().step("fetch", rows).think().end().save()
    heavy = found()["heavy-fields-fetch"]
    assert (heavy["saving_usd"], heavy["advice"], heavy["cost_usd"] > 0) == (None, "", True)


@pytest.mark.parametrize(("service", "promised"), [("", True), ("claude-code", False)])
def test_ending_a_loop_is_never_lossless_and_an_instruction_is_no_fix(report, service, promised):
    run = of(service)
    for _ in range(8):
        run.step("get", "same")
    run.end().save()
    (loop,) = report()["findings"]
    assert (loop["lossless"], loop["saving_usd"]) == (False, approx(loop["cost_usd"]) if promised else None)


def test_the_break_even_is_the_share_of_calls_that_costs_as_much_as_the_saving(cli, report):
    reading(of("claude-code", opening=12_000)).end().save()
    built = report()
    (cap,) = built["findings"]
    after = built["cost"]["usd"] - cap["saving_usd"]
    assert after * (1 + cap["break_even_calls"]) == approx(built["cost"]["usd"], rel=1e-3)
    assert f"break-even at {cap['break_even_calls']:.0%} more model calls" in " ".join(cli("report").split())


@pytest.mark.parametrize("reads_on", [False, True])
def test_a_cap_is_advised_only_if_the_model_does_not_read_on_after_cuts(found, reads_on):
    run = reading(of("claude-code", opening=12_000))
    for number in range(3):
        run.step("Read", words(300 + number) + NOTICE, {"file_path": f"big{number}.py"})
        run.step(
            "Read",
            words(200 + number),
            {"file_path": f"{'big' if reads_on else 'other'}{number}.py", "offset": 9},
        )
    run.end().save()
    cap = found()["claude-code-cap-read"]
    assert (cap["saving_usd"] is None, cap["applicable"]) == (reads_on, not reads_on)
    assert ("fetched the rest after 3 of 3 cuts" in cap["advice"]) == reads_on


def test_fetching_every_page_makes_a_limit_a_loss(cli):
    reading(of("claude-code", opening=12_000)).end().save()
    limit = "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS=2000"
    stops, reads_on = json.loads(cli("replay", "--json", limit, f"{limit},fetch=100"))["policies"]
    # Each result keeps 1,860 tokens and a notice of 128, in 55 sends in all.
    assert stops["saving_tokens"] == approx(55 * (5500 - 1860 - 128), rel=0.002)
    assert reads_on["verdict"] == "trap"


def test_a_cap_with_no_cut_to_learn_from_shows_what_it_can_lose_beside_what_it_may_save(cli, report):
    reading(of("claude-code", opening=12_000)).end().save()
    built = report()
    (cap,) = built["findings"]
    limit = cap["policy"].removesuffix("+refill")
    (always,) = json.loads(cli("replay", "--json", f"{limit},fetch=100+refill"))["policies"]
    assert cap["if_fetched"]["saving_usd"] == approx(always["saving_usd"]) and always["saving_usd"] < 0
    assert (cap["lossless"], built["lossless_saving_usd"]) == (False, 0)
    for command in ("report", "apply"):
        said = " ".join(cli(command).split())
        assert f"may save ${cap['saving_usd']:.2f}, break-even at" in said
        assert f"loses ${-always['saving_usd']:.2f} if the model always fetches the rest" in said
    share = re.search(r"after about (\d+)% of cuts could cancel", cap["risk"])[1]
    (even,) = json.loads(cli("replay", "--json", f"{limit},fetch={share}+refill"))["policies"]
    assert 0 <= even["saving_usd"] < 0.2 * cap["saving_usd"]


def test_a_shell_of_claude_code_gets_no_limit_since_that_cuts_failures_in_silence(found):
    of("claude-code").step("Bash", words(7000), {"command": "pytest"}).think().end().save()
    assert found()["claude-code-cap-bash"]["saving_usd"] is None


def test_a_setting_that_was_not_run_has_no_figure_and_says_so(found):
    of("pi").reads(*[1500] * 120).end().save()
    compact = found()["pi-compact"]
    assert compact["saving_usd"] is None and "has not run this setting" in compact["advice"]


def test_the_gentlest_compaction_with_most_of_the_saving_is_advised(cli, found):
    of("claude-code", model="claude-opus-4-6", opening=20_000).reads(*[1000] * 900).end().save()
    compact = found()["claude-code-compact"]
    assert (compact["policy"], compact["changes"][0]["value"]) == ("compact=300000", 333_000)
    (harsh,) = json.loads(cli("replay", "--json", "compact=100000"))["policies"]
    assert 0.6 * harsh["saving_usd"] < compact["saving_usd"] < harsh["saving_usd"]


def test_no_window_is_advised_that_would_put_off_the_harnesss_own_compaction(found):
    of("codex", model="claude-opus-4-6", opening=20_000).reads(*[1000] * 900).end().save()
    assert found()["codex-compact"]["changes"][0]["value"] == 200_000


def test_a_compaction_writes_the_instructions_to_the_cache_again():
    run = of("claude-code", model="claude-opus-4-6", opening=47_000).reads(*[3000] * 70).end()
    after = next(billed for billed in run.replayed("compact=67000") if billed.edited)
    assert (after.read, after.input) == (9600, 47_000 + 5000 + 500 + 3027)
    assert run.usd("compact=67000") > 1.5 * run.usd()


def test_an_installed_guard_is_not_advised_again_and_a_note_saves_nothing(cli, found):
    Run("a", "before").step("fetch", words(9000)).think().end().save()
    assert found()["cap-fetch"]["saving_usd"] > 0
    after = Run("b", "after", at=START + DAY).step("fetch", words(1900), guard="trim", unguarded_tokens=9000)
    for _ in range(6):
        after.step("get", words(40), guard="break_loops", unguarded_tokens=1)
    after.end().save()
    for name in ("cap-fetch", "loop-get"):
        assert found()[name]["saving_usd"] is None and "is on it already" in found()[name]["advice"]
    assert found("--variant", "before")["cap-fetch"]["saving_usd"] > 0
    assert "saving -" not in cli("report")


def test_an_hours_cache_is_advised_for_the_main_conversation_until_it_is_in_force(found):
    of("claude-code", opening=50_000).reads(*[100] * 5, wait=600).end().save()
    hour = found()["claude-code-cache-1h"]
    assert ([change["key"] for change in hour["changes"]], hour["lossless"]) == ([["promptCacheTtl"]], True)
    assert hour["break_even_calls"] is None
    of("claude-code", "later", at=START + DAY).think(cache_write_1h_tokens=2000).save()
    hour = found()["claude-code-cache-1h"]
    assert hour["saving_usd"] is None and "lasts an hour already" in hour["evidence"]


def test_a_limit_that_the_newest_log_shows_is_not_advised_again(found):
    reading(of("codex")).end().save()
    assert found()["codex-cap"]["applicable"]
    of("codex", "later", at=START + DAY).think(harness_settings=(("tool_output_token_limit", "1500"),)).save()
    assert found() == {}


@pytest.mark.parametrize(("window", "advised"), [(120_000, False), (900_000, True)])
def test_a_setting_that_was_made_by_hand_is_not_advised_again(cli, report, tmp_path, window, advised):
    of("claude-code", model="claude-opus-4-6").reads(*[1500] * 120).end().save()
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(json.dumps({"autoCompactWindow": window}))
    built = report()
    assert any(finding["id"] == "claude-code-compact" for finding in built["findings"]) == advised
    assert bool(json.loads(cli("replay", "--json"))["recommended"]) == advised


def test_a_saving_on_input_that_may_be_cached_says_what_it_would_then_be(found):
    Run(model="claude-sonnet-4-5", opening=2000).step("fetch", words(12_000)).think().think().end().save()
    cap = found()["cap-fetch"]
    assert cap["saving_usd"] == approx(10_000 * 3 * 3 / 1e6)
    assert f"With a cache, this saves ${10_000 * (WRITE + 2 * READ) / 1e6:.2f}." in cap["risk"]


def test_only_calls_that_are_stated_to_be_uncached_are_promised_a_cache(found):
    CachedRun("stated", caches=False).reads(*[100] * 9).end().save()
    alone = found()["cache"]["saving_usd"]
    Run("unstated", opening=50_000).think().think().end().save()
    assert found()["cache"]["saving_usd"] == approx(alone)


OPENING = {
    "definitions": (
        ("Read", 500),
        ("ToolSearch", 300),
        ("Workflow", 1300),
        ("mcp__db__a", 400),
        ("mcp__db__b", 400),
    ),
    "pieces": (
        Piece("system", "", 1500),
        Piece("instructions", "CLAUDE.md", 6500),
        Piece("listings", "skills", 900),
    ),
}
SKILLS = tuple(("skills", name, 300) for name in ("deploy", "review", "plugin:pdf"))


def with_opening(number, **changes):
    run, opening = (
        of("claude-code", f"t{number}", opening=11_800, at=START + number * DAY),
        {**OPENING, **changes},
    )
    run.think(listed=SKILLS, used=(("skills", "review"),) * (number == 0), **opening)
    run.call("Read", words(100)).think(**opening).save()


def test_what_goes_unused_over_enough_tasks_is_left_out_of_every_call(found):
    for number in range(5):
        with_opening(number)
    assert list(found()) == ["claude-code-instructions"]
    with_opening(5)
    findings = found()
    for name, tokens, changes in [
        ("unused-tools", 1300, [(["permissions", "deny"], ["Workflow"])]),
        ("unused-servers", 800, [(["permissions", "deny"], ["mcp__db"])]),
        ("unused-skills", 300, [(["skillOverrides", "deploy"], "user-invocable-only")]),
        ("instructions", 4000, []),
    ]:
        finding = findings[f"claude-code-{name}"]
        assert [(change["key"], change["value"]) for change in finding["changes"]] == changes
        assert finding["saving_usd"] == approx(6 * tokens * (WRITE + READ) / 1e6, rel=0.001)

    with_opening(6, definitions=(("Read", 500),), pieces=(Piece("instructions", "CLAUDE.md", 2000),))
    assert list(found()) == ["claude-code-unused-skills"]


def test_instructions_are_priced_as_cached_where_the_log_lacks_the_tools(found):
    run, pieces = of("codex", opening=12_000), (Piece("instructions", "AGENTS.md", 6500),)
    run.think(pieces=pieces).call("exec_command", words(100)).think(pieces=pieces).save()
    assert found()["codex-instructions"]["saving_usd"] == approx(4000 * (WRITE + READ) / 1e6, rel=0.001)


def test_a_cap_is_not_advised_where_a_lossless_fix_brings_the_results_under_it(report):
    Run().step("fetch", json.dumps({"total": 120, "rows": orders(120)}, indent=2)).think().end().save()
    built = report()
    assert {one["id"]: bool(one["policy"]) for one in built["findings"]} == {
        "format": True,
        "cap-fetch": False,
    }
    assert built["total_saving_usd"] == built["lossless_saving_usd"]


def test_a_cut_by_the_proxy_is_priced_with_the_harness_compacting_later(found):
    of("claude-code").step("mcp__shop__dump", words(15_000)).reads(100, 100).end().save()
    assert found()["claude-code-externalise-mcp-shop-dump"]["policy"] == "mcp__shop__dump:cap=2000+refill"
