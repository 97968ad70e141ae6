"""One dashboard and one browser for a module. Playwright's event loop must not outlive it."""

import json
import os
import re
import shutil
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from made_up import ODD_TASK, ODD_TOOL, fortnight, run, text
from peers import dashboard

from toolscope.settings import Settings
from toolscope.store import open_store

WAIT_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium is on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """Started in a project whose own Streamlit settings would move it."""
    folder = tmp_path_factory.mktemp("dashboard")
    (folder / ".streamlit").mkdir()
    (folder / ".streamlit" / "config.toml").write_text('[server]\nbaseUrlPath = "their-app"\n')
    with dashboard("store", folder) as url:
        yield SimpleNamespace(url=url, folder=folder, store=open_store(Settings(store=str(folder / "store"))))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    store = open_store(Settings(store=str(tmp_path_factory.mktemp("filled"))))
    odd = [(ODD_TOOL, text(3000))] * 4
    store.append([*fortnight(), *run(ODD_TASK, odd), *run(ODD_TASK, odd[:1], variant="v2.3")])
    store.fold()
    return store.database


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(WAIT_MS)
    return page


@pytest.fixture
def page(tab, server, filled):
    """A tab on a freshly filled store. A request to any other server is stopped, and fails the test."""
    server.store.folder.mkdir(exist_ok=True)
    with server.store.locked():
        shutil.copy(filled, server.store.database)
    for kept in server.store.folder.glob("*.state"):
        kept.unlink()
    faults = []
    outside = re.compile(rf"^https?://(?!{re.escape(server.url.removeprefix('http://'))}/)")
    tab.route(outside, lambda route: (faults.append(route.request.url), route.abort()))
    yield tab
    tab.unroute(outside)
    assert not faults
    assert not tab.locator(".stException").count()


@pytest.fixture
def visit(page, server):
    def go(path="", **parameters):
        page.goto(f"{server.url}/{path}?{urlencode(parameters, doseq=True)}")

    return go


@pytest.fixture
def reported(cli, server):
    return lambda *options: json.loads(cli(*options, "--json", "--store", server.store.location))
