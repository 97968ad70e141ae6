"""The intervals, the conclusion and `diff --experiment`."""

import csv
import json
import math
import random
import runpy
from pathlib import Path

import pytest
from cached_runs import set_prices
from runs import Run

import toolscope
from toolscope.report.compare import (
    Change,
    LogSums,
    Tally,
    change_at_equal_length,
    rate_change,
    relative_change,
)
from toolscope.report.conclusion import Evidence, conclude, tasks_needed

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py"))


@pytest.mark.parametrize(("tasks", "paired"), [(10, False), (25, False), (10, True)])
def test_the_intervals_hold_on_heavy_tails(tasks, paired):
    seen = SIMULATION["simulate"](400, tasks, cut=0.3, paired=paired)
    # Two standard errors of 400 trials below 95%.
    assert min(seen["holds", name] for name in SIMULATION["FIGURES"]) >= 0.928
    assert seen["clear", "cost at equal length"] > 0.7
    assert paired or seen["clear", "cost per task"] < 0.2


@pytest.mark.parametrize("paired", [False, True])
def test_a_cut_that_backfires_is_almost_never_called_better(paired):
    assert SIMULATION["simulate"](400, 10, cut=0.3, longer=1.5, paired=paired)["better"] < 0.05


def test_the_interval_of_the_cost_holds_between_sides_of_very_unequal_size():
    assert SIMULATION["simulate"](300, 6, cut=0.3, more_of_a=54)["holds", "cost per task"] >= 0.95


def test_the_change_at_equal_length_is_that_of_least_squares():
    numpy = pytest.importorskip("numpy")
    generator = random.Random(1)
    tasks = [(side, generator.gauss(3 + side, 1), generator.gauss(0, 1)) for side in (0, 1) * 9]
    slopes = numpy.linalg.lstsq([(1, side, x) for side, x, _ in tasks], [y for *_, y in tasks], rcond=None)[0]
    sums = [(LogSums(1, x, y, x * x, x * y), LogSums())[:: 1 - 2 * side] for side, x, y in tasks]
    assert change_at_equal_length(sums).value == pytest.approx(math.expm1(slopes[1]), abs=1e-4)


def test_figures_with_no_spread_or_no_bound():
    def lengths(a, b):
        return [(LogSums(1, a, 0, a * a, 0), LogSums(1, b, -1, b * b, -b))] * 6

    assert change_at_equal_length(lengths(2, 2)) == (-0.6321, -0.6321, -0.6321, "lower")
    assert change_at_equal_length(lengths(2, 3)).verdict == "lengths_differ"
    assert rate_change([(Tally(1, 1, 1), Tally(1, 1, 1))] * 10).low < -0.15
    never = relative_change([(Tally(1, 100, 1), Tally(1, 100, 0))] * 10)
    assert (never.value, never.high, never.verdict) == (None, None, "higher")
    assert relative_change([(Tally(1, 100, 0), Tally(1, 100, 0))] * 10).verdict == "no_clear_difference"


LOWER, HIGHER = Change(-0.3, -0.4, -0.2, "lower"), Change(0.3, 0.2, 0.4, "higher")
DOWN, UP = Change(-0.2, -0.6, 0.6, "no_clear_difference"), Change(0.2, -0.4, 1.4, "no_clear_difference")


@pytest.mark.parametrize(
    ("cost", "at_equal_length", "calls", "resolved", "typical", "conclusion"),
    [
        (LOWER, UP, UP, UP, UP, "better"),
        (DOWN, LOWER, DOWN, UP, LOWER, "better"),
        (DOWN, LOWER, DOWN, UP, DOWN, "unclear"),
        (DOWN, DOWN, DOWN, UP, LOWER, "unclear"),
        (UP, LOWER, UP, UP, LOWER, "unclear"),
        (UP, HIGHER, DOWN, UP, HIGHER, "worse"),
        (UP, HIGHER, DOWN, UP, UP, "unclear"),
        (UP, UP, UP, HIGHER, UP, "better"),
        (DOWN, LOWER, HIGHER, UP, DOWN, "unclear"),
        (HIGHER, LOWER, HIGHER, UP, UP, "worse"),
        (DOWN, DOWN, UP, LOWER, DOWN, "worse"),
        (LOWER, LOWER, UP, LOWER, LOWER, "trade_off"),
        (DOWN, LOWER, DOWN, LOWER, LOWER, "trade_off"),
        (HIGHER, UP, UP, HIGHER, UP, "trade_off"),
    ],
)
def test_conclusions(cost, at_equal_length, calls, resolved, typical, conclusion):
    evidence = Evidence(cost, at_equal_length, calls, resolved, typical)
    assert conclude(evidence) == conclusion
    assert (tasks_needed(evidence, (10, 10)) is None) == (conclusion != "unclear")


def test_the_tasks_needed_do_settle_it():
    generator, settled = random.Random(2), []
    while len(settled) < 30:
        first = SIMULATION["trial"](generator, 15, cut=0.4)
        is_as_cut = abs(first.at_equal_length.value + 0.4) < 0.03 and first.cost.value > -0.5
        if conclude(first) == "unclear" and is_as_cut and first.model_calls.verdict != "higher":
            tasks = 15 + tasks_needed(first, (15, 15)) // 2
            settled.append(conclude(SIMULATION["trial"](generator, tasks, cut=0.4)) == "better")
    assert 20 <= sum(settled) <= 29


