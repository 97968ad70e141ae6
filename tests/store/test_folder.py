import random
import subprocess
import sys
import time

import duckdb
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from runs import MEASURER, Run, words

from toolscope.records import Held
from toolscope.settings import Settings, load_settings
from toolscope.store import codec, open_store
from toolscope.store.duckdb import folder
from toolscope.store.schema import TASK_TABLES

WRITER = """
import sys, toolscope
echo = toolscope.tool(lambda n: str(n), name="echo")
for batch in range(int(sys.argv[2])):
    with toolscope.task(f"{sys.argv[1]}-{batch % 3}"):
        for n in range(20):
            echo(f"{batch}/{n}")
    assert toolscope.flush()
    print(batch + 1, flush=True)
"""
TOTALS = "SELECT count(*) AS calls, coalesce(max(repeat_count), 1) AS most FROM tool_calls"


def start(source, *arguments):
    return subprocess.Popen([sys.executable, "-c", source, *map(str, arguments)], stdout=subprocess.PIPE)


@pytest.fixture
def database(tmp_path, sql):
    Run().step("read", "x").end().save()
    sql("SELECT 1")
    return tmp_path / "store/toolscope.duckdb"


def test_eight_writers_and_a_reader_work_at_once(sql):
    writers = [start(WRITER, name, 10) for name in range(8)]
    seen = [0]
    while any(writer.poll() is None for writer in writers):
        seen.append(sql(TOTALS)[0]["calls"])
        time.sleep(0.2)
    assert [writer.communicate()[0].split()[-1] for writer in writers] == [b"10"] * 8
    assert seen == sorted(seen)
    assert sql(TOTALS) == [{"calls": 1600, "most": 1}]


def test_killing_a_writer_loses_nothing_that_was_flushed(sql):
    writer = start(WRITER, "w", 10**6)
    for _ in range(5):
        writer.stdout.readline()
    writer.kill()
    flushed = int([5, *writer.communicate()[0].split()][-1]) * 20
    (totals,) = sql(TOTALS)
    assert flushed <= totals["calls"] <= flushed + 20
    assert totals["most"] == 1


@pytest.mark.parametrize("victim", ["duck.create_tables", "duck.DuckDatabase.write"])
def test_a_fold_killed_at_any_step_loses_and_doubles_nothing(python, sql, victim):
    for name in "abc":
        Run(name).step("read", "x").step("read", "y", {"n": 1}).end().save()
    dying_fold = f"""
        import os
        from toolscope.settings import load_settings
        from toolscope.store.duckdb import database as duck
        from toolscope.store import open_store
        step = {victim}
        {victim} = lambda *given: (step(*given), os.kill(os.getpid(), 9))
        open_store(load_settings()).fold()
    """
    python(dying_fold, code=-9)
    assert sql(TOTALS) == [{"calls": 6, "most": 1}]


@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers())
def test_late_doubled_and_shuffled_records_give_the_same_rows(tmp_path_factory, seed):
    records = []
    for name in "ab":
        run = Run(name)
        for n in range(6):
            run.step("read", words(200), {"n": n // 4})
        records += run.end().records
    jumbled = random.Random(seed).sample(records * 2, 2 * len(records))
    answers = []
    for batches in ([records], [jumbled[at::3] for at in range(3)]):
        store = open_store(Settings(store=str(tmp_path_factory.mktemp("store"))))
        for batch in batches:
            store.append(batch)
            store.fold()
        with store.reading() as reader:
            timeless = "COLUMNS(lambda name: name NOT IN ('fold', 'stored_at'))"
            answers.append([reader.query(f"SELECT {timeless} FROM {it} ORDER BY ALL") for it in TASK_TABLES])
    assert answers[0] == answers[1]


def test_a_database_held_open_elsewhere_is_named_and_writers_carry_on(cli, sql, database):
    holder = start(
        f"import duckdb, time; db = duckdb.connect({str(database)!r}); print(flush=True); time.sleep(99)"
    )
    try:
        holder.stdout.readline()
        Run("later").step("read", "x").save()
        assert "another program holds it open" in cli("report", code=2)
    finally:
        holder.kill()
        holder.communicate()
    assert sql(TOTALS)[0]["calls"] == 2


def test_a_newer_store_is_refused_untouched(cli, database):
    with duckdb.connect(database) as connection:
        connection.execute("UPDATE _store SET format_version = 99")
    Run("later").end().save()
    files = [path for path in database.parent.rglob("*") if path.is_file() and not path.name.endswith("lock")]
    before = [path.read_bytes() for path in files]
    assert "newer toolscope" in cli("report", code=2)
    assert [path.read_bytes() for path in files] == before


def test_a_store_of_another_shape_is_brought_to_ours(sql, database):
    with duckdb.connect(database) as connection:
        connection.execute(
            "ALTER TABLE tasks DROP dropped; ALTER TABLE tasks ADD gone INTEGER; DROP TABLE loops;"
            "UPDATE _store SET shape = 1"
        )
    (task,) = sql("SELECT * FROM tasks WHERE task_key NOT IN (SELECT task_key FROM loops)")
    assert (task["tool_calls"], task["dropped"], "gone" in task) == (1, 0, False)


def test_a_damaged_database_is_named_and_the_spool_is_kept(cli, sql, database):
    database.write_bytes(b"not a database" * 999)
    Run("later").step("read", "x").save()
    assert "damaged" in cli("report", code=2)
    database.unlink()
    assert sql("SELECT task_id FROM tasks") == [{"task_id": "later"}]


def test_a_damaged_spool_line_is_set_aside(sql, tmp_path):
    Run().step("read", "x").save()
    (batch,) = (tmp_path / "store/spool").iterdir()
    batch.write_bytes(b'{"type":"tool","id"\n' + batch.read_bytes())
    assert sql(TOTALS)[0]["calls"] == 1
    assert [path.read_bytes() for path in (tmp_path / "store/damaged").iterdir()] == [
        b'{"type":"tool","id"\n'
    ]


def test_git_ignores_a_folder_that_we_made_but_not_one_of_the_users(tmp_path):
    (tmp_path / "own").mkdir()
    for name in ("own", "written"):
        open_store(Settings(store=name)).append(Run().end().records)
    with open_store(Settings(store="locked")).shared_state("imports"):
        pass
    assert {path.parent.name: path.read_text() for path in tmp_path.glob("*/.gitignore")} == {
        "written": "*\n",
        "locked": "*\n",
    }


def test_a_store_may_have_an_awkward_path(monkeypatch, tmp_path, sql):
    monkeypatch.setenv("TOOLSCOPE_STORE", str(tmp_path / "it's [a] *störe=1"))
    Run().step("read", "x").save()
    assert sql(TOTALS)[0]["calls"] == 1


def test_a_writer_has_the_spool_folded_when_it_grows(monkeypatch):
    monkeypatch.setattr(folder, "_DUE_BATCHES", 3)
    for name in "abc":
        Run(name).end().save()
    store = open_store(load_settings())
    store.start_fold_if_due()
    assert store._folding.wait() == 0
    assert (store.spool.batches(), store.database.exists()) == ([], True)


def test_visible_requests_are_stored_in_linear_space():
    def packed(calls):
        held = [Held(f"call_{n}", MEASURER.text(f"result {n}")) for n in range(calls)]
        run = Run()
        for n in range(calls):
            run.think(held=tuple(held[:n]))
        data = codec.pack(run.records)
        assert codec.unpack(data) == run.records
        return len(data)

    assert packed(1000) < 11 * packed(100)
