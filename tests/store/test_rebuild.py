"""The derived tables are a cache of the records."""

import ast
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from peers import serving, until
from runs import Run

import toolscope
from toolscope.records import ToolCall
from toolscope.settings import Polling, load_settings
from toolscope.store import open_store, own_settings
from toolscope.store.fold import backlog, merge, version
from toolscope.store.interface import on_progress

SOURCE = Path(toolscope.__file__).parent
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
    ids, analyse = [], merge.analyse
    monkeypatch.setattr(
        merge, "analyse", lambda records, it: ids.append(records[0].task_id) or analyse(records, it)
    )
    return ids


def test_only_a_rebuild_changes_the_stores_settings(store, cli, sql, report, tmp_path, analysed):
    polls("a").save()
    assert sql(LOOPS) == [{"loops": 0}]
    (tmp_path / "toolscope.toml").write_text(IMPATIENT)
    polls("b").save()
    assert sql(LOOPS) == [{"loops": 0}]
    assert "polling.rounds = 50 (not 4)" in notes(report)["store_settings"]
    assert analysed == ["a", "b"]
    assert "now analyses its tasks with polling.rounds = 4 (not 50)" in cli("rebuild")
    assert "store_settings" not in notes(report)
    (tmp_path / "toolscope.toml").unlink()
    polls("c").save()
    assert sql(LOOPS) == [{"loops": 3}]


def test_a_store_takes_the_settings_of_its_first_writer_and_not_of_a_reader(sql):
    assert sql(LOOPS) == [{"loops": 0}]
    open_store(replace(load_settings(), polling=Polling(rounds=4))).append(polls().records)
    assert sql(LOOPS) == [{"loops": 1}]


def test_damaged_settings_are_named_and_a_rebuild_replaces_them(cli, sql, tmp_path):
    polls().save()
    (tmp_path / "store/analysis.state").write_text("{")
    assert "`toolscope rebuild`" in cli("report", code=2)
    cli("rebuild")
    assert sql(LOOPS) == [{"loops": 0}]


def test_the_server_rebuilds_stale_tasks_unasked(store_with_new_settings):
    with serving() as server:
        until(lambda: any(name.startswith("toolscope_loops_total") for name in server.metrics()))


@pytest.fixture
def store_with_new_settings(sql, tmp_path):
    """As a rebuild leaves it that is killed at its start."""
    for name in "abc":
        polls(name).save()
    assert sql(LOOPS) == [{"loops": 0}]
    (tmp_path / "toolscope.toml").write_text(IMPATIENT)
    own_settings.adopt(open_store(load_settings()))


def test_the_version_follows_what_shapes_rows_and_nothing_else(python, tmp_path):
    shutil.copytree(SOURCE, tmp_path / "toolscope", ignore=shutil.ignore_patterns("__pycache__"))

    def version_after(*edits):
        for file, old, new in edits:
            path = tmp_path / "toolscope" / file
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new, 1))
        return python("from toolscope.store.fold import version; print(version.code_version())").stdout

    loops = "analysis/detect/loops.py"
    harmless = version_after(
        (loops, "\nMAX_CYCLE = 5", "\n\n# It's a comment.\nMAX_CYCLE = 5  # and \"another"),
        (loops, '"""Loops', '"""Reworded.\n\nLoops'),
        ("labels.py", "\nMAX_LABELS", "\nUNUSED = 1\nMAX_LABELS"),
    )
    assert int(harmless) == version.code_version()
    outside = version_after(("labels.py", "MAX_LABELS = ", "MAX_LABELS = 1 + "))
    inside = version_after((loops, "MAX_CYCLE = 5", "MAX_CYCLE = 6"))
    assert len({harmless, outside, inside}) == 3


def test_taking_the_prose_out_of_our_source_leaves_all_of_its_code():
    for path in SOURCE.glob("analysis/**/*.py"):
        tree = ast.parse(source := path.read_text())
        docstrings = [
            node.body[0]
            for node in ast.walk(tree)
            if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node)
        ]
        prose = {line for node in docstrings for line in range(node.lineno, node.end_lineno + 1)}
        code = [line for number, line in enumerate(source.splitlines(), 1) if number not in prose]
        expected = [line.partition("  # ")[0] for line in code if line and not line.lstrip().startswith("#")]
        assert version.without_prose(source).splitlines() == expected, path


def test_new_price_data_is_a_new_version(monkeypatch):
    before = version.code_version.__wrapped__()
    monkeypatch.setattr(version, "price_data_version", lambda: "999")
    assert version.code_version.__wrapped__() != before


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


def test_a_task_whose_analysis_raises_is_named_and_the_next_version_tries_again(
    store, report, sql, monkeypatch
):
    Run("sound").step("read", "x").save()
    Run("odd one", "v2").step("read", "x").save()
    analyse = merge.analyse
    with monkeypatch.context() as faulty:
        faulty.delenv("TOOLSCOPE_STRICT")
        faulty.setattr(
            merge, "analyse", lambda records, it: 1 / 0 if records[0].variant else analyse(records, it)
        )
        assert "odd one (variant v2, ZeroDivisionError)" in notes(report)["analysis_failed"]
    assert sql("SELECT task_id FROM tasks") == [{"task_id": "sound"}]
    monkeypatch.setattr(version, "code_version", lambda: "next")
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


def test_a_killed_rebuild_is_finished_by_the_next_command(python, sql, store_with_new_settings):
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
