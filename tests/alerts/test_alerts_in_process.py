import json
import subprocess
import sys
from pathlib import Path

import pytest
from peers import PRIVATE, hook, until
from runs import Run

import toolscope
from toolscope.alerts import recent_tasks
from toolscope.records import ModelCall, TaskEvent, ToolCall
from toolscope.settings import AlertSettings, Settings

ROWS = json.dumps([{"id": number, "note": PRIVATE} for number in range(60)])


@toolscope.tool
def search(query):
    return PRIVATE


def run(tool, times, tokens=1000):
    for number in range(times):
        toolscope.model_call(model="m", input_tokens=tokens * (number + 1), output_tokens=5)
        tool("same")


@pytest.fixture
def alerts():
    def start(settings=""):
        Path("toolscope.toml").write_text(settings)
        toolscope.init(alerts=[got.append])
        return got

    got = []
    return start


def test_a_loop_alerts_while_it_runs_and_agrees_with_the_store(alerts, sql):
    got = alerts()
    with toolscope.task("t-1"):
        run(search, 3)
        until(lambda: got)
        assert [(alert.status, alert.kind, alert.count) for alert in got] == [("firing", "loop", 3)]
        for _ in range(4):
            run(search, 1, tokens=5000)
            toolscope.flush()
        assert [alert.count for alert in got] == [3, 6]
    (row,) = sql("SELECT tool, calls, cause, wasted_tokens FROM loops")
    last = got[-1]
    assert (last.status, last.tool, last.count, last.cause, last.tokens) == ("resolved", *row.values())
    assert "Larch" not in repr(got)


def test_a_loop_resolves_when_the_agent_moves_on(alerts):
    got = alerts()
    with toolscope.task("t"):
        run(search, 3)
        toolscope.flush()
        toolscope.model_call(model="m", input_tokens=4000)
        search("something else")
        toolscope.flush()
        assert [alert.status for alert in got] == ["firing", "resolved"]


def test_budgets_truncation_and_the_ceiling(alerts):
    got = alerts("[alerts]\ntask_tokens = 2500\n[tools.roomy]\nbudget = 5000")
    with toolscope.task("t"):
        toolscope.tool(lambda: ROWS, name="tight", budget=100)()
        toolscope.tool(lambda: ROWS, name="roomy", budget=100)()
        toolscope.tool(lambda: ROWS[:2000], name="cut")()
        toolscope.model_call(model="m", input_tokens=3000)
        toolscope.flush()
        kinds = {(alert.kind, alert.tool) for alert in got}
    assert kinds == {("over_budget", "tight"), ("silent_truncation", "cut"), ("token_ceiling", "")}


def test_a_late_outcome_does_not_make_an_old_task_news():
    old = ModelCall(id="1", task_id="t", trace_id="a", started_at=10**18, input_tokens=999)
    late = TaskEvent(
        id="2", task_id="t", trace_id="b", started_at=2 * 10**18, late="this_variant", decided_at=1
    )
    settings = Settings(alerts=AlertSettings(task_tokens=10))
    (tasks := recent_tasks.RecentTasks(settings)).fold([old, late])
    assert [incident.last_at for incident in tasks.incidents(0)] == [10**9]


def test_thresholds_by_tool(alerts):
    got = alerts("[tools.search]\nalert_rounds = 5\n[tools.muted]\nalert_kinds = []")
    with toolscope.task("muted"):
        run(toolscope.tool(lambda query: "same", name="muted"), 8)
    with toolscope.task("t"):
        run(search, 4)
        toolscope.flush()
        assert got == []
        run(search, 1, tokens=5000)
        toolscope.flush()
        assert [alert.count for alert in got] == [5]


def test_a_broken_or_stalled_target_holds_up_nothing(sql, caplog):
    got = []

    async def awaited(alert):
        got.append(alert)

    with hook() as stalled:
        stalled.open.clear()
        toolscope.init(alerts=[f"{stalled.url}/SECRET", lambda alert: sys.exit(PRIVATE), awaited])
        with toolscope.task("t"):
            run(search, 3)
        until(lambda: len(got) == 2 and "function-2: it raised SystemExit" in caplog.text)
        assert stalled.requests == []
    assert sql("SELECT tool_calls FROM tasks") == [{"tool_calls": 3}]
    assert "Larch" not in caplog.text


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(recent_tasks, "MAX_TASKS", 10)
    monkeypatch.setattr(recent_tasks, "MAX_RECORDS", 20)
    monkeypatch.setattr(recent_tasks, "MAX_PARCELS", 3)
    tasks = recent_tasks.RecentTasks(Settings())
    for number in range(100):
        calls = [
            ToolCall(id=str(number), task_id=task, trace_id=task, tool="x") for task in ("long", f"t{number}")
        ]
        tasks.fold(calls)
    assert len(tasks._tasks) == 10 and len(tasks._parcels) <= 3
    assert {key for keys in tasks._correlated.values() for key in keys} == tasks._tasks.keys()
    assert 10 <= max(len(recent_tasks.unpack(task.packed)) for task in tasks._tasks.values()) <= 20


def test_a_forked_child_alerts_at_exit_and_duckdb_is_never_loaded(python):
    done = python("""
        import os, sys, toolscope
        toolscope.init(alerts=[lambda alert: print(alert.status, alert.task_id, flush=True)])
        search = toolscope.tool(lambda: "same", name="search")
        search()
        toolscope.flush()
        if os.fork() == 0:
            with toolscope.task("child"):
                for _ in range(3):
                    search()
            os._exit(0)
        os.wait()
        assert "duckdb" not in sys.modules
    """)
    assert done.stdout == "firing child\nresolved child\n"


def test_the_example_is_stopped_before_its_step_limit():
    example = Path(__file__).parents[2] / "examples" / "loop_alert.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert "list_orders is looping" in printed
    assert "Stopped by the alert" in printed


def test_a_stall_alerts_with_the_tasks_labels_and_a_loop_takes_it_over(alerts, sql):
    got = alerts()
    find = toolscope.tool(lambda query: "Error: the query is not valid", name="find")
    with toolscope.task("t", labels={"tenant": "acme"}):
        for query in "abcdefgzzz":
            toolscope.model_call(model="m", input_tokens=1000, output_tokens=5)
            find(query)
            toolscope.flush()
    assert sql("SELECT tool, steps, cause, wasted_tokens FROM stalls") == [
        {"tool": "find", "steps": 6, "cause": "error", "wasted_tokens": 6000}
    ]
    assert [(alert.status, alert.kind, alert.count, alert.tokens) for alert in got] == [
        ("firing", "stall", 6, 6000),
        ("firing", "loop", 3, 2000),
        ("resolved", "loop", 3, 2000),
    ]
    assert len({alert.id for alert in got}) == 1
    assert all(alert.labels == {"tenant": "acme"} for alert in got)


def test_a_listener_hears_of_each_loop_once_even_when_no_kind_alerts():
    heard, run = [], Run()
    tasks = recent_tasks.RecentTasks(Settings(alerts=AlertSettings(kinds=())), heard.append)
    for _ in range(7):
        tasks.fold(run.step("find", "same").records[-2:])
    assert [(incident.kind, incident.tool) for incident in heard] == [("loop", "find")]
