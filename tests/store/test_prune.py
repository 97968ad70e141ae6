import os
import subprocess
import time

import pytest
from runs import SECOND, Run

import toolscope
from toolscope.records import TaskEvent
from toolscope.settings import Settings, load_settings
from toolscope.store import open_store, retention
from toolscope.store.duckdb import folder

DAY = 86_400 * SECOND
NAMES = "SELECT task_id FROM tasks ORDER BY task_id"


def aged(name, days, steps=2):
    run = Run(name, at=time.time_ns() - days * DAY)
    for n in range(steps):
        run.step("read", f"{name} {n}", {"n": n})
    return run


def on_disk(store):
    """None for a server, whose files we cannot see."""
    if store.location.startswith("clickhouse"):
        return None
    path = store.location.removeprefix("chdb://").partition("?")[0]
    return int(subprocess.run(["du", "-sk", path], capture_output=True).stdout.split()[0]) * 1024


def names(sql):
    return [row["task_id"] for row in sql(NAMES)]


def test_prune_removes_whole_tasks_by_their_last_activity(store, cli, sql, report):
    aged("old", 40).end().save()
    aged("revived", 40).step("read", "again", wait=39 * 86_400).end().save()
    store.append([TaskEvent(id="1", task_id="undated", outcome="failed")])
    kept = report("--task", "revived")
    assert "Would remove 1 task (5 calls)" in cli("prune", "--older-than", "30d", "--dry-run")
    assert names(sql) == ["old", "revived", "undated"]
    said = cli("prune", "--older-than", "30d")
    assert "Removed 1 task (5 calls)" in said
    assert "Kept 2 tasks, 1 of them for having no times" in said
    assert names(sql) == ["revived", "undated"]
    assert sql("SELECT DISTINCT task_id FROM tool_calls") == [{"task_id": "revived"}]
    assert report("--task", "revived") == kept
    assert "No task" in cli("prune", "--older-than", "30d")
    aged("revived", 0).save()
    assert sql("SELECT count(*) AS n FROM tasks WHERE task_id = 'revived'") == [{"n": 1}]


def test_prune_removes_old_records_that_made_no_task(store):
    for name, days in (("old", 40), ("new", 1)):
        store.append(
            [TaskEvent(id="1", task_id=name, named_by="trace", started_at=time.time_ns() - days * DAY)]
        )
    store.prune(retention.cutoff("30d"))
    with store.reading() as reader:
        assert [len(reader.records(("", name))) for name in ("old", "new")] == [0, 1]


def test_prune_gives_the_space_back(store):
    noise = [
        TaskEvent(id=os.urandom(10_000).hex(), task_id=f"t{n}", started_at=time.time_ns() - 40 * DAY)
        for n in range(400)
    ]
    store.append([*noise, *aged("new", 1).records])
    store.fold()
    before = on_disk(store)
    assert store.prune(retention.cutoff("30d")).freed_bytes > 400 * 10_000 * 0.8
    assert before is None or before - on_disk(store) > 400 * 10_000 * 0.8


@pytest.mark.parametrize(
    "victim", ["duck.create_tables", "duck_files._copy_kept", "os.chmod", "duck_files._discard"]
)
def test_a_killed_prune_loses_nothing_else(python, cli, sql, tmp_path, victim):
    aged("old", 40).save()
    aged("new", 1).save()
    names(sql)
    dying_prune = f"""
        import os
        from toolscope.settings import load_settings
        from toolscope.store.duckdb import database as duck
        from toolscope.store.duckdb import files as duck_files
        from toolscope.store import open_store
        from toolscope.store import retention
        step = {victim}
        {victim} = lambda *given: (step(*given), os.kill(os.getpid(), 9))
        open_store(load_settings()).prune(retention.cutoff("30d"))
    """
    python(dying_prune, code=-9)
    assert names(sql) == ["new", "old"]
    cli("prune", "--older-than", "30d")
    assert names(sql) == ["new"]
    assert {name for name in os.listdir(tmp_path / "store") if not name.endswith("lock")} == {
        ".gitignore",
        "analysis.state",
        "spool",
        "toolscope.duckdb",
    }


