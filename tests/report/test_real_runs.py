import json

import pytest


def test_the_airline_runs(cli, report, shared):
    cli("import", shared / "tau2/gpt-4.1-airline.json")
    built, printed = report(), cli("report")
    assert (built["tasks"]["total"], built["tasks"]["resolved"], built["input_tokens"]) == (20, 10, 994_898)
    assert (built["tools"][0]["tool"], built["tools"][0]["carried_tokens"]) == (
        "get_reservation_details",
        96_746,
    )
    assert printed.startswith("99,490 input tokens per resolved task")
    first_screen = " ".join(printed.splitlines()[:25])
    assert (
        "Fix: Put `@guard.minify` on get_reservation_details" in first_screen
        and "no sure fix" in first_screen
    )


def test_every_runaway_is_found_and_resolved_runs_stay_quiet(cli, sql, shared, expected):
    cli("import", shared / "tau2")
    long_loops = sql("SELECT task_id, outcome, calls FROM loops JOIN tasks USING (task_id) WHERE calls >= 5")
    runaways = expected["tau2/tuned-gpt-4.1-telecom.json"]["stopped_at_step_limit"]
    assert {it["task_id"] for it in long_loops if it["calls"] >= 64} == set(runaways)
    (resolved,) = sql("SELECT count(*) AS n FROM tasks WHERE outcome = 'resolved'")
    assert sum(it["outcome"] == "resolved" for it in long_loops) <= resolved["n"] / 100


def test_two_runs_of_one_agent_show_no_clear_difference(cli, shared):
    for run in ("first", "rerun"):
        cli("import", shared / "mini-swe-agent" / run, "--variant", run)
        cli("outcomes", shared / f"mini-swe-agent/{run}.outcomes.json", "--variant", run)
    compared = json.loads(cli("diff", "first", "rerun", "--json"))
    assert round(compared["input_tokens_per_resolved_task_change"]["value"], 2) == 0.3
    assert (compared["verdict"], compared["paired_tasks"]) == ("no_clear_difference", 21)


def test_claude_code_gets_its_misses_its_rereads_and_its_own_settings(cli, report, shared):
    cli("import", shared / "claude-code")
    built = report()
    assert built["cache"]["missed_tokens"] == pytest.approx(458_000, rel=0.01)
    assert built["cache"]["missed_usd"] == pytest.approx(3.10, abs=0.02)
    assert {"cache_miss", "refetch", "bloated"} <= {it["kind"] for it in built["findings"]}
    assert all(it["cost_usd"] > 0 and "guard." not in it["advice"] for it in built["findings"])
    assert built["lossless_saving_usd"] <= built["total_saving_usd"] < built["input_usd"] / 2


def test_codex_names_rg_and_sed_and_gives_no_share_for_a_run_without_usage(cli, report, shared):
    cli("import", shared / "codex")
    tools = {it["tool"]: it for it in report()["tools"]}
    rg, sed, *_ = tools["exec_command"]["operations"]
    assert (rg["operation"], sed["operation"]) == ("rg", "sed")
    assert rg["share_of_tool"] + sed["share_of_tool"] == pytest.approx(0.81, abs=0.02)
    assert tools["shell"]["share_of_input"] is None
