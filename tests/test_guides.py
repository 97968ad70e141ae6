"""Each guide, followed step by step: its files are written and its commands are run."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from peers import REPOSITORY, hook, serving, until
from scripted_model import Call
from sources.logs.made_logs import claude_reply, claude_result, write

_STEPS = r"(?:`(\w+\.py)`:\n\n)?^```(sh|python|toml)\n(.*?)^```"


@pytest.fixture
def follow(cli, monkeypatch):
    """Returns what each command printed. `swap` puts the test's own addresses in place of the guide's."""
    monkeypatch.delenv("TOOLSCOPE_STORE")

    def run(line, swap):
        words = shlex.split(line)
        if words[:2] == ["toolscope", "serve"]:
            server = running.enter_context(serving(*words[4:]))
            swap[f"http://127.0.0.1:{words[3]}"] = server.url
            return ""
        if words[0] == "toolscope":
            return cli(*words[1:])
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.check_output(line, shell=True, text=True, env={**os.environ, "PATH": path})

    def follow(guide, swap):
        printed = {}
        for name, language, code in re.findall(
            _STEPS, (REPOSITORY / "docs" / guide).read_text(), re.S | re.M
        ):
            for given, ours in swap.items():
                code = code.replace(given, ours)
            if language == "sh":
                printed |= {line: run(line, swap) for line in code.splitlines()}
            else:
                Path(name or "toolscope.toml").write_text(code)
        return printed

    with ExitStack() as running:
        yield follow


def assert_quoted_from(page, output):
    """Every line of the page's `text` blocks was really printed, whatever the width of the terminal."""
    quoted = "".join(re.findall(r"^```text\n(.*?)^```", (REPOSITORY / page).read_text(), re.S | re.M))
    assert quoted
    output = " ".join(output.split())
    assert [line for line in quoted.splitlines() if " ".join(line.split()) not in output] == []


def test_the_readme_quotes_a_real_report(cli, shared):
    cli("import", shared / "claude-code")
    assert_quoted_from("README.md", cli("report"))


def test_from_a_fat_tool_to_a_proven_saving(follow, cli):
    pytest.importorskip("pydantic_ai")
    printed = follow("guide-proof.md", {"python examples/": f"python {REPOSITORY}/examples/"})
    assert_quoted_from("docs/guide-proof.md", "".join(printed.values()))

    def figures(*arguments):
        return json.loads(cli(*arguments, "--json", "--store", ".toolscope-proof"))

    before = figures("report", "--variant", "before")
    (fix,) = (finding for finding in before["findings"] if finding["kind"] == "format")
    minify, trim = (figures("diff", "--experiment", name) for name in ("minify", "trim"))

    realised = minify["cost_per_task_change"]
    assert (minify["conclusion"], minify["conclusion_basis"]) == ("better", "cost_per_task")
    assert realised["low"] < -fix["saving_usd"] / before["cost"]["usd"] < realised["high"]

    assert trim["conclusion"] == "worse"
    changes = ("cost_at_equal_length", "model_calls_per_task", "cost_per_task", "resolve_rate")
    assert [trim[f"{name}_change"]["verdict"] for name in changes] == ["lower", "higher", "higher", "lower"]
    query = (
        "SELECT outcome, step_limit, count(*) AS n FROM tasks WHERE variant = 'trim' GROUP BY ALL ORDER BY n"
    )
    assert [tuple(row.values()) for row in figures("sql", query)] == [
        ("failed", True, 8),
        ("resolved", False, 112),
    ]


def long_session():
    """Its context grows by 4,000 tokens a step, which makes compacting earlier pay."""
    rows = []
    for step in range(1, 71):
        reply = claude_reply(step)
        reply["message"]["usage"] = {
            "input_tokens": 3,
            "cache_read_input_tokens": 12_000 + 4000 * step,
            "cache_creation_input_tokens": 4000,
            "output_tokens": 50,
        }
        reply["message"]["content"][0]["name"] = "Bash"
        rows += [reply, claude_result(step, f"step {step} " + "word " * 3900)]
    return rows


def test_cutting_a_coding_agents_bill(follow, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    write(tmp_path / "home/.claude/projects/shop/s1.jsonl", long_session())
    printed = follow("guide-coding-agent.md", {})
    assert "claude-code-compact" in printed["toolscope apply"]
    assert "autoCompactWindow" in printed["toolscope apply claude-code-compact --user"]
    assert "compact=60000" in printed["toolscope replay compact=200000 compact=60000"]
    assert "promised to save" in " ".join(printed["toolscope report"].split())
    assert "Took back claude-code-compact" in printed["toolscope apply --undo --user"]


def test_from_a_production_agent_to_an_alert(follow, scripted):
    scripted(lambda request: Call("find_order", customer="Ada"))
    with hook() as target:
        printed = follow("guide-production.md", {"https://hooks.example.com/toolscope": target.url})
        alert = until(lambda: [event["data"] for event in target.taken if event["data"]["kind"] == "loop"])[0]
    assert (alert["cause"], alert["tool"], alert["labels"]) == (
        "empty_result",
        "find_order",
        {"tenant": "acme"},
    )
    assert "acme" in printed["toolscope report --since 7d --by tenant"]


def test_keeping_a_tools_size_down_in_ci(follow, cli):
    assert "1 passed" in follow("guide-ci.md", {})["pytest test_shop.py"]
    Path("shop.py").write_text(Path("shop.py").read_text().replace("limit: int = 20", "limit: int = 30"))
    subprocess.run(
        [sys.executable, "-B", "scenarios.py"], env={**os.environ, "TOOLSCOPE_STORE": "grown"}, check=True
    )
    assert "list_orders" in cli("check", "--store", "grown", code=1).replace("\\", "")