@pytest.mark.parametrize(
    ("a", "b", "conclusion", "cost"),
    [
        ("A0", "headroom", "worse", 0.44),
        ("A0", "caveman", "better", -0.19),
        ("swe-agent-raw", "swe-agent-mask10", "better", None),
        ("openhands-raw", "openhands-mask10", "trade_off", -0.48),
        ("openhands-raw", "openhands-mask72", "better", -0.26),
    ],
)
def test_published_paired_runs(shared, a, b, conclusion, cost):
    name, columns = ("compression-tools", ("instance", "calls", "cost_usd", "success"))
    if a != "A0":
        name, columns = "masking", ("instance_id", "turn_count", "cost", "outcome")
    tasks = {}
    for row in csv.DictReader((shared / "paired" / f"{name}.csv").read_text().splitlines()):
        figures = tuple(float(row[column]) for column in columns[1:])
        if row["arm"] in (a, b):
            tasks.setdefault(row[columns[0]], [None, None])[row["arm"] == b] = figures
    evidence = SIMULATION["evidence"](list(tasks.values()))
    assert conclude(evidence) == conclusion
    assert cost is None or evidence.cost.value == pytest.approx(cost, abs=0.01)


def test_the_same_agent_run_twice_is_no_win(cli, shared):
    set_prices(
        "deepseek-chat", input=0.28, cache_read=0.028, output=0.42
    )  # releases of the price data differ
    for variant in ("first", "rerun"):
        cli("import", str(shared / "mini-swe-agent" / variant), "--variant", variant)
    compared = json.loads(cli("diff", "first", "rerun", "--json"))
    assert compared["cost_at_equal_length_change"]["verdict"] == "lower"
    assert compared["conclusion"] == "unclear"


def run_trial(tasks, tokens=700, longer=1, fails=False, model="gpt-4.1"):
    """Tasks of 2 to 60 calls. Untreated, each call has 1,000 tokens."""
    generator = random.Random(3)
    for number in range(tasks):
        with toolscope.task(number) as task:
            treated = toolscope.experiment("cut")
            for _ in range(round(2 * 30 ** generator.random()) * (longer if treated else 1)):
                toolscope.model_call(model=model, input_tokens=tokens if treated else 1000, output_tokens=0)
            task.fail() if treated and fails else task.resolve()


def test_an_experiment_sees_a_cut_that_the_lengths_of_tasks_hide(cli):
    run_trial(20)
    Run("in no arm").end().save()
    compared = json.loads(cli("diff", "--experiment", "cut", "--json"))
    assert [compared[side]["name"] for side in "ab"] == ["untreated", "treated"]
    assert compared["a"]["tasks"]["total"] + compared["b"]["tasks"]["total"] == 20
    assert compared["cost_per_task_change"]["verdict"] == "no_clear_difference"
    assert compared["cost_at_equal_length_change"] == {
        "value": -0.3,
        "low": -0.3,
        "high": -0.3,
        "verdict": "lower",
    }
    calls = [compared[side]["model_calls"] / compared[side]["tasks"]["total"] for side in "ab"]
    assert compared["model_calls_per_task_change"]["value"] == pytest.approx(
        calls[1] / calls[0] - 1, abs=1e-4
    )
    assert toolscope.connect().diff(experiment="cut") == compared
    # The treated tasks happened to be longer, as they would be if the cut backfired.
    assert calls[1] > 1.2 * calls[0] and compared["conclusion"] == "unclear"
    said = " ".join(cli("diff", "--experiment", "cut").split())
    assert "though cost at equal length is 30% lower and model calls per task changed by +" in said


@pytest.mark.parametrize(
    ("lengths", "said"),
    [
        ((2, 3, 5, 8, 13, 21, 34, 55), "Unclear: no clear difference in cost per task, though"),
        (
            (*[3] * 30, 40),
            "Better: cost at equal length is 30% lower, the typical task is clearly cheaper too",
        ),
    ],
)
def test_a_saving_at_equal_length_is_a_win_once_extra_calls_are_ruled_out(cli, lengths, said):
    for variant, tokens in (("old", 1000), ("new", 700)):
        for number, calls in enumerate(lengths):
            with toolscope.task(f"{variant}-{number}", variant=variant):
                for _ in range(calls):
                    toolscope.model_call(model="gpt-4.1", input_tokens=tokens, output_tokens=0)
    assert cli("diff", "old", "new").startswith(said)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tasks": 30, "longer": 12}, "Worse: cost per task is"),
        (
            {"tasks": 20, "tokens": 50, "fails": True},
            "but clearly fewer tasks are resolved (0% against 100%)",
        ),
        ({"tasks": 20, "tokens": 50, "model": "unlisted"}, "Better: input tokens per task are"),
        ({"tasks": 20, "tokens": 1000}, "more tasks would settle it"),
        ({"tasks": 6}, "It takes at least 4 more tasks"),
    ],
)
def test_the_first_line_is_the_conclusion(cli, options, said):
    run_trial(**options)
    assert said in " ".join(cli("diff", "--experiment", "cut").partition("\n\n")[0].split())


def test_what_is_wrong_with_an_experiments_arguments(cli):
    run_trial(1)
    assert "Experiments: 'cut'" in cli("diff", "--experiment", "cat", code=2)
    assert "two arms are the two sides" in cli("diff", "a", "b", "--experiment", "cut", code=2)
    assert "needs tasks on both sides" in " ".join(cli("diff", "--experiment", "cut", code=2).split())
