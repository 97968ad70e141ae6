"""Analysing only the suspected tasks finds each incident at the same record as analysing all of them."""

import random
import time

import pytest
from msgspec.structs import replace
from runs import MEASURER, SECOND, Run, words

from toolscope.alerts.recent_tasks import RecentTasks
from toolscope.alerts.trigger import AlertTrigger
from toolscope.records import Held, ModelCall, ToolCall
from toolscope.settings import AlertSettings, Settings
from toolscope.store import open_store

SETTINGS = Settings(budget=300, alerts=AlertSettings(task_tokens=60_000))
RESULTS = ["ok", "Error: no such file", words(90), words(400), '{"rows": [' + '{"a": 1}, ' * 110, "x" * 999]


def random_run(dice):
    run = Run(at=time.time_ns() - 100 * SECOND)
    results = dice.choice([RESULTS, RESULTS[1:3]])
    for number in range(dice.randrange(10, 30)):
        result = dice.choice(results) if dice.random() < 0.7 else f"new {number}"
        if result == RESULTS[-1]:
            result = f"{number:04}" + "y" * 996  # several results end at one round size
        tool, arguments = dice.choice(["read", "read", "edit"]), dice.choice([0, number, number])
        for _ in range(dice.choice([1, 1, 1, 1, 3])):
            run.step(tool, result, {"n": arguments}, call_id=f"call_{len(run.records)}")
    return [replace(record, trace_id="trace", parent_id="root") for record in run.records]


def only_in_requests(records):
    held, calls = [], []
    for record in records:
        if isinstance(record, ToolCall):
            held.append(Held(record.call_id, record.result, record.tool, record.arguments))
        else:
            calls.append(replace(record, held=tuple(held)))
    return calls


def without_content(records):
    return [replace(call, result=None) if isinstance(call, ToolCall) else call for call in records]


def unnamed_tools(records):
    return [
        replace(call, task_id="trace", named_by="trace") if isinstance(call, ToolCall) else call
        for call in records
    ]


def tools_first(records):
    return sorted(records, key=lambda call: call.started_at + 5 * SECOND * isinstance(call, ModelCall))


def when_found(records, thorough):
    tasks, found = RecentTasks(SETTINGS), {}
    for position, record in enumerate(records):
        tasks.fold([record], thorough=thorough)
        for incident in tasks.incidents(0):
            tool = "" if incident.kind == "stall" else incident.tool
            found.setdefault((incident.kind, tool, incident.ordinal), position)
    return found


@pytest.mark.parametrize("route", [list, only_in_requests, without_content, unnamed_tools, tools_first])
def test_no_incident_is_found_later(route):
    kinds = set()
    for seed in range(8):
        records = route(random_run(random.Random(seed)))
        expected = when_found(records, thorough=True)
        assert when_found(records, thorough=False) == expected, seed
        kinds |= {kind for kind, *_ in expected}
    assert len(kinds) == (2 if route is without_content else 5)


def test_a_task_that_does_nothing_suspicious_is_not_analysed():
    tasks, run = RecentTasks(Settings()), Run()
    for number in range(50):
        tasks.fold(
            run.step("edit", "Done.", {"n": number}).step("read", words(number), {"n": number}).records[-4:-1]
        )
    assert not tasks._tasks


def test_a_result_that_the_model_got_less_of_is_suspected():
    whole, run = words(200), Run()
    run.step("read", whole, call_id="a").think(held=(Held("a", MEASURER.result(whole[:500]), "read"),))
    records = [replace(record, trace_id="trace") for record in run.records]
    assert when_found(records, thorough=False) == {("silent_truncation", "read", 0): 2}


@pytest.mark.parametrize("between", ["reader", "server"])
def test_what_another_process_folded_or_analysed_is_recalled(between):
    store, run = open_store(Settings()), Run()
    triggers = [AlertTrigger(Settings()) for _ in range(2)]

    def loops_after_a_round(trigger):
        store.append(run.step("find", "same").records[-2:])
        with store.watching(trigger, thorough=trigger is None) as reader:
            return reader.query("SELECT calls FROM loops")

    assert loops_after_a_round(triggers[0]) == []
    assert loops_after_a_round(triggers[1] if between == "server" else None) == []
    assert loops_after_a_round(triggers[0]) == [{"calls": 3}]
    store.release()
