"""The data of the dashboard's Replay page."""

import pytest
from cached_runs import CachedRun
from pytest import approx

from toolscope.errors import ToolscopeError
from toolscope.replay.build import build_replay
from toolscope.replay.curve import build_curve
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Selection


def ask(build, *arguments):
    settings = load_settings()
    with open_store(settings).reading() as reader:
        return build(Selection(reader), settings, *arguments)


@pytest.mark.parametrize(
    ("spec", "threshold"),
    [("compact=25000,summary=12000", "compact"), ("mask=5,every=7", "every"), ("cap=300", "cap")],
)
def test_each_point_is_a_replay_and_the_tasks_calls_add_up_to_one(spec, threshold):
    CachedRun("long").reads(*[1000] * 40).end().save()
    curve = ask(build_curve, spec)
    assert curve["threshold"] == threshold
    assert spec in [point["policy"] for point in curve["points"]]
    replayed = ask(build_replay, [point["policy"] for point in curve["points"]])["policies"]
    assert [point["input_usd"] for point in curve["points"]] == [row["input_usd"] for row in replayed]
    calls = curve["task"]["calls"]
    assert (curve["task"]["task_id"], len(calls)) == ("long", 41)
    assert sum(call["input_usd"] for call in calls) == approx(curve["policy"]["input_usd"], abs=1e-6)
    assert sum(call["recorded_usd"] for call in calls) == approx(curve["recorded"]["input_usd"], abs=1e-6)
    assert sum(call["edited"] for call in calls) == curve["policy"]["edits"]


def test_an_empty_store_and_a_policy_without_a_threshold_have_no_points():
    assert ask(build_curve, "cap=5")["points"] == []
    CachedRun().reads(500).end().save()
    assert ask(build_curve, "cache=1h")["points"] == []
    with pytest.raises(ToolscopeError, match="no 'every' to vary"):
        ask(build_curve, "cap=5", "every")
