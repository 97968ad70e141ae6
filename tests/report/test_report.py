import json
import time

import pytest
from runs import SECOND, Run, words


def test_the_headline_counts_failed_tasks_and_leaves_unknown_ones_apart(report):
    for name, opening, outcome in [("a", 100, "resolved"), ("b", 300, "failed"), ("c", 9000, "unknown")]:
        Run(name, opening=opening).end(outcome).save()
    built = report()
    assert built["tasks"] == {"total": 3, "resolved": 1, "failed": 1, "unknown": 1}
    assert (built["input_tokens"], built["input_tokens_per_resolved_task"]) == (9400, 400)


def test_the_costliest_variants_are_shown_and_their_names_stay_whole_in_80_columns(cli, monkeypatch):
    Run("a", "old-and-dear", opening=900_000).end().save()
    for number in range(9):
        Run("a", f"v{number}", at=time.time_ns() + number * SECOND).end().save()
    monkeypatch.setenv("COLUMNS", "80")
    printed = cli("report")
    assert "old-and-dear" in printed and "2 variants" in printed


def test_with_nothing_resolved_the_headline_is_null(report):
    Run().end("failed").save()
    assert report()["input_tokens_per_resolved_task"] is None


def test_an_empty_store_says_how_to_start_and_creates_nothing(cli, report, tmp_path):
    assert "no tasks yet" in cli("report")
    assert (report()["tasks"]["total"], report()["input_tokens"]) == (0, None)
    assert not (tmp_path / "store").exists()


def test_model_calls_without_usage_are_named_with_the_mend(cli, report):
    Run().think(input_tokens=None, usage_gap="dropped_attributes").end().save()
    built = report()
    (note,) = built["notes"]
    assert built["model_calls_without_usage"] == 1
    assert cli("report").startswith("At least 1,020 input tokens per resolved task")
    assert "gpt-4.1" in note["text"] and "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in note["text"]


def test_filters_keep_whole_tasks(report):
    Run("old", "a").step("x", "1").end().save()
    Run("new", "b", model="other", at=time.time_ns() - 60 * SECOND).step("y", "2").end().save()
    for chosen in (("--since", "1h"), ("--variant", "b"), ("--task", "new"), ("--model", "other")):
        built = report(*chosen)
        assert (built["model_calls"], [tool["tool"] for tool in built["tools"]]) == (2, ["y"])


def test_cost_uses_the_cache_rates_and_prices_a_result_until_compaction(report):
    run = Run(model="claude-sonnet-4-5").think().think().step("read", words(40_000))
    run.think(cache_read_tokens=1040, cache_write_tokens=run.input - 1040)
    for _ in range(26):
        run.think(cache_read_tokens=run.input - 20)
    run.compact().end().save()
    (tool,) = report()["tools"]
    assert tool["carried_tokens"] == 27 * 40_000
    assert tool["cost_usd"] == pytest.approx(40_000 * (3.75 + 26 * 0.3) / 1e6, rel=0.001)


def test_cost_follows_tiers_and_one_hour_writes(report):
    run = Run(model="anthropic/claude-sonnet-4-5")
    run.think(0, input_tokens=100_000, cache_write_tokens=60_000, cache_write_1h_tokens=10_000)
    run.think(1000, input_tokens=300_000).save()
    assert report()["cost"]["usd"] == pytest.approx(
        0.04 * 3 + 0.05 * 3.75 + 0.01 * 6 + 0.3 * 6 + 0.001 * 22.5
    )


def test_an_unknown_model_has_no_price_until_the_user_gives_one(report, tmp_path):
    Run(model="mine", opening=1_000_000).end().save()
    assert (report()["cost"]["usd"], report()["cost"]["unpriced_models"]) == (None, ["mine"])
    (tmp_path / "pyproject.toml").write_text("[tool.toolscope.prices.mine]\ninput = 2\noutput = 0")
    assert report()["cost"]["usd"] == 2


