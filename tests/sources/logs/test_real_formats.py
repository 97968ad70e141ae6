"""Real files of each format, against figures that an independent script counted."""

import json

import pytest

FORMATS = ["atif", "claude-code", "codex", "gemini-cli", "inspect", "opencode", "openhands", "pi"]
FORMATS += ["jaeger", "langsmith", "mlflow", "phoenix"]
FIGURES = (
    "tasks",
    "tool_calls",
    "model_calls",
    "model_calls_without_usage",
    "input_tokens",
    "cache_read_tokens",
)
TOTALS = """SELECT count(*) AS tasks, sum(tool_calls) AS tool_calls, sum(model_calls) AS model_calls,
    sum(model_calls_without_usage) AS model_calls_without_usage, sum(input_tokens) AS input_tokens,
    (SELECT sum(cache_read_tokens) FROM model_calls) AS cache_read_tokens,
    (SELECT count(*) FILTER (compacted) FROM model_calls) AS compactions,
    (SELECT sum(chars) FROM tool_calls) AS result_chars_as_sent,
    count(*) FILTER (outcome = 'resolved') AS resolved FROM tasks"""


@pytest.mark.parametrize("name", FORMATS)
def test_each_file_and_then_its_folder_give_the_counted_figures(name, shared, cli):
    folder = shared / "formats" / name
    files = json.loads((folder / "expected.json").read_text())["files"]
    files = {file: figures for file, figures in files.items() if "tasks" in figures}
    for file, figures in files.items():
        assert "Skipped" not in cli("import", folder / file, "--store", file + ".store")
        (found,) = json.loads(cli("sql", "--json", TOTALS, "--store", file + ".store"))
        wanted = {
            key: figures[key] for key in (*FIGURES, "compactions", "result_chars_as_sent") if key in figures
        }
        assert {key: found[key] for key in wanted} == wanted, file
        assert found["resolved"] == bool(figures["outcome"]), file
    printed = cli("import", folder)
    assert printed.count("Skipped") == printed.count("expected.json") == 1
    (found,) = json.loads(cli("sql", "--json", TOTALS))
    assert [found[key] or 0 for key in FIGURES] == [
        sum(it[key] or 0 for it in files.values()) for key in FIGURES
    ]


def test_a_gemini_command_that_exits_with_a_code_is_an_error(shared, cli, sql):
    cli("import", shared / "formats/gemini-cli/failed-command.jsonl")
    assert sql("SELECT count(error) AS errors FROM tool_calls WHERE tool = 'run_shell_command'") == [
        {"errors": 1}
    ]
