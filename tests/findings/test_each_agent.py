"""A finding belongs to the runs that it came from, whatever else the store holds."""

import json
import random

import pytest
from cached_runs import CachedRun
from pytest import approx
from runs import SECOND, START, orders, words

from toolscope.replay import sample as sampling
from toolscope.replay import samples, task
from toolscope.replay.task import ReplayTask

SERVICES = ("claude-code", "codex", "mini-swe-agent", "support")


def save_agent(service, chance, tasks=3):
    model = chance.choice(["claude-sonnet-4-5", "claude-opus-4-6"])
    caches = chance.random() < 0.8
    for number in range(tasks):
        run = CachedRun(
            f"{service}-{number}", model=model, opening=chance.randint(2000, 60_000), caches=caches
        )
        run.common["service"] = service
        for step in range(chance.choice([3, 12, 45])):
            wait = 600 * (chance.random() < 0.1)
            if chance.random() < 0.2:
                run.step("mcp__shop__list", json.dumps(orders(60, step), indent=2), {"at": step}, wait=wait)
            else:
                size = chance.choice([200, 2500, 7000]) + step
                run.step("Read", words(size), {"file_path": f"{step}.py"}, wait=wait)
        run.end().save()


def promises(built):
    return {
        (one["id"], one["stack"], one["policy"], one["saving_usd"], one["cost_usd"])
        for one in built["findings"]
    }


@pytest.mark.parametrize("seed", range(4))
def test_agents_add_up_and_each_total_is_the_replay_of_its_fixes(cli, report, seed):
    chance = random.Random(seed)
    services = chance.sample(SERVICES, 3)
    for service in services:
        save_agent(service, chance)
    whole, parts = report(), [report("--service", service) for service in services]
    assert promises(whole) == set().union(*map(promises, parts))
    assert len({finding["id"] for finding in whole["findings"]}) == len(whole["findings"])
    for key in ("total_saving_usd", "lossless_saving_usd"):
        assert whole[key] == approx(sum(part[key] for part in parts), abs=1e-5)

    assert whole["total_saving_usd"] > 0
    for service, part in zip(services, parts, strict=True):
        fixes = [finding for finding in part["findings"] if finding["policy"]]
        assert all(fix["saving_usd"] > 0 and fix["service"] == service for fix in fixes)
        assert all((fix["break_even_calls"] is None) == ("cache" in fix["id"]) for fix in fixes)
        if fixes:
            specs = [fix["policy"] for fix in fixes]
            *each, joined = json.loads(
                cli("replay", "--json", "--service", service, *specs, "+".join(specs))
            )["policies"]
            assert [row["saving_usd"] for row in each] == [fix["saving_usd"] for fix in fixes]
            assert max(fix["saving_usd"] for fix in fixes) <= part["total_saving_usd"] == joined["saving_usd"]


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_has_the_exact_bill_and_the_only_task_that_a_policy_touches(cli, report, seed):
    chance, everything = random.Random(seed), CachedRun("rare", opening=1500).step("rare", words(900)).end()
    for number in range(60):
        model = chance.choice(["claude-sonnet-4-5", "house-model"])
        run = CachedRun(f"t{number}", model=model, opening=chance.randint(20_000, 90_000))
        everything.records += run.reads(*[50] * chance.randint(1, 12)).end().records
    everything.records += CachedRun("paused").reads(100, wait=600).reads(100, wait=600).end().records
    everything.save()
    built = report()
    replayed = json.loads(cli("replay", "--json", "--sample", 50, "--seed", seed, "rare:cap=100", "cap=10"))
    assert replayed["recorded"]["input_usd"] == built["input_usd"]
    assert replayed["recorded"]["input_tokens"] == built["input_tokens"]
    rare, common = replayed["policies"]
    assert (rare["saving_tokens"], rare["sampled"], common["sampled"]) == (800, False, True)


@pytest.fixture
def tasks_read(monkeypatch):
    read = []
    monkeypatch.setattr(task, "ReplayTask", lambda key, *rest: read.append(key) or ReplayTask(key, *rest))
    return read


def test_no_task_is_read_when_no_policy_can_act(report, tasks_read):
    for number in range(5):
        CachedRun(f"t{number}", opening=20_000).reads(100, 200).end().save()
    assert (report()["findings"], tasks_read) == ([], [])


def test_no_task_is_read_again_until_the_runs_or_the_prices_change(report, tasks_read, monkeypatch, tmp_path):
    monkeypatch.setattr(samples, "_WORTH_REMEMBERING_CALLS", 0)
    CachedRun("long").reads(*[1500] * 80).end().save()
    first = report()
    task.recent.clear()  # as in a new process
    assert (report(), len(tasks_read)) == (first, 1)

    CachedRun("later", at=START + 1000 * SECOND).reads(*[1500] * 80).end().save()
    assert report()["total_saving_usd"] == approx(2 * first["total_saving_usd"])
    prices = "input = 6\noutput = 30\ncache_read = 0.6\ncache_write = 7.5"
    (tmp_path / "toolscope.toml").write_text(f'[prices."claude-sonnet-4-5"]\n{prices}')
    assert report()["total_saving_usd"] == approx(4 * first["total_saving_usd"])

    (tmp_path / "store" / "replays.state").write_text("[damaged")
    assert report()["total_saving_usd"] == approx(4 * first["total_saving_usd"])


def test_a_process_that_follows_a_store_reads_only_the_tasks_that_have_changed(report, tasks_read):
    CachedRun("long").reads(*[1500] * 80).end().save()
    saving = report()["total_saving_usd"]
    CachedRun("later", at=START + 1000 * SECOND).reads(*[1500] * 80).end().save()
    assert (report()["total_saving_usd"], len(tasks_read)) == (approx(2 * saving), 2)


def test_a_break_even_counts_only_the_calls_of_the_agent_that_is_changed(report):
    save_agent("claude-code", random.Random(1))
    CachedRun("own").step("fetch", words(9000)).think().end().save()
    alone, among = (
        report("--what-if", "fetch:cap=2000", *only)["what_if"][0] for only in (("--task", "own"), ())
    )
    assert alone["break_even_calls"] == among["break_even_calls"] > 0.5


def test_a_sample_grows_until_it_shows_the_fixes_that_a_whole_replay_does(report, monkeypatch):
    chance, everything = random.Random(2), CachedRun()
    for number in range(60):
        run = CachedRun(f"t{number}", opening=3000)
        for step in range(6):
            run.step("fetch", words(chance.choice([100, 2100, 2100, 9000]) + step), {"id": step})
        everything.records += run.end().records
    everything.save()
    (whole,) = report()["findings"]
    monkeypatch.setattr(sampling, "_QUICK_SAMPLE_CALLS", 30)
    monkeypatch.setattr(sampling, "_ENOUGH_TASKS", 2)
    monkeypatch.setattr(sampling, "_CLEAR_MARGIN", 0.001)
    (sampled,) = report()["findings"]
    assert sampled["saving_usd"] == approx(whole["saving_usd"], rel=0.002)
