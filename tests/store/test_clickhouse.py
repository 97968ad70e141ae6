"""What only a shared ClickHouse needs: many processes, no transactions, a network and a password."""

import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from peers import hook, rounds, serving, until
from runs import Run

import toolscope
from toolscope.records import ModelCall
from toolscope.settings import Settings, load_settings
from toolscope.store import StoreError, open_store
from toolscope.store.clickhouse import database, lease, schema, sweep
from toolscope.store.clickhouse import store as clickhouse
from toolscope.store.clickhouse.connection import LEAST_VERSION, ClickHouseConnection
from toolscope.store.codec import to_lines

TOTALS = (
    "SELECT count(*) AS calls, count(DISTINCT task_id) AS tasks, max(repeat_count) AS most FROM tool_calls"
)
FOLDING_WRITER = """
import sys
from toolscope.settings import load_settings
from toolscope.store import codec, open_store
store, (records, _) = open_store(load_settings()), codec.from_lines(open(sys.argv[1], "rb").read())
for at in range(2):
    store.append(records[at::2])
    store.fold()
"""


def steps(name, count=4):
    run = Run(name)
    for n in range(count):
        run.step("read", f"result {n}", {"n": n})
    return run.end().records


@pytest.fixture
def raw(fleet):
    fleet.fold()
    with closing(ClickHouseConnection(fleet.address)) as connection:
        connection.enter_database()
        yield connection


def test_processes_that_each_get_part_of_a_task_agree(fleet, report, tmp_path):
    records = [record for name in "abc" for record in steps(name, 8)]
    parts = [records[0::2], records[1::2], records[::-3]]
    for number, part in enumerate(parts):
        (tmp_path / f"{number}.jsonl").write_bytes(to_lines(part))
    writers = [
        subprocess.Popen([sys.executable, "-c", FOLDING_WRITER, f"{n}.jsonl"]) for n in range(len(parts))
    ]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    open_store(Settings(store="tidy")).append(records)
    assert report() == report("--store", "tidy")


def test_two_servers_that_each_see_part_of_a_loop_alert_once(fleet, sql):
    with hook() as target, serving("--alert", target.url) as one, serving("--alert", target.url) as two:
        start = time.time_ns()
        for server, numbers in ((one, [0, 1]), (two, [1, 2]), (one, [2])):
            assert server.send(rounds(1, numbers, start)).status_code == 200
        until(lambda: target.taken)
        two.send(rounds(2, range(3), start))
        until(lambda: len(target.taken) >= 2)
        assert one.stop() == two.stop() == 0
    assert target.alerts == [("firing", "task-1", 3), ("firing", "task-2", 3)]
    assert sql(TOTALS) == [{"calls": 6, "tasks": 2, "most": 3}]


@pytest.mark.parametrize("victim", ["Revision._add", "Revision.mark_folded"])
def test_a_killed_fold_shows_nothing_and_loses_nothing(fleet, raw, python, sql, monkeypatch, victim):
    fleet.append(steps("a")[:4])
    fleet.fold()
    fleet.append([*steps("a"), *steps("b")])
    dying_fold = f"""
        import os
        from toolscope.settings import load_settings
        from toolscope.store import open_store
        from toolscope.store.clickhouse.database import Revision
        step = {victim}
        {victim} = lambda *given: (step(*given), os.kill(os.getpid(), 9))
        open_store(load_settings()).fold()
    """
    python(dying_fold, code=-9)
    assert raw.rows(TOTALS) == [(2, 1, 1)]
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    assert sql(TOTALS) == [{"calls": 8, "tasks": 2, "most": 1}]


def test_a_fold_that_stalled_and_was_overtaken_changes_nothing(fleet, raw, sql, monkeypatch):
    fleet.append(steps("a")[:4])
    write = database.Revision.write

    def stall(*given):
        monkeypatch.setattr(database.Revision, "write", write)
        monkeypatch.setattr(lease, "LEASE_SECONDS", 0.01)
        monkeypatch.setattr(lease.Lease, "_keep", lambda _: None)
        (rival := open_store(load_settings())).append(steps("a"))
        rival.fold()
        write(*given)

    monkeypatch.setattr(database.Revision, "write", stall)
    fleet.fold()
    assert raw.rows("SELECT count(*) FROM _all_tool_calls") == [(6,)]
    assert sql(TOTALS) == [{"calls": 4, "tasks": 1, "most": 1}]
    sweep.sweep_now(raw)
    assert raw.rows("SELECT count(*) FROM _all_tool_calls") == [(4,)]


