"""What every store must do, on every engine."""

import json
import random
import threading
from datetime import datetime

import duckdb
import pytest
from msgspec.structs import replace
from runs import Run, orders, words

import toolscope
from toolscope.cli.export import TABLES
from toolscope.settings import load_settings
from toolscope.store import open_store

AWKWARD = "it's \\ $since %s {x:Int8} ? -- argmax( 🙂\n; FORMAT JSON"


def looping(name, rounds=6):
    run = Run(name)
    for n in range(rounds):
        run.step("read", words(200), {"n": n // 4})
    return run.end()


def test_an_empty_store_has_no_tasks_and_unknown_sums(store, report, cli):
    assert (report()["tasks"]["total"], report()["input_tokens"]) == (0, None)
    query = "SELECT count(*) AS n, sum(tool_calls) AS calls FROM tasks"
    assert cli("sql", "--csv", query).splitlines() == ["n,calls", "0,"]
    assert cli("sql", "--csv", "SELECT task_id, outcome FROM tasks").splitlines() == ["task_id,outcome"]


def test_an_agent_records_and_an_outcome_arrives_later(store, sql, cli, tmp_path):
    with toolscope.task("t"):
        toolscope.model_call(model="m", input_tokens=812, output_tokens=40)
        toolscope.tool(lambda: "text", name="read")()
    (tmp_path / "outcomes.csv").write_text("task_id,outcome\nt,resolved\n")
    cli("outcomes", "outcomes.csv")
    assert sql("SELECT outcome, input_tokens, tool_calls, step_limit FROM tasks") == [
        {"outcome": "resolved", "input_tokens": 812, "tool_calls": 1, "step_limit": False}
    ]


def test_late_doubled_and_shuffled_records_count_once(store, report, tmp_path):
    records = [*looping("a").records, *looping("b").records]
    jumbled = random.Random(1).sample(records * 2, 2 * len(records))
    for at in range(4):
        store.append(jumbled[at::4])
        store.fold()
    open_store(load_settings(store=str(tmp_path / "tidy"))).append(records)
    assert report()["tool_calls"] == 12
    assert report() == report("--store", tmp_path / "tidy")


def test_a_late_root_span_gives_its_trace_a_task(store, sql):
    *calls, root = looping("ticket").records
    store.append(
        [replace(call, task_id="f00", named_by="trace", trace_id="f00", parent_id=root.id) for call in calls]
    )
    assert sql("SELECT task_id, tool_calls FROM tasks") == [{"task_id": "f00", "tool_calls": 6}]
    store.append([replace(root, trace_id="f00", started_at=calls[0].started_at - 1)])
    assert sql("SELECT task_id, count(*) AS n FROM tool_calls GROUP BY task_id") == [
        {"task_id": "ticket", "n": 6}
    ]


def test_users_text_stays_text(store, report):
    run = Run(AWKWARD, AWKWARD).step(AWKWARD, "x").end().save()
    Run("other").step("read", "x").save()
    assert [tool["tool"] for tool in report("--variant", AWKWARD, "--task", AWKWARD)["tools"]] == [AWKWARD]
    with store.reading() as reader:
        assert reader.records((AWKWARD, AWKWARD)) == run.records


def test_the_revision_changes_only_with_news(store):
    looping("a").save()
    store.fold()
    seen = store.revision()
    store.fold()
    assert store.revision() == seen
    looping("b").save()
    assert store.revision() != seen


def test_shared_state_has_one_holder_and_is_kept_only_on_success(store):
    def count():
        own = open_store(load_settings())
        for _ in range(5):
            with own.shared_state("n") as state:
                state.data += b"\xff"

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with pytest.raises(KeyError), store.shared_state("n") as state:
        state.data = b"lost"
        raise KeyError
    with store.shared_state("n") as state:
        assert state.data == b"\xff" * 20


def test_a_users_query_changes_nothing_and_reaches_no_file(store, cli, sql, tmp_path):
    looping("a").save()
    (secret := tmp_path / "secret.csv").write_text("a\nswordfish\n")
    for query in (
        "DROP VIEW tasks",
        "INSERT INTO _store VALUES (99)",
        "SELECT 1; SELECT 2",
        f"SELECT * FROM '{secret}'",
        f"SELECT * FROM file('{secret}')",
        f"SELECT (SELECT a FROM `file`/**/('{secret}'))",
        f"SELECT file('{secret}')",
        f"SELECT * APPLY file FROM (SELECT '{secret}')",
        f"SELECT 'x' IN default.`{secret}`",
        f"SELECT 1 INTO OUTFILE '{tmp_path}/out.csv'",
        "SELECT 1 SETTINGS readonly = 0",
        "SELECT nothing FROM tasks",
        "",
    ):
        assert "swordfish" not in cli("sql", query, code=2)
    assert not (tmp_path / "out.csv").exists()
    assert "carried_tokens" in cli("sql", "DESCRIBE tool_calls")
    assert sql("SELECT 'file(x)' AS file, count(*) AS n FROM tasks; -- fine") == [{"file": "file(x)", "n": 1}]


def test_export_writes_the_public_tables(store, cli, sql, tmp_path):
    shown = {"listed": (("skills", "pdf", 40),), "harness_settings": (("effort", "high"),)}
    run = Run("a").think(definitions=(("read", 30),), **shown)
    for _ in range(4):
        run.step("read", json.dumps(orders(30)))
    for n in range(8):
        run.step("try", "No.", {"attempt": n}, error="Denied")
    run.think(unread_usage=("new_tokens",)).end(step_limit=True, labels=(("tenant", "acme"),)).save()
    for _ in range(2):
        cli("export", "it's out")
    assert sorted(path.stem for path in (tmp_path / "it's out").iterdir()) == sorted(TABLES)
    for table in TABLES:
        written = duckdb.read_parquet(f"it's out/{table}.parquet").to_arrow_table().to_pylist()
        for row in written:
            row.update(
                {k: v.replace(tzinfo=None).isoformat() for k, v in row.items() if isinstance(v, datetime)}
            )
        stored = [{k: v for k, v in row.items() if k != "fold"} for row in sql(f"SELECT * FROM {table}")]
        assert written == stored != []


def test_export_names_what_is_wrong(store, cli, tmp_path):
    assert "no tasks" in cli("export", "out", code=2)
    looping("a").save()
    (tmp_path / "taken").touch()
    assert "Cannot write to taken" in cli("export", "taken", code=2)


def test_copy_moves_everything_and_twice_changes_nothing(store, cli, report, tmp_path):
    source = open_store(load_settings(store=str(tmp_path / "source")))
    assert "no tasks" in cli("copy", source.location, load_settings().store, code=2)
    source.append([*looping("a").records, *looping("b", 2).records])
    assert "New: 2 tasks" in cli("copy", source.location, load_settings().store)
    assert "New: nothing" in cli("copy", source.location, load_settings().store)
    cli("copy", load_settings().store, "back")
    assert report() == report("--store", source.location) == report("--store", "back")
