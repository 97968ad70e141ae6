import json
import re
import socket
from datetime import datetime, timedelta, timezone
from html.parser import HTMLParser

import pytest
from made_up import ODD_TASK, ODD_TOOL, fortnight, run, text

from toolscope.records import ToolCall
from toolscope.report.trend import headline_change, headline_trend, size_trend
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection, lists


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def store():
    return open_store(load_settings())


def test_html_holds_the_report_and_refers_to_nothing(cli, store, tmp_path):
    store.append([*fortnight(), *run(ODD_TASK, [(ODD_TOOL, text(90_000))] * 4)])
    report = json.loads(cli("report", "--json", "--html", "out.html", "--what-if", "list_orders:cap=500"))
    page = Parsed(tmp_path / "out.html")
    assert f"{report['input_tokens_per_resolved_task']:,}" in page.text
    assert all(finding["evidence"].replace("`", "") in page.text for finding in report["findings"])
    assert "list_orders capped at 500 tokens" in page.text
    assert ODD_TOOL in page.text and ODD_TASK in page.text
    assert page.tags.count("svg") == 4  # the trend and three tasks
    assert not {"script", "img", "link", "a", "b"} & set(page.tags)
    assert not {"src", "href", "xlink:href", "onerror"} & page.attributes


def test_html_ranks_tools_by_cost_and_lists_all_when_asked(cli, store, tmp_path):
    cheap = [(f"cheap_{n}", text(9000 - n)) for n in range(20)]
    store.append([*run("a", cheap, model="gpt-4.1-nano"), *run("b", [("dear", text(8000))], model="o1-pro")])

    def tools(*options):
        cli("report", "--html", "out.html", *options)
        listed = Parsed(tmp_path / "out.html").text.partition("Tools and their operations")[2]
        return re.findall(r"dear|cheap_\d+?(?=\d{1,3},)", listed.partition("Task ")[0])

    assert tools()[0] == "dear" and len(tools()) == 15
    assert len(tools("--all")) == 21


def test_html_of_nothing_or_of_tool_calls_alone(cli, store, tmp_path):
    assert "0 tasks" in cli("report", "--html", "out.html")
    store.append([ToolCall(id="1", task_id="t", tool="alone", result=text(9000))])
    cli("report", "--html", "out.html")
    assert "No model calls were seen" in Parsed(tmp_path / "out.html").text


def test_html_in_a_missing_folder(cli):
    assert "Cannot write nowhere/out.html" in cli("report", "--html", "nowhere/out.html", code=2)


@pytest.mark.parametrize("command", [["dashboard"], ["report", "--html", "out.html"]])
def test_without_the_extra(python, command):
    source = """
        import sys
        sys.modules.update(streamlit=None, vl_convert=None, markupsafe=None)
        from toolscope.cli import main
        main()
    """
    assert 'pip install ".[dashboard]"' in python(source, *command, code=2).stderr


def test_a_busy_port(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"Cannot listen on port {port}" in cli("dashboard", "--port", port, code=2)


def test_the_trend_and_change_show_a_release_that_grew(store):
    store.append(list(fortnight()))
    three_days_ago = datetime.now(timezone.utc).replace(tzinfo=None) - timedelta(days=3)
    with store.reading() as reader:
        selection = Selection(reader)
        trend, sizes = headline_trend(selection), size_trend(selection, "list_orders")
        assert headline_change(selection)["verdict"] == "higher"
        assert headline_change(selection.narrowed(since=three_days_ago))["verdict"] == "no_clear_difference"
        assert headline_change(selection.narrowed(task_id="ticket-1000")) is None
    assert trend.period == "day" and sum(tasks for *_, tasks in trend.points) == 84
    assert sizes.points[1][1] < 2000 < 3000 < sizes.points[-2][1]


def test_pages_of_tasks_cover_the_list_once(store):
    store.append([*fortnight(), *run("100%_Sure", [])])
    with store.reading() as reader:
        selection, search = Selection(reader, Filter()), lists.TaskSearch(sort="loops")
        paged = [row["task_id"] for at in range(0, 100, 25) for row in lists.tasks(selection, search, 25, at)]
        assert len(paged) == len(set(paged)) == lists.task_extent(selection, search)[0] == 85
        assert lists.task_extent(selection, lists.TaskSearch("%_s"))[0] == 1
