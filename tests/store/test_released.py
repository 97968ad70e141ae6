"""Stores and agents of the first release, commit 7e8c8f4, beside this version."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from peers import REPOSITORY
from runs import Run

from toolscope.settings import load_settings
from toolscope.store import open_store

TASKS = "SELECT task_id, tool_calls, input_tokens, loops FROM tasks ORDER BY task_id"
RELEASED_TASKS = [
    ("folded", 3, 5800, 0),
    ("in both", 4, 7800, 0),
    ("looping", 4, 8000, 1),
    ("spooled", 1, 2300, 0),
]
OLD_AGENT = """
import contextlib, sys, toolscope
from toolscope.settings import load_settings
from toolscope.store import StoreError
from toolscope.store.duckdb import folder
from toolscope.store import open_store
assert not hasattr(toolscope.store.interface, "Damage"), "this is not the released code"
folder._DUE_BATCHES = 1
echo = toolscope.tool(lambda n: str(n), name="echo")
for name in iter(input, ""):
    with toolscope.task(name):
        echo(1), echo(2)
    stored = toolscope.flush()
    store = open_store(load_settings())
    with contextlib.suppress(StoreError):
        store.fold()
    print(stored, flush=True)
"""


@pytest.fixture
def released_store(tmp_path):
    with tarfile.open(Path(__file__).parent / "fixtures/released-store.tar.gz") as archive:
        archive.extractall(tmp_path / "store", filter="data")
    assert list((tmp_path / "store/spool").iterdir())
    return tmp_path / "store"


@pytest.fixture(scope="session")
def released_code(tmp_path_factory):
    archived = subprocess.run(["git", "archive", "7e8c8f4", "toolscope"], cwd=REPOSITORY, capture_output=True)
    if archived.returncode:
        pytest.skip("the repository's history is missing")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder


def test_a_released_store_opens_whole(released_store, cli, sql, report):
    assert [tuple(row.values()) for row in sql(TASKS)] == RELEASED_TASKS
    assert not list((released_store / "spool").iterdir())
    cli("copy", released_store, "fresh")
    assert report() == report("--store", "fresh")


def test_an_upgrade_that_stops_halfway_is_finished_by_the_next_command(released_store, sql):
    from toolscope.store.duckdb import database as duck
    from toolscope.store.duckdb import schema as duck_schema

    def execute(statement):
        if statement.startswith("ALTER TABLE tool_calls"):
            raise KeyboardInterrupt
        return connection.execute(statement)

    with (
        duck._connect(released_store / "toolscope.duckdb", True) as connection,
        pytest.raises(KeyboardInterrupt),
    ):
        duck_schema.update_tables(SimpleNamespace(execute=execute))
    assert [tuple(row.values()) for row in sql(TASKS)] == RELEASED_TASKS


def test_a_released_store_can_be_pruned_first(released_store, cli):
    assert "Removed 4 tasks" in cli("prune", "--older-than", "0s")


def test_a_read_only_released_store_is_read_and_left_alone(released_store, sql, monkeypatch):
    before = {path: path.read_bytes() for path in released_store.rglob("*") if path.is_file()}
    access = os.access  # root may write anywhere
    monkeypatch.setattr(os, "access", lambda path, mode: path != released_store and access(path, mode))
    assert [tuple(row.values()) for row in sql(TASKS)] == RELEASED_TASKS
    assert {path: path.read_bytes() for path in released_store.rglob("*") if path.is_file()} == before


def check_old_agents_lose_nothing(released_code, sql):
    def old_agent():
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        environment = {**os.environ, "PYTHONPATH": str(released_code)}
        return subprocess.Popen([sys.executable, "-c", OLD_AGENT], env=environment, **options)

    def work(agent, name):
        print(name, file=agent.stdin)
        assert agent.stdout.readline() == "True\n"

    with old_agent() as running:
        work(running, "before")
        assert sql("SELECT task_id FROM tasks") == [{"task_id": "before"}]
        # An old fold would drop the fields that it does not know.
        Run("new").step("read", "x", labels=(("tenant", "acme"),)).save()
        work(running, "after")
        with old_agent() as restarted:
            work(restarted, "restarted")
            print(file=restarted.stdin)
        print(file=running.stdin)
    assert {row["task_id"]: row["tool_calls"] for row in sql(TASKS)} == {
        "before": 2,
        "after": 2,
        "restarted": 2,
        "new": 1,
    }
    with open_store(load_settings()).reading() as reader:
        assert reader.records(("", "new"))[-1].labels == (("tenant", "acme"),)


def test_old_agents_lose_nothing_in_a_folder(released_code, sql):
    check_old_agents_lose_nothing(released_code, sql)


def test_old_agents_lose_nothing_on_clickhouse(fleet, released_code, sql):
    check_old_agents_lose_nothing(released_code, sql)


@pytest.mark.parametrize("command", [("report",), ("prune", "--older-than", "1d")])
def test_the_file_stays_in_a_format_that_the_oldest_duckdb_reads(cli, tmp_path, command):
    Run("old", at=10**18).step("read", "x").save()
    cli(*command)
    with duckdb.connect(tmp_path / "store/toolscope.duckdb", read_only=True) as connection:
        ((tags,),) = connection.execute(
            "SELECT tags FROM duckdb_databases() WHERE path IS NOT NULL"
        ).fetchall()
    assert tags["storage_version"] < "v1.5"