def test_only_one_of_two_rivals_takes_a_lease_and_its_holder_renews_it(raw, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.2)
    first, second = (lease.Lease(raw, "x", lease.latest(raw, "x")) for _ in range(2))
    assert (first.take(), second.take()) == (True, False)
    while lease.latest(raw, "x").step < 3:
        time.sleep(0.05)
    assert first.release(b"done")
    assert lease.latest(raw, "x")[1:4] == (1, False, b"done")


def test_a_reader_keeps_its_snapshot_and_sweeps_follow_later(fleet, raw, monkeypatch):
    def stored():
        return [
            raw.rows(f"SELECT count(*) FROM {it}")[0][0] for it in ("_all_tool_calls", "_inbox", "_replaced")
        ]

    fleet.append(steps("a")[:4])
    with fleet.reading() as reader:
        fleet.append(steps("a"))
        fleet.fold()
        assert reader.query(TOTALS)[0]["calls"] == 2
    assert stored() == [6, 2, 1]
    monkeypatch.setattr(sweep, "SWEEP_SECONDS", 0)
    for _ in range(100):
        fleet.fold()
        assert raw.rows(TOTALS) == [(4, 1, 1)]
        if stored() == [4, 0, 0]:
            break
    assert stored() == [4, 0, 0]


def test_a_sweep_spells_out_any_number_of_rows_and_cancels_a_stuck_mutation(fleet, raw, monkeypatch):
    monkeypatch.setattr(sweep, "KEYS_A_MUTATION", 2)
    monkeypatch.setattr(sweep, "MUTATIONS_AT_ONCE", 2)
    for count in (1, 2):
        fleet.append([record for name in "abcde" for record in steps(name, count)])
        with fleet.reading():
            pass
    with pytest.raises(StoreError):
        raw.command("ALTER TABLE _all_tasks DELETE WHERE throwIf(tool_calls > 0) SETTINGS mutations_sync = 1")
    sweep.sweep_now(raw)
    assert raw.rows("SELECT task_id, tool_calls FROM _all_tasks ORDER BY 1") == [
        (name, 2) for name in "abcde"
    ]


def test_a_damaged_line_is_set_aside(fleet, raw, sql):
    raw.insert("_inbox", schema.INBOX, [(1, 1, b"\xff{\n" + to_lines(steps("a")))])
    assert sql(TOTALS)[0]["calls"] == 4
    assert raw.rows("SELECT payload FROM _damaged") == [(b"\xff{",)]


def test_a_newer_store_is_refused_untouched(fleet, raw, cli):
    fleet.append(steps("a"))
    raw.command("INSERT INTO _formats SELECT 99, 0")
    assert "newer toolscope" in cli("report", code=2)
    with pytest.raises(StoreError, match="newer toolscope"):
        fleet.fold()
    with pytest.raises(StoreError, match="newer toolscope"):
        open_store(load_settings()).append(steps("b"))
    assert raw.rows("SELECT (SELECT count(*) FROM _inbox), count(*) FROM _all_records") == [(1, 0)]


@pytest.mark.parametrize(
    ("version", "said"), [("24.3.1.1", "ClickHouse 24.3.1.1"), ("18.16.1", "a very old")]
)
def test_an_old_server_is_refused_by_name(front, cli, monkeypatch, version, said):
    run = front.run

    def as_that_version(body, parameters):
        if version < "19" and b"system.settings" in body:  # as Debian's 18.16 answers
            raise RuntimeError("Code: 47, e.displayText() = DB::Exception: Unknown identifier: readonly")
        return run(body.replace(b"version()", f"'{version}'".encode()), parameters)

    monkeypatch.setattr(front, "run", as_that_version)
    printed = cli("report", "--store", front.url("old"), code=2)
    assert said in printed and f"needs {LEAST_VERSION} or later" in printed


