"""What later reports say of a change that was applied."""

import random
from datetime import datetime, timedelta, timezone

import pytest
from runs import SECOND, START, Run, words

from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.applied import AppliedChange, changing_history

DAY = 86_400 * SECOND
FIRST_DAY = datetime.fromtimestamp(START // SECOND, timezone.utc).replace(tzinfo=None)


def applied(day, name="claude-code-cap-read", share=0.3, undone=None):
    change = AppliedChange([name], "claude-code", FIRST_DAY + timedelta(day), False, [], 10 * share, share)
    change.undone_at = undone and FIRST_DAY + timedelta(undone)
    with changing_history(open_store(load_settings())) as history:
        history.append(change)


def tasks(day, lengths, size=1000, service="claude-code", model="gpt-4.1", wait=0):
    """Returns their input. There is no output, so the cost is in proportion to that, and to `size`."""
    records = []
    for number, length in enumerate(lengths):
        run = Run(f"{service}-{day}-{number}", model=model, opening=size, at=START + round(day * DAY))
        run.common["service"] = service
        for step in range(length):
            run.now += wait * SECOND
            run.think(output=0).call("read", words(size // 10 - 7), {"step": step})
        records += run.records
    open_store(load_settings()).append(records)
    return sum(getattr(record, "input_tokens", 0) for record in records)


def test_a_new_change_shows_its_promise_and_no_figure(report, cli):
    tasks(0, [5] * 6)
    applied(1)
    (row,) = report()["applied"]
    assert (row["promised_usd"], row["promised_share"], row["tasks_after"]) == (3, 0.3, 0)
    assert row["realised_usd"] == {"value": None, "low": None, "high": None}
    tasks(0, [5], service="codex")
    assert report("--service", "codex")["applied"] == []
    assert "promised to save 30%" in " ".join(cli("report").split())


def test_a_saving_shows_through_tasks_of_very_different_lengths(report):
    chance = random.Random(3)
    before, after = ([round(chance.lognormvariate(2.5, 0.9)) + 2 for _ in range(10)] for _ in range(2))
    tasks(0, before)
    applied(1)
    paid = tasks(2, after, size=700) * 2 / 1e6
    tasks(2, [40] * 5, size=9000, service="codex")
    tasks(0.9, [20], size=9000, wait=3600)  # it began under the old settings, and ended under the new

    (row,) = report()["applied"]

    assert (row["basis"], row["tasks_before"], row["tasks_after"], row["undo"]) == (
        "equal_length",
        10,
        10,
        False,
    )
    assert 0 < row["realised_share"]["low"] < 0.3 < row["realised_share"]["high"] < 0.5
    assert row["realised_usd"]["value"] == pytest.approx(paid / 0.7 - paid, rel=0.2)
    assert "too few tasks yet to rule out that extra model calls" in row["sentence"]
    assert report("--since", (FIRST_DAY + timedelta(1.9)).isoformat())["applied"] == [row]


def test_a_cut_that_is_paid_for_with_extra_calls_is_to_be_undone(report, cli):
    before = tasks(0, [9, 10, 11, 10, 9, 11])
    applied(1)
    after = tasks(2, [27, 30, 33, 30, 27, 33], size=400)

    (row,) = report()["applied"]

    assert (row["basis"], row["undo"], row["model_calls_per_task_change"]) == ("task", True, 2)
    assert row["realised_usd"]["value"] == pytest.approx((before - after) * 2 / 1e6, rel=0.001)
    assert row["realised_usd"]["high"] < 0
    assert f"It has cost {after / before - 1:.0%} more" in row["sentence"]
    assert "Undo it with `toolscope apply --undo`." in " ".join(cli("report").split())


def test_a_change_that_costs_more_is_to_be_undone_though_the_later_tasks_happen_to_be_shorter(report):
    tasks(0, [2, 3, 5, 8, 13, 60])
    applied(1)
    tasks(2, [2, 3, 5, 8, 13, 21], size=1500)
    (row,) = report()["applied"]
    assert (row["realised_share"]["high"] < 0, row["undo"]) == (True, True)
    assert "against earlier ones of equal length" in row["sentence"]


def test_a_few_dear_tasks_are_no_reason_to_undo(report):
    tasks(0, [5, 6])
    applied(1)
    tasks(2, [20])
    (row,) = report()["applied"]
    assert (row["undo"], row["realised_share"]["low"]) == (False, None)
    assert "may be chance" in row["sentence"]


def test_work_that_moves_to_a_model_without_a_price_is_no_saving(report):
    tasks(0, [5] * 6)
    applied(1)
    tasks(2, [2] * 6)
    tasks(3, [5] * 6, model="our-own")
    (row,) = report()["applied"]
    assert row["realised_usd"]["value"] is None


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("clickhouse", marks=pytest.mark.outside)])
def test_each_change_is_judged_against_the_settings_just_before_it(engine, report, request, monkeypatch):
    if engine == "clickhouse":
        monkeypatch.setenv("TOOLSCOPE_STORE", request.getfixturevalue("front").url("realised"))
    tasks(0, [5] * 5)
    applied(1, "one", share=0.5)
    applied(1.1, "two", share=0.2)
    tasks(2, [5] * 5, size=400)
    applied(3, "undone", undone=5)
    tasks(4, [5] * 5, size=5000)
    tasks(6, [5] * 5, size=400)
    applied(7, "three", share=0.25)
    tasks(8, [5] * 5, size=300)

    rows = [
        (row["ids"], row["promised_share"], row["realised_share"]["value"]) for row in report()["applied"]
    ]

    assert rows == [(["three"], 0.25, 0.25), (["one", "two"], 0.6, 0.6)]
