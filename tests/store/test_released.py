"""Stores that released versions wrote, with records still in their spool or inbox, open whole."""

import gzip
import os
import re
import tarfile
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from runs import Run

from toolscope.settings import load_settings
from toolscope.store import open_store

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = ["7e8c8f4", "dcba7be"]  # formats 1 and 2
TASKS = "SELECT task_id, tool_calls, input_tokens, loops FROM tasks ORDER BY task_id"
RELEASED_TASKS = [
    ("folded", 3, 5800, 0),
    ("in both", 4, 7800, 0),
    ("looping", 4, 8000, 1),
    ("spooled", 1, 2300, 0),
]


@pytest.fixture(params=RELEASES)
def released_store(request, tmp_path):
    with tarfile.open(FIXTURES / f"{request.param}.tar.gz") as archive:
        archive.extractall(tmp_path / "store", filter="data")
    assert list((tmp_path / "store/spool").iterdir())
    return tmp_path / "store"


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


def test_a_released_store_keeps_what_ties_late_spans_to_its_tasks(released_store):
    with duckdb.connect(released_store / "toolscope.duckdb", read_only=True) as connection:
        before = connection.execute(
            "SELECT task_key, link, minute, moves FROM _links ORDER BY ALL"
        ).fetchall()
    with open_store(load_settings()).snapshot() as reader:
        after = reader.query("SELECT task_key, correlation, minute, moves FROM _correlations ORDER BY ALL")
    assert [tuple(row.values()) for row in after] == before != []


@pytest.mark.outside
@pytest.mark.parametrize("release", RELEASES)
def test_a_released_clickhouse_store_opens_whole(front, release, monkeypatch, cli, sql, report):
    database = f"released_{release}"
    for statement in gzip.decompress((FIXTURES / f"{release}.sql.gz").read_bytes()).split(b"\n"):
        front.run(re.sub(rb"\breleased\b", database.encode(), statement), {})
    monkeypatch.setenv("TOOLSCOPE_STORE", url := front.url(database))
    assert [tuple(row.values()) for row in sql(TASKS)] == RELEASED_TASKS
    cli("copy", url, "fresh")
    assert report() == report("--store", "fresh")
    assert "Removed 4 tasks" in cli("prune", "--older-than", "0s")


@pytest.mark.parametrize("command", [("report",), ("prune", "--older-than", "1d")])
def test_the_file_stays_in_a_format_that_the_oldest_duckdb_reads(cli, tmp_path, command):
    Run("old", at=10**18).step("read", "x").save()
    cli(*command)
    with duckdb.connect(tmp_path / "store/toolscope.duckdb", read_only=True) as connection:
        ((tags,),) = connection.execute(
            "SELECT tags FROM duckdb_databases() WHERE path IS NOT NULL"
        ).fetchall()
    assert tags["storage_version"] < "v1.5"