def test_definitions_have_their_own_line_with_the_unused_tools(cli, report):
    defined = (("used", 100), ("idle", 300))
    Run().think(definitions=defined).call("used", "ok").think(definitions=defined).save()
    assert report()["input_parts"]["definitions"] == 800
    assert "Never called: idle" in cli("report")


def test_names_cannot_steer_the_terminal(cli):
    Run().step("[red]x[/red]\x1b[2J", words(3000)).end().save()
    for printed in (cli("report"), cli("sql", "SELECT tool FROM tool_calls")):
        assert "[red]x[/red]\\x1b[2J" in printed
        assert "\x1b" not in printed


def test_what_the_output_cannot_encode_is_spelt_out(python, monkeypatch):
    Run().step("café", words(3000)).end().save()
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    for arguments in (["report"], ["sql", "--csv", "SELECT tool FROM tool_calls"]):
        assert "caf\\xe9" in python("from toolscope.cli import main\nmain()", *arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "said"), [(("--since", "soon"), "not a time"), (("--task", "nope"), "no task 'nope'")]
)
def test_bad_usage_exits_2(cli, arguments, said):
    assert said in cli("report", *arguments, code=2)


def test_a_bad_setting_is_named(cli, tmp_path):
    (tmp_path / "toolscope.toml").write_text("budgett = 5")
    assert "budgett" in cli("report", code=2)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM tasks",
        "SELECT 1; DROP TABLE tasks",
        "COPY tasks TO 'out.csv'",
        "SELECT * FROM read_text('secret.txt')",
        "ATTACH 'other.db'",
        "SELEC",
    ],
)
def test_sql_is_read_only_and_reaches_no_file(cli, sql, tmp_path, query):
    Run().end().save()
    (tmp_path / "secret.txt").write_text("x")
    cli("sql", query, code=2)
    assert sql("SELECT count(*) AS n FROM tasks") == [{"n": 1}]
    assert {path.name for path in tmp_path.iterdir()} == {"secret.txt", "store"}


def test_sql_gives_valid_json_and_inert_csv(cli, sql):
    Run("=cmd()").end().save()
    assert sql("SELECT 'nan'::DOUBLE AS n, 1.5 AS d, started_at::DATE AS day FROM tasks") == [
        {"n": None, "d": 1.5, "day": "2026-05-28"}
    ]
    assert cli("sql", "--csv", "SELECT task_id, -1 AS n FROM tasks").split() == ["task_id,n", "'=cmd(),-1"]
    assert len(sql("SELECT now() AS at")) == 1


def test_diff_sees_a_small_change_in_paired_tasks(cli):
    for n in range(30):
        for variant, tokens in (("a", 400), ("b", 200)):
            Run(f"t{n}", variant, opening=1000 * (n + 1)).step("read", words(tokens)).end().save()
    compared = json.loads(cli("diff", "a", "b", "--json"))
    change = compared["input_tokens_per_resolved_task_change"]
    assert (compared["verdict"], compared["paired_tasks"]) == ("lower", 30)
    assert change["low"] <= change["value"] <= change["high"] < 0
    assert compared["tools"][0]["carried_tokens_per_task_change"] == -200


def test_diff_does_not_take_noise_or_one_task_for_a_change(cli):
    for n in range(20):
        Run(f"a{n}", "a", opening=1000 + 400 * n).end().save()
        Run(f"b{n}", "b", opening=9000 - 380 * n).end().save()
    Run("c", "c").end("failed").save()
    assert "no clear difference" in cli("diff", "a", "b").splitlines()[0]
    assert json.loads(cli("diff", "a", "c", "--json"))["verdict"] == "too_few_tasks"
    Run("d", "d").think(input_tokens=None).end().save()
    assert "usage is missing" in cli("diff", "a", "d").splitlines()[0]
    assert "Variants: 'a', 'b', 'c', 'd'" in cli("diff", "a", "z", code=2)
