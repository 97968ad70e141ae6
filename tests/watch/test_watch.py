"""`toolscope watch` as a process, under a home of the test's own, while rows are added to its logs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

import pytest
from peers import free_port, hook, until
from rich.console import Console

from toolscope.settings import AlertSettings, Settings, ToolSettings, load_settings
from toolscope.store import open_store
from toolscope.watch.sessions import Sessions
from toolscope.watch.table import live_table, table_rows
from toolscope.watch.watcher import for_coding_agents


class Log:
    """A session of Claude Code. Unless it is `live`, its rows are dated long ago."""

    def __init__(self, name, *, live=False, path=None, **fields):
        self.path = path or Path("home/.claude/projects/shop", f"{name}.jsonl")
        self.name, self.live, self.fields, self.turns = name, live, fields, 0

    def write(self, text):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(text)

    def step(self, command, result="No such order.", times=1):
        for _ in range(times):
            self.turns += 1
            key = f"{self.path.stem}_{self.turns:024}"
            usage = {"input_tokens": 0, "cache_read_input_tokens": 10_000 * (self.turns - 1)}
            usage |= {"cache_creation_input_tokens": 10_000, "output_tokens": 100}
            call = {"type": "tool_use", "id": f"toolu_{key}", "name": "Bash", "input": {"command": command}}
            answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
            self._row(
                "assistant",
                {"id": f"msg_{key}", "model": "claude-sonnet-4-5", "content": [call], "usage": usage},
            )
            self._row("user", {"role": "user", "content": [answer]})
        return self

    def _row(self, kind, message):
        at = time.time() if self.live else 1_780_000_000 + 2 * self.turns + (kind == "user")
        timestamp = datetime.fromtimestamp(at, timezone.utc).isoformat()
        row = {
            "type": kind,
            "sessionId": self.name,
            "timestamp": timestamp,
            "message": message,
            **self.fields,
        }
        self.write(json.dumps(row) + "\n")


class Lines(list):
    def of(self, kind):
        return [line.split(": ", 1)[1] for line in self if line.split()[1] == f"{kind}:"]


@contextmanager
def watching(*arguments, command="watch", path=""):
    Path("home").mkdir(exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if name.startswith("TOOLSCOPE_")}
    environment |= {"HOME": str(Path("home").absolute()), "PATH": str(path)}
    started = [sys.executable, "-m", "toolscope", command, *map(str, arguments)]
    with subprocess.Popen(started, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = Lines([process.stdout.readline().strip()])
            assert lines[0].startswith("Watching")
            reader = threading.Thread(target=lambda: [lines.append(line.strip()) for line in process.stdout])
            reader.start()
            yield lines
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            reader.join()
        finally:
            process.kill()


def test_a_new_loop_alerts_once_with_its_cause_and_cost_and_history_never_does(sql, tmp_path):
    Log("ended in a loop", live=True).step("ls", times=4)
    resumed = Log("resumed").step("ls", times=3).step("pwd", "/shop")
    (notifier := tmp_path / "notify-send").write_text(f'#!/bin/sh\necho "$2 | $3" >> {tmp_path}/shown')
    notifier.chmod(0o755)
    with hook() as target:
        arguments = ("--alert", target.url, "--alert", "desktop")
        with watching(*arguments, path=tmp_path) as lines:
            assert lines[0].startswith("Watching claude-code in ~/.claude/projects.")
            resumed.step("date", "Monday")
            until(lambda: lines.of("session"))
            looping = Log("looping", live=True).step("cat orders", times=3)
            until(lambda: lines.of("loop") and target.alerts and (tmp_path / "shown").exists())
            looping.step("cat orders", times=4)
            until(lambda: sql("SELECT 1 FROM loops WHERE calls = 7"))
        looping.step("cat orders")
        with watching(*arguments, path=tmp_path) as after_a_restart:
            looping.step("cat orders", times=9).step("pwd", "/shop")
            until(lambda: after_a_restart.of("resolved"))
    # 30,000 tokens written at $3.75 a million, 30,000 read at $0.30 and 300 of output at $15.
    said = "Cause: the result does not change (unchanged_result). Cost so far: $0.13."
    assert lines.of("loop") == [f"Bash is looping in task looping: 3 calls. {said}"]
    assert (
        tmp_path / "shown"
    ).read_text() == f"toolscope: Bash is looping in task looping: 3 calls | {said}\n"
    assert after_a_restart.of("loop") == lines.of("resolved") == []
    assert target.alerts == [("firing", "looping", 3), ("resolved", "looping", 17)]
    assert target.taken[0]["data"]["cost"] == {"usd": pytest.approx(0.126), "complete": True}


def test_it_finds_a_new_harness_and_sub_agents_and_survives_damage_and_a_deleted_folder(sql):
    Path("toolscope.toml").write_text("[alerts]\ntask_tokens = 500_000")
    with watching() as lines:
        assert "none is there yet" in lines[0]
        main = Log("main", live=True).step("pwd", "/shop")
        until(lambda: lines.of("session"))
        main.write('{"type": "assistant", "mess\x00\n')
        helper = Log("main", live=True, path=main.path.with_suffix("") / "subagents/agent-a1.jsonl")
        helper.fields = {"isSidechain": True, "agentId": "a1"}
        main.step("date", "Monday")
        helper.step("ls", times=3)
        until(lambda: lines.of("loop") and lines.of("problem"))
        shutil.rmtree("home/.claude")
        stalled = Log("stalled", live=True)
        for number in range(7):
            stalled.step(f"make {number}", "Error: no rule to make that target.")
        until(lambda: lines.of("stall"))
        for number in range(3):
            stalled.step(f"echo {number}", f"{number}")
        until(lambda: lines.of("token_ceiling"))
    assert lines.of("found")[0] == "claude-code in ~/.claude/projects"
    assert [len(lines.of(kind)) for kind in ("loop", "stall", "token_ceiling", "problem")] == [1, 1, 1, 1]
    assert sql("SELECT tool_calls FROM tasks ORDER BY task_id") == [{"tool_calls": 5}, {"tool_calls": 10}]


def test_a_named_file_is_followed_and_a_half_written_row_waits(sql):
    whole = Log("s", path=Path("whole.jsonl")).step("ls", times=3).path.read_text()
    (log := Log("s", path=Path("logs/s.jsonl"))).write(whole[:100])
    with watching("logs/s.jsonl") as lines:
        log.write(whole[100:-20])
        until(lambda: lines.of("session"))
        log.write(whole[-20:])
        until(lambda: lines.of("loop"))
    assert lines.of("problem") == []


def test_the_dashboard_imports_follows_and_alerts_with_links_to_itself(sql, monkeypatch):
    Log("history").step("ls", times=3)
    with hook() as target:
        monkeypatch.setenv("TOOLSCOPE_ALERTS", target.url)
        with watching("--from", "claude-code", "--port", port := free_port(), command="dashboard") as lines:
            until(lambda: any("The dashboard for" in line for line in lines))
            assert sql("SELECT task_id FROM tasks") == [{"task_id": "history"}]
            Log("new").step("ls", times=3)
            until(lambda: target.taken)
    (alert,) = target.taken
    assert alert["data"]["link"].startswith(f"http://127.0.0.1:{port}/tasks?task=new")


def test_the_desktop_can_be_tried(cli, tmp_path, monkeypatch):
    (notifier := tmp_path / "notify-send").write_text('#!/bin/sh\necho "$2" > shown')
    notifier.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cli("test-alert", "desktop") == "desktop: delivered\n"
    assert "A test alert" in Path("shown").read_text()


def test_bad_usage_is_named(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "nowhere does not exist" in cli("watch", "nowhere", code=2)
    assert "claude-code" in cli("watch", "--from", "claud", code=2)
    assert "notify-send" in cli("watch", ".", "--alert", "desktop", code=2)


def test_a_large_result_alerts_only_against_a_budget_that_was_set():
    assert for_coding_agents(Settings()).alerts.kinds == ("loop", "stall", "token_ceiling")
    assert "over_budget" in for_coding_agents(Settings(budget=9000)).alerts.kinds
    assert (
        "over_budget"
        in for_coding_agents(Settings(tools={"Read": ToolSettings(budget=9)})).tools["Read"].alert_kinds
    )
    chosen = Settings(alerts=AlertSettings(kinds=("silent_truncation",)))
    assert for_coding_agents(chosen) == chosen


def test_the_table_prices_the_next_call_and_fits_in_80_columns(cli):
    log = Log("\x1b[31m[bold]-0123456789abcdef", live=True, path=Path("s.jsonl"))
    cli("import", log.step("pwd", " cat" * 12_000).step("ls", " dog" * 900, times=3).path)
    with open_store(load_settings()).reading() as reader:
        (sessions := Sessions(load_settings())).read(reader, {})
    (session,) = sessions.shown(now := time.time())
    # The last call's 40,000 tokens are read at $0.30, its 100 and the result's 900 written at $3.75, and 100 output.
    assert session.next_call.usd(now) == pytest.approx(0.012 + 0.00375 + 0.0015)
    assert session.next_call.usd(now + 301) == pytest.approx(41_000 * 3.75e-6 + 0.0015)
    console = Console(width=80, record=True, color_system=None)
    console.print(live_table(table_rows([session], now + 130, 80)))
    cells = " ".join(console.export_text().splitlines()[2].split())
    assert cells == "claude …89abcdef 2m $0.17 ~41,000 ~$0.02 12,000 Bash pwd Bash ×3"
    narrow = Console(width=60, record=True, color_system=None)
    narrow.print(live_table(table_rows([session], now + 130, 60)))
    cells = " ".join(narrow.export_text().splitlines()[2].split())
    assert " 2m $0.17 ~41,000 ~$0.02 " in cells and cells.endswith("Bash ×3")
    assert sessions.shown(now + 3600) == []
