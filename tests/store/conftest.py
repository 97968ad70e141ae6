"""Fresh stores on each engine. TOOLSCOPE_TEST_CLICKHOUSE_URL adds a real server, in databases made for the test."""

import os
import secrets
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from toolscope.settings import load_settings
from toolscope.store import open_store

# Read now, since each test starts with the TOOLSCOPE_ variables cleared.
SERVER = os.environ.get("TOOLSCOPE_TEST_CLICKHOUSE_URL")


def on_clickhouse(way):
    return [pytest.param(it, marks=pytest.mark.outside) for it in ([way, "server"] if SERVER else [way])]


def _new_store(engine, request, folder):
    if engine == "duckdb":
        return str(folder / f"store-{secrets.token_hex(4)}")
    database = f"toolscope_test_{secrets.token_hex(6)}"
    if engine == "server":
        url = urlsplit(SERVER)._replace(path=f"/{database}").geturl()
    else:
        front = request.getfixturevalue("front")
        url = front.url(database) if engine == "http" else f"chdb://{front.path}?database={database}"
    request.addfinalizer(lambda: _drop(url))
    return url


def _drop(url):
    from toolscope.store.clickhouse.address import parse_address
    from toolscope.store.clickhouse.connection import ClickHouseConnection

    with closing(ClickHouseConnection(address := parse_address(url))) as connection:
        connection.command(f"DROP DATABASE IF EXISTS {address.database}")


def _use(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_STORE", _new_store(request.param, request, tmp_path))
    return open_store(load_settings())


@pytest.fixture(params=["duckdb", *on_clickhouse("chdb")])
def store(request, tmp_path, monkeypatch):
    """This test's store, on each engine in turn."""
    return _use(request, tmp_path, monkeypatch)


@pytest.fixture(params=on_clickhouse("http"))
def fleet(request, tmp_path, monkeypatch):
    """This test's store, on a ClickHouse that other processes can reach."""
    return _use(request, tmp_path, monkeypatch)


@pytest.fixture(scope="module", params=on_clickhouse("chdb"))
def both_engines(request, tmp_path_factory):
    """The names of two stores for a module's tests: one on DuckDB, one on ClickHouse."""
    return [
        _new_store(engine, request, tmp_path_factory.mktemp("store")) for engine in ("duckdb", request.param)
    ]
