"""Every page reads the same on ClickHouse as on DuckDB, where the other tests check it."""

import pytest
from peers import dashboard
from using import settle

from toolscope.cli.copy import copy

pytestmark = pytest.mark.outside

PAGES = [
    "?part=results",
    *("", "?variant=v2.4&since=30d&by=week", "tools", "loops", "compare?a=v2.3&b=v2.4"),
    *("tools?tool=list_orders&what_if=drop&drop=notes", "tasks?q=TICKET-10&sort=cost_usd"),
    *("tasks?task=ticket-1005&measure=cost", "replay?policy=mask%3D3"),
]


@pytest.fixture(scope="module")
def on_clickhouse(front, filled):
    copy(str(filled.parent), store := front.url("dashboard_pages"))
    with dashboard(store, filled.parent) as url:
        yield url


@pytest.mark.parametrize("path", PAGES)
def test_a_page_reads_the_same(path, page, browser, server, on_clickhouse):
    texts = []
    with browser.new_page(viewport=page.viewport_size) as other:
        for tab, url in ((page, server.url), (other, on_clickhouse)):
            tab.goto(f"{url}/{path}")
            settle(tab)
            assert not tab.locator(".stException").count()
            texts.append(tab.locator(".st-key-view .ts").all_inner_texts())
    assert texts[1] == texts[0] != []
