"""The derived tables are a cache of the records."""

import pytest
from msgspec.structs import replace
from runs import Run

from toolscope.records import ToolCall
from toolscope.settings import Polling, load_settings
from toolscope.store import fold, open_store
from toolscope.store.fold import backlog
from toolscope.store.fold import version as stamp
from toolscope.store.interface import on_progress

LOOPS = "SELECT count(*) AS loops FROM loops"
IMPATIENT = "[polling]\nrounds = 4"


def polls(name="t"):
    run = Run(name)
    for _ in range(8):
        run.step("job_status", '{"status": "running"}', {"job": 1}, wait=20)
    return run.end()


def notes(report):
    return {note["kind"]: note["text"] for note in report()["notes"]}


@pytest.fixture
def analysed(monkeypatch):
    """The ids of the tasks that are analysed from now on."""
    ids, analyse = [], fold.analyse
    monkeypatch.setattr(
        fold, "analyse", lambda records, it: ids.append(records[0].task_id) or analyse(records, it)
    )
    return ids


def test_a_change_of_settings_reaches_stored_tasks_once(store, sql, tmp_path, analysed):
    polls().save()
    assert sql(LOOPS) == [{"loops": 0}]
    (tmp_path / "toolscope.toml").write_text(IMPATIENT)
    assert sql(LOOPS) == sql(LOOPS) == [{"loops": 1}]
    (tmp_path / "toolscope.toml").write_text(f"budget = 5\n{IMPATIENT}")
    assert sql(LOOPS) == [{"loops": 1}]
    (tmp_path / "toolscope.toml").unlink()
    assert sql(LOOPS) == [{"loops": 0}]
    assert analysed == ["t"] * 3


def test_new_price_data_is_a_new_version(monkeypatch):
    before = stamp._analysis_version.__wrapped__()
    monkeypatch.setattr(stamp, "price_data_version", lambda: "999")
    assert stamp._analysis_version.__wrapped__() != before


def test_a_rebuild_goes_in_slices_and_keeps_what_arrives_between_them(store, sql, monkeypatch):
    runs = [polls(name) for name in "abc"]
    store.append([record for run in runs for record in run.records[:4]])
    store.fold()
    monkeypatch.setattr(backlog, "SLICE_RECORDS", 1)
    again, late, told = backlog._analysed_again, [runs], []

    def overtaken(*given):
        for run in late.pop() if late else ():
            store.append(run.records)
        store.fold()
        return again(*given)

    monkeypatch.setattr(backlog, "_analysed_again", overtaken)
    backlog.rebuild(store)
    assert sql("SELECT tool_calls FROM tasks") == [{"tool_calls": 8}] * 3
    listening = on_progress.set(lambda done, total: told.append((done, total)))
    assert backlog.rebuild(store) == 3
    on_progress.reset(listening)
    assert told == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_processes_with_different_settings_do_not_undo_each_other_for_ever(store, monkeypatch, analysed):
    processes = [(store, {}), (open_store(replace(store.settings, polling=Polling(rounds=4))), {})]

    def take_turns():
        for own, memory in processes * 3:
            monkeypatch.setattr(backlog, "_first_looks", memory)
            with own.reading():
                pass

    polls("a").save()
    take_turns()
    polls("b").save()
    take_turns()
    assert analysed == ["a", "a", "b", "b"]


def test_the_report_says_when_another_process_had_the_last_word(report, cli):
    polls().save()
    assert "stale" not in notes(report)
    backlog.rebuild(open_store(replace(load_settings(), polling=Polling(rounds=4))))
    assert "1 task" in notes(report)["stale"]
    assert "Rebuilt 1 task" in cli("rebuild")
    assert "stale" not in notes(report)


def test_a_task_whose_analysis_raises_is_named_and_the_next_version_tries_again(
    store, report, sql, monkeypatch
):
    Run("sound").step("read", "x").save()
    Run("odd one", "v2").step("read", "x").save()
    analyse = fold.analyse
    with monkeypatch.context() as faulty:
        faulty.delenv("TOOLSCOPE_STRICT")
        faulty.setattr(
            fold, "analyse", lambda records, it: 1 / 0 if records[0].variant else analyse(records, it)
        )
        assert "odd one (variant v2, ZeroDivisionError)" in notes(report)["analysis_failed"]
    assert sql("SELECT task_id FROM tasks") == [{"task_id": "sound"}]
    monkeypatch.setattr(stamp, "_analysis_version", lambda: "next")
    assert "analysis_failed" not in notes(report)
    assert len(sql("SELECT task_id FROM tasks")) == 2


def test_a_rebuild_gives_the_rows_of_a_fold(store, cli, report):
    polls("a").save()
    named_late = ToolCall(
        id="2", task_id="f" * 32, trace_id="f" * 32, named_by="trace", tool="x", parent_id="1"
    )
    store.append([named_late, replace(named_late, id="1", task_id="named", named_by="task", parent_id="")])
    before = report()
    assert "Rebuilt 2 tasks" in cli("rebuild")
    assert report() == before


def test_a_killed_rebuild_is_finished_by_the_next_command(python, sql, tmp_path):
    for name in "abc":
        polls(name).save()
    sql(LOOPS)
    (tmp_path / "toolscope.toml").write_text(IMPATIENT)
    dying = """
        import os
        from toolscope.settings import load_settings
        from toolscope.store.fold import backlog
        from toolscope.store.duckdb import database as duck
        from toolscope.store import open_store
        backlog.SLICE_RECORDS, staged = 1, duck.DuckDatabase._staged
        def stage(database, rows, columns):
            if "rounds" in columns and database.query("SELECT count(*) AS n FROM loops")[0]["n"]:
                os.kill(os.getpid(), 9)
            return staged(database, rows, columns)
        duck.DuckDatabase._staged = stage
        backlog.rebuild(open_store(load_settings()))
    """
    python(dying, code=-9)
    assert sql("SELECT loops, tool_calls FROM tasks") == [{"loops": 1, "tool_calls": 8}] * 3


def test_there_is_nothing_to_rebuild_in_an_empty_store(cli):
    assert "no tasks" in cli("rebuild", code=2)