def test_retention_prunes_at_a_fold_and_then_rests(store, sql, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_RETENTION", "30d")
    aged("old", 40).save()
    aged("new", 1).save()
    assert names(sql) == ["new"]
    aged("late", 40).save()
    assert names(sql) == ["late", "new"]
    tomorrow = time.time() + 86_401
    monkeypatch.setattr(retention.time, "time", lambda: tomorrow)
    assert names(sql) == ["new"]


def test_an_agent_leaves_retention_to_another_process(monkeypatch, sql):
    aged("old", 40).save()
    names(sql)
    with monkeypatch.context() as patch:
        patch.setenv("TOOLSCOPE_RETENTION", "30d")
        patch.setattr(retention.Schedule, "apply", lambda *_: pytest.fail("pruned in the agent"))
        with toolscope.task("new"):
            pass
        assert toolscope.flush()
        patch.setattr(folder, "_DUE_BATCHES", 1)
        (writer := open_store(load_settings())).start_fold_if_due()
        assert writer._folding.wait() == 0
    assert names(sql) == ["new"]


def test_adding_old_runs_says_what_retention_will_do(cli, sql, monkeypatch, shared):
    monkeypatch.setenv("TOOLSCOPE_RETENTION", "1h")
    said = cli("import", shared / "langfuse")
    assert "New: 2 tasks" in said
    assert "`retention` setting (1h) will remove 2 older tasks" in said
    assert "Would remove 2 tasks" in cli("prune", "--dry-run")
    assert names(sql) == []


def test_bad_usage_is_named(cli, monkeypatch):
    assert "--older-than 30d" in cli("prune", code=2)
    assert "not a duration" in cli("prune", "--older-than", "30", code=2)
    assert "no store at" in cli("prune", "--older-than", "30d", code=2)
    monkeypatch.setenv("TOOLSCOPE_RETENTION", "a month")
    assert "retention" in cli("report", code=2)


@pytest.mark.parametrize(
    ("file", "environment", "arguments", "folder", "pruned"),
    [
        ('store = "live"\nretention = "30d"', {}, ["sql", "--store", "backup"], ".", None),
        ('store = "live"\nretention = "30d"', {}, ["--store", "backup", "sql"], ".", None),
        ('store = "live"\nretention = "30d"', {"STORE": "backup"}, ["sql"], ".", None),
        ('retention = "30d"', {}, ["sql"], "elsewhere", None),
        ("", {"STORE": "live", "RETENTION": "30d"}, ["sql", "--store", "backup"], ".", None),
        ("", {"STORE": "live", "RETENTION": "30d"}, ["--store", "backup", "sql"], ".", None),
        ('store = "live"\nretention = "30d"', {}, ["sql", "--store", "../live"], "elsewhere", "live"),
        ("", {"STORE": "live", "RETENTION": "30d"}, ["sql"], ".", "live"),
    ],
)
def test_retention_acts_only_on_the_store_that_it_was_set_for(
    cli, tmp_path, monkeypatch, file, environment, arguments, folder, pruned
):
    stores = {name: open_store(Settings(store=name)) for name in ("live", "backup", "elsewhere/.toolscope")}
    for store in stores.values():
        store.append(aged("old", 40).records)
    (tmp_path / "toolscope.toml").write_text(file)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("TOOLSCOPE_STORE")
    for name, value in environment.items():
        monkeypatch.setenv(f"TOOLSCOPE_{name}", value)
    cli(*arguments, "SELECT 1")
    assert [name for name, store in stores.items() if not store.user_query(NAMES)[1]] == [pruned] * bool(
        pruned
    )


@pytest.mark.parametrize(
    ("age", "said"), [("6M", "6min for minutes, or 180d"), ("6m", "months"), ("0d", "every task")]
)
def test_a_retention_that_may_mean_something_else_is_refused(cli, sql, monkeypatch, age, said):
    aged("yesterday", 1).save()
    with monkeypatch.context() as patch:
        patch.setenv("TOOLSCOPE_RETENTION", age)
        assert said in cli("report", code=2)
    assert "months" in cli("prune", "--older-than", "6m", code=2)
    assert names(sql) == ["yesterday"]
    assert "Removed 1 task" in cli("prune", "--older-than", "6min")


def test_the_revision_rises_with_every_change_and_only_then(store):
    def revision():
        with store.reading() as reader:
            return reader.revision

    records = aged("old", 40).records
    store.append(records)
    seen = [revision(), revision()]
    store.append([TaskEvent(id="label", task_id="old", labels=(("team", "search"),))])
    seen.append(revision())
    store.prune(retention.cutoff("30d"))
    assert seen[0] == seen[1] < seen[2] < revision()
