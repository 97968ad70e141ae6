"""`report --by`, `diff` without outcomes and the Python API, on each engine."""

import json
import random
import time
from datetime import datetime, timedelta, timezone

import pytest
from runs import SECOND, START, Run, words

import toolscope
from toolscope.settings import Price, load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.metrics import totals

DAY = 86_400 * SECOND  # START is Thursday 28 May 2026, 20:26 UTC
# gpt-4.1 lists at $2 and $8 a million tokens, and gpt-4.1-mini at $0.40 and $1.60.


def run(task_id, *, day=0, outcome="resolved", opening=1000, model="gpt-4.1", service="shop", **labels):
    made = Run(task_id, opening=opening, at=START + day * DAY, model=model)
    made.common.update(service=service, labels=tuple(sorted(labels.items())))
    return made.end(outcome)


def save(store, runs):
    store.append([record for made in runs for record in made.records])


@pytest.fixture
def fleet_of_four(store):
    switching = Run("t4", opening=8000, at=START + 4 * DAY).think(0, model="gpt-4.1-mini").end("unknown")
    save(
        store,
        [
            run("t1", tenant="acme"),
            run("t2", opening=2000, outcome="failed", tenant="acme", service="desk"),
            run("t3", day=1, opening=4000, tenant="x' OR 1=1 [red]", model="gpt-4.1-mini"),
            switching,
        ],
    )


def brief(groups):
    return [
        (it["value"], it["tasks"]["total"], it["input_tokens"], it["input_tokens_per_resolved_task"])
        for it in groups
    ]


def test_groups_have_their_own_figures_and_sum_to_the_whole(fleet_of_four, report):
    expected = {
        "tenant": [(None, 1, 16000, None), ("acme", 2, 3000, 3000), ("x' OR 1=1 [red]", 1, 4000, 4000)],
        "service": [("", 1, 16000, None), ("desk", 1, 2000, None), ("shop", 2, 5000, 2500)],
        "model": [("gpt-4.1", 3, 11000, 3000), ("gpt-4.1-mini", 2, 12000, 4000)],
        "day": [("2026-05-28", 2, 3000, 3000), ("2026-05-29", 1, 4000, 4000), ("2026-06-01", 1, 16000, None)],
        "week": [("2026-05-25", 3, 7000, 3500), ("2026-06-01", 1, 16000, None)],
    }
    for key, groups in expected.items():
        built = report("--by", key)
        assert brief(built["groups"]) == groups
        assert sum(it["cost"]["usd"] for it in built["groups"]) == pytest.approx(built["cost"]["usd"])
    assert report("--by", "tenant")["groups"][1]["cost"]["usd"] == pytest.approx(3000 * 2e-6 + 40 * 8e-6)
    days = report("--by", "day")["groups"]
    assert [it["input_tokens_per_task_change"] for it in days] == [None, 1.6667, None]
    assert brief(report("--by", "service", "--label", "tenant=acme")["groups"]) == [
        ("desk", 1, 2000, None),
        ("shop", 1, 1000, 1000),
    ]


def test_groups_in_the_terminal(fleet_of_four, cli):
    assert "x' OR 1=1 [red]" in cli("report", "--by", "tenant")
    assert "+586%" in cli("report", "--by", "week")
    assert "service, variant, model, day, week, tenant." in cli("report", "--by", "tennant", code=2)
    assert "No task matches" in cli("report", "--by", "tenant", "--label", "tenant=nobody")


def test_a_group_without_usage_or_price_is_unknown_not_zero(store, report):
    blind = run("t1", tenant="a")
    blind.records = [
        r for r in blind.think(input_tokens=None).records if getattr(r, "input_tokens", 0) != 1000
    ]
    save(store, [blind, run("t2", tenant="b", model="home-made")])
    groups = {
        it["value"]: (it["input_tokens"], it["cost"]["usd"]) for it in report("--by", "tenant")["groups"]
    }
    assert groups == {"a": (None, None), "b": (1000, None)}


def deploy(store, start, *, after=1500, model="gpt-4.1"):
    """A day of tasks without outcomes on each side of `start`. After it, `git diff` returns more."""
    generator, runs = random.Random(1), []
    for n in range(60):
        later = n >= 30
        at = start + (n - 30) * 1800 * SECOND + 600 * SECOND
        made = Run(
            f"t{n}", "v2" if later else "v1", opening=generator.randrange(800, 1200), at=at, model=model
        )
        made.step("bash", words(100, "dog"), {"command": "ls"})
        runs.append(made.step("bash", words(after if later else 100), {"command": "git diff"}).end("unknown"))
    save(store, runs)


def test_without_outcomes_diff_compares_per_task_and_names_the_operation(store, cli):
    deploy(store, START)
    compared = json.loads(cli("diff", "v1", "v2", "--json"))
    assert (compared["basis"], compared["verdict"]) == ("task", "higher")
    assert compared["input_tokens_per_resolved_task_change"]["verdict"] == "too_few_tasks"
    for change, figure in (("input_tokens_per_task",) * 2, ("cost_per_task", "cost_per_task_usd")):
        found = compared[f"{change}_change"]
        assert 0 < found["low"] < found["value"] < found["high"]
        assert found["value"] == pytest.approx(compared["b"][figure] / compared["a"][figure] - 1, abs=1e-3)
    (tool,) = compared["tools"]
    assert [(it["operation"], it["carried_tokens_per_task_change"]) for it in tool["operations"]] == [
        ("git diff", 1400),
        ("ls", 0),
    ]
    text = " ".join(cli("diff", "v1", "v2").split())
    assert text.startswith("Worse: cost per task is 37% higher") and "Input tokens per task: +" in text
    assert "bash, +1,400 tokens (+$0.0028), with +1,400 from git diff" in text
    assert "so this compares all tasks" in text