def test_a_store_of_another_shape_gains_our_columns(fleet, raw, sql):
    fleet.append(steps("a"))
    fleet.fold()
    raw.command("ALTER TABLE _all_tasks DROP COLUMN dropped")
    raw.command("TRUNCATE TABLE _formats")
    assert sql("SELECT tool_calls, dropped FROM tasks") == [{"tool_calls": 4, "dropped": 0}]


def test_somebody_elses_database_is_left_alone(fleet, cli):
    with closing(ClickHouseConnection(fleet.address)) as connection:
        connection.command(f"CREATE DATABASE {fleet.address.database}")
        connection.command(f"CREATE VIEW {fleet.address.database}.tasks AS SELECT 1")
        assert "not a toolscope store" in cli("report", code=2)
        assert connection.rows(f"SHOW TABLES FROM {fleet.address.database}") == [("tasks",)]


def test_the_replicated_tables_are_valid_sql(raw):
    """Running them takes a Keeper."""
    raw.replicated = True
    for statement in schema.tables(raw):
        assert "ENGINE = Replicated" in raw.rows("SELECT formatQuerySingleLine($text)", text=statement)[0][0]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("clickhouse://writer:hunter2@127.0.0.1:{port}/db", "writer@127.0.0.1"),
        ("clickhouse://writer:hun/t#er2@x@127.0.0.1:{port}/db", "Authentication failed"),
        ("clickhouses://writer:hunter2@127.0.0.1:{port}/db", "cannot be used"),
        ("clickhouse://writer:hunter2/db", "cannot be read"),
        ("clickhouse://127.0.0.1:{port}/db?password=hunter2", "cannot be read"),
        ("clickhouse://127.0.0.1:{port}/db?secret=hunter2", "only option"),
        ("clickhouse://writer:hunter2@127.0.0.1:{port}/a;b", "letters, digits"),
        ("postgres://writer:hunter2@127.0.0.1:{port}/db", "starts with clickhouse://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(front, cli, caplog, url, said):
    caplog.set_level("DEBUG")
    printed = cli("report", "--store", url.format(port=front.server_port), code=2)
    assert said in printed
    assert "er2" not in printed + caplog.text


def test_a_silent_server_does_not_hold_up_the_agent(monkeypatch, caplog):
    monkeypatch.setattr(clickhouse, "WRITE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        toolscope.init(store=f"clickhouse://writer:hunter2@127.0.0.1:{silent.getsockname()[1]}/db")
        assert toolscope.tool(lambda: "result", name="read")() == "result"
        assert not toolscope.flush()
    assert "cannot write to clickhouse://writer@" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_pool_worker_never_writes_from_the_agents_thread(monkeypatch, tmp_path):
    writers = set()

    def append(store, *_, **__):
        if str(tmp_path) in store.location:  # another test's worker may still be on its last write
            writers.add(threading.get_ident())

    monkeypatch.setattr(clickhouse.ClickHouseStore, "append", append)
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: SimpleNamespace(pid=os.getppid()))
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    toolscope.init(store=f"chdb://{tmp_path}")
    toolscope.tool(lambda: "result", name="read")()
    assert toolscope.flush()
    assert len(writers) == 1 and threading.get_ident() not in writers


def test_serve_refuses_an_embedded_engine(cli, tmp_path):
    assert "one process" in cli("serve", "--port", 0, "--store", f"chdb://{tmp_path}", code=2)


def test_an_account_with_a_readonly_profile_sees_what_others_folded(fleet, front, cli, sql, monkeypatch):
    if f":{front.server_port}/" not in fleet.location:
        pytest.skip("only the front's account can be changed")
    fleet.append([ModelCall(id="m", task_id="folded", input_tokens=5)])
    fleet.fold()
    fleet.append([ModelCall(id="m", task_id="waiting", input_tokens=5)])
    with monkeypatch.context() as patch:
        patch.setattr(front, "profile", {"readonly": 2})
        assert sql("SELECT task_id FROM tasks") == [{"task_id": "folded"}]
        assert "1 task" in cli("report")
        patch.setattr(front, "profile", {"readonly": 1})
        assert "`readonly = 2`" in cli("sql", "SELECT 1", code=2)
