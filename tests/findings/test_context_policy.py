"""The best modest policy, as a finding and in the HTML report."""

import json
import re
from pathlib import Path

import pytest
from cached_runs import CachedRun
from pytest import approx

from toolscope.replay import sample as sampling


def policies(report):
    return [it for it in report["findings"] if it["kind"] == "context_policy"]


def long_run(*arguments, service="", steps=80, **options):
    run = CachedRun(*arguments, **options)
    run.common["service"] = service
    for step in range(steps):
        run.reads(1400 + step)
    return run.end().save()


def test_the_finding_is_a_replay_that_the_reader_can_repeat(cli, report):
    long_run("long")
    CachedRun("short").reads(100).end().save()
    built = report()
    (found,) = policies(built)
    assert (found["tool"], found["lossless"], found["example_task_id"]) == ("", False, "long")
    command = re.search("`toolscope (.*?)`", found["evidence"])[1]
    (row,) = json.loads(cli(*command.split(), "--json"))["policies"]
    assert found["saving_usd"] == approx(row["saving_usd"], abs=1e-4)
    assert found["saving_tokens"] == row["saving_tokens"]
    assert row["policy"] == json.loads(cli("replay", "--json"))["recommended"][0]["policy"]
    assert "Masking before every call would instead cost" in found["evidence"]
    assert found["saving_usd"] <= built["total_saving_usd"] < built["cost"]["usd"]


@pytest.mark.parametrize(
    ("service", "setting"),
    [("claude-code", '"autoCompactWindow": 133000'), ("codex", "model_auto_compact_token_limit = 100000")],
)
def test_a_harness_user_gets_a_setting_that_the_harness_has(report, service, setting):
    long_run(service=service, steps=110)
    (found,) = policies(report())
    assert setting in found["advice"]


def test_short_tasks_have_no_such_finding(report):
    long_run(steps=15)
    assert policies(report()) == []


def test_without_a_price_it_saves_tokens_only(report):
    long_run(model="house-model")
    (found,) = policies(report())
    assert found["saving_usd"] is None
    assert found["saving_tokens"] > 1_000_000


def test_a_sampled_finding_says_so_and_reads_enough_long_tasks(report, monkeypatch):
    for number in range(14):
        long_run(f"t{number}", steps=45)
    (whole,) = policies(report())
    monkeypatch.setattr(sampling, "_QUICK_SAMPLE_CALLS", 50)
    (sampled,) = policies(report())
    assert whole["saving_usd_margin"] is None
    assert sampled["saving_usd_margin"] == approx(0, abs=0.001)
    assert sampled["saving_usd"] == approx(whole["saving_usd"], rel=0.001)


def test_the_html_report_has_the_replay(cli):
    long_run()
    cli("report", "--html", "report.html")
    page, replayed = Path("report.html").read_text(), json.loads(cli("replay", "--json"))
    assert f"1. {replayed['recommended'][0]['policy']} saves $" in page
    trap = next(it for it in replayed["policies"] if it["policy"] == "mask=10")
    assert f">${trap['input_usd']:.2f}<" in page
    assert trap["reason"] in page
    assert "The agent takes the same steps" in page
