"""What leaves the machine or reaches a terminal: the HTML file and CSV."""

import csv
import io
from pathlib import Path

from runs import Run, words

from toolscope.render import drawing


def run_with(tool, **fields):
    run = Run()
    for step in range(4):
        run.step(tool, words(9000, "cat") + str(step), {"n": step}, **fields)
    return run.end().save()


def page(cli):
    cli("report", "--html", "out.html")
    return Path("out.html").read_text()


def test_the_html_file_names_no_folder_and_draws_a_name_with_a_control_character(cli, tmp_path):
    run_with("sea\brch", source="/home/alice/merger/s1.jsonl:7")
    (tmp_path / "store/spool/1.v1.jsonl").write_text("not a record\n")
    html = page(cli)
    assert "s1.jsonl:7" in html and "damaged" in html
    assert "alice" not in html and "merger" not in html and str(tmp_path) not in html
    assert "<svg" in html and "could not be drawn" not in html


def test_a_chart_that_aborts_costs_that_chart_only(cli, monkeypatch):
    run_with("search")
    Run("other").step("search", words(90, "cat"), {"n": 0}).end().save()
    abort_once = "\nimport os\nif not os.path.exists('died'):\n    open('died', 'w')\n    os._exit(134)"
    monkeypatch.setattr(drawing, "_DRAW_EACH_LINE", abort_once + drawing._DRAW_EACH_LINE)
    html = page(cli)
    assert html.count("could not be drawn") == 1 and "<svg" in html


def test_csv_spells_out_what_a_terminal_would_obey_and_keeps_line_breaks(cli):
    run_with("a\x1b]0;title\x07\x9b2J\rb\nc\td")
    printed = cli("sql", "--csv", 'SELECT DISTINCT tool AS "\x1b[1m", [tool] AS list FROM tool_calls')
    header, row = csv.reader(io.StringIO(printed))
    assert (header[0], row[0]) == ("\\x1b[1m", "a\\x1b]0;title\\x07\\x9b2J\\rb\nc\td")
    assert "\x1b" not in printed