def test_periods_are_compared_like_variants(store, cli):
    now = time.time_ns()
    deploy(store, now - DAY)
    moment = datetime.fromtimestamp((now - DAY) / SECOND, timezone.utc).isoformat()
    by_variant = json.loads(cli("diff", "v1", "v2", "--json"))
    for arguments in (("--at", moment), ("--last", "1d"), ("--at", moment, "--last", "2d")):
        compared = json.loads(cli("diff", *arguments, "--json"))
        assert compared["input_tokens_per_task_change"] == by_variant["input_tokens_per_task_change"]
        assert (compared["a"]["name"], compared["tools"]) == ("before", by_variant["tools"])
    narrow = json.loads(cli("diff", "--at", moment, "--last", "3h", "--json"))
    assert (narrow["a"]["tasks"]["total"], narrow["b"]["tasks"]["total"]) == (6, 6)


def test_a_cost_that_leaves_a_model_out_is_not_compared(cli):
    deploy(open_store(load_settings()), START, after=100, model="home-made")
    compared = json.loads(cli("diff", "v1", "v2", "--json"))
    assert (compared["verdict"], compared["cost_per_task_change"]["verdict"]) == (
        "no_clear_difference",
        "unpriced",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name either two variants"),
        (("v1",), "Name either two variants"),
        (("v1", "v2", "--last", "7d"), "Name either two variants"),
        (("--at", "noon"), "'noon' is not a time"),
        (("--last", "0d"), "would be empty"),
        (("--last", "7d", "--since", "1d"), "leave out `since`"),
        (("--last", "999999w"), "would be empty"),
        (("--at", "2001-01-01"), "needs tasks on both sides"),
    ],
)
def test_diff_says_what_is_wrong_with_its_arguments(cli, arguments, message):
    Run("t", "v1").end().save()
    assert message in " ".join(cli("diff", *arguments, code=2).split())


def test_the_api_gives_the_commands_figures(store, cli):
    deploy(store, START)
    api = toolscope.connect(store.location)
    at = datetime.fromtimestamp(START / SECOND, timezone.utc)
    for answer, command in [
        (api.report(), ["report"]),
        (
            api.report(by="day", what_if="bash:cap=50", variant="v2", until=at + timedelta(hours=5)),
            [
                "report",
                "--by=day",
                "--what-if=bash:cap=50",
                "--variant=v2",
                f"--until={at + timedelta(hours=5)}",
            ],
        ),
        (api.diff("v1", "v2"), ["diff", "v1", "v2"]),
        (api.diff(at=at), ["diff", "--at", at.isoformat()]),
        (api.replay("cap=50", "mask=1", variant="v2"), ["replay", "cap=50", "mask=1", "--variant", "v2"]),
    ]:
        assert json.loads(json.dumps(answer)) == json.loads(cli(*command, "--json"))
    query = "SELECT variant, count(*) AS tasks FROM tasks GROUP BY variant ORDER BY variant"
    assert api.sql(query) == [{"variant": "v1", "tasks": 30}, {"variant": "v2", "tasks": 30}]
    assert api.df(query).to_dict("records") == api.sql(query)


def test_the_api_raises_where_a_command_fails(tmp_path):
    api = toolscope.connect(tmp_path / "elsewhere")
    assert api.report(labels={"tenant": "acme"})["tasks"]["total"] == 0
    with pytest.raises(toolscope.ToolscopeError, match="There is no filter 'tenant'"):
        api.report(tenant="acme")
    with pytest.raises(toolscope.ToolscopeError):
        api.sql("DELETE FROM tasks")


def test_the_servers_totals_are_by_service_variant_and_model(fleet_of_four, store):
    with store.reading() as reader:
        found = totals(reader, Costs({"gpt-4.1-mini": Price(input=1, output=0)}))
    assert (found["tasks", "shop", ""], found["resolved_tasks", "shop", "", "gpt-4.1-mini"]) == (2, 1)
    assert found["failed_tasks", "desk", "", "gpt-4.1"] == 1
    assert found["cost_usd", "", "", "gpt-4.1-mini"] == pytest.approx(0.008)
    assert sum(total for series, total in found.items() if series[0] == "decided_input_tokens") == 7000


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({"service": "shop", "decided": True}, ["t1", "t3"]),
        ({"since": datetime(2026, 5, 29), "model": "gpt-4.1"}, ["t4"]),
        ({"until": datetime(2026, 5, 29), "labels": (("tenant", "acme"),)}, ["t1", "t2"]),
        ({"variant": Run("t2").common["variant"], "task_id": "t2"}, ["t2"]),
        ({"variant": "another", "task_id": "t2"}, []),
    ],
)
def test_a_filter_chooses_the_same_tasks_in_every_table(store, fleet_of_four, chosen, expected):
    with store.reading() as reader:
        for source in ("tasks WHERE {selected_tasks}", "model_totals WHERE {selected}"):
            rows = Selection(reader, Filter(**chosen)).rows(
                f"SELECT DISTINCT task_id FROM {source} ORDER BY 1"
            )
            assert [row["task_id"] for row in rows] == expected
