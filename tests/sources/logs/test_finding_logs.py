"""Which files an import reads, who reads them, and what it says of doubtful ones."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from made_logs import claude_turns, codex_meta, codex_turn, timed, write

from toolscope.importing.importer import Importer
from toolscope.records import TaskEvent
from toolscope.settings import load_settings
from toolscope.sources.logs import all_readers
from toolscope.sources.logs.finding import files_in
from toolscope.store import open_store

ASKED = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]}
CHAT = [{"role": "user", "content": "Go."}, ASKED, {"role": "tool", "tool_call_id": "c", "content": "one"}]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENCODE_DB", "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return path


@pytest.mark.parametrize(
    ("harness", "usual", "variable", "inside", "sample"),
    [
        ("claude-code", ".claude", "CLAUDE_CONFIG_DIR", "projects/shop/a.jsonl", "august.jsonl"),
        ("codex", ".codex", "CODEX_HOME", "sessions/2026/08/a.jsonl", "august.jsonl"),
        ("gemini-cli", "", "GEMINI_CLI_HOME", ".gemini/tmp/shop/chats/a.jsonl", "rewind.jsonl"),
        ("opencode", ".local/share", "XDG_DATA_HOME", "opencode/opencode.db", "opencode.db"),
        ("pi", ".pi/agent", "PI_CODING_AGENT_DIR", "sessions/shop/a.jsonl", "*.jsonl"),
    ],
)
def test_from_reads_the_usual_folder_or_the_one_that_the_harness_is_told(
    harness, usual, variable, inside, sample, home, shared, cli, monkeypatch, tmp_path
):
    assert str(home / usual) in cli("import", "--from", harness, code=2)
    data = min((shared / "formats" / harness).glob(sample)).read_bytes()
    log = put(home / usual / inside, data)
    printed = cli("import", "--from", harness)
    assert f"logs in {home / usual}" in printed and "Read 1 of 1" in printed
    assert (log.read_bytes(), list(log.parent.iterdir())) == (data, [log])
    monkeypatch.setenv(variable, str(tmp_path / "elsewhere"))
    put(tmp_path / "elsewhere" / inside, data)
    printed = cli("import", "--from", harness)
    assert str(tmp_path / "elsewhere") in printed and str(home) not in printed and "New: nothing" in printed


def test_nothing_is_read_unless_it_is_named(home, cli):
    put(home / ".claude/projects/shop/chat.json", CHAT)
    assert "Name a file" in cli("import", code=2)
    assert "It knows: claude-code, codex" in cli("import", "--from", "emacs", code=2)


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        ([CHAT[0], ASKED, {"role": "user", "content": "[find] one"}], "tool calls have no results"),
        ([*CHAT, {"role": "oracle", "content": "Done."}], "unknown role 'oracle'"),
    ],
)
def test_a_look_alike_is_not_accepted_in_silence(messages, said, cli, tmp_path):
    assert said in cli("import", put(tmp_path / "chat.json", messages))


def test_a_long_log_in_which_no_row_is_understood_gets_a_warning(cli, tmp_path):
    rows = [{"type": "session", "version": 3, "id": "s", "cwd": "/", "timestamp": "2026-08-01T10:00:00Z"}]
    rows += ({"type": "utterance", "id": str(n), "parentId": str(n - 1)} for n in range(20))
    log = put(tmp_path / "log.jsonl", "\n".join(map(json.dumps, rows)).encode())
    assert "no model calls and no tool calls" in cli("import", log)


def test_side_files_are_neither_failures_nor_runs(cli, totals, tmp_path):
    put(tmp_path / "logs/chat.json", CHAT)
    for name in ("agent-a1.meta.json", "settings.json", "sessions-index.json"):
        put(tmp_path / "logs" / name, {"theme": "dark"})
    printed = cli("import", tmp_path / "logs")
    assert "Skipped" not in printed and "3 side files" in printed
    assert totals()[:3] == (1, 1, 1)


def test_two_chats_with_one_id_and_one_opening_are_two_runs(cli, totals, tmp_path):
    for name in ("first", "second"):
        messages = [*CHAT[:2], {**CHAT[2], "content": f"the {name} answer"}]
        put(tmp_path / f"logs/{name}.json", {"id": "ticket", "messages": messages})
    for _ in range(2):
        cli("import", tmp_path / "logs")
        assert totals()[:3] == (1, 2, 2)


def test_a_database_of_another_program_is_refused_by_name(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as database:
        database.execute("CREATE TABLE recipes (name)")
    assert "opencode.db" in cli("import", tmp_path / "opencode.db", code=2)


def test_the_reader_in_the_docs_works_from_another_package(cli, sql, tmp_path, monkeypatch, request):
    page = (Path(__file__).parents[3] / "docs/development.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    put(tmp_path / "site/acme_reader.py", blocks["python"].encode())
    put(tmp_path / "site/acme-1.dist-info/METADATA", b"Name: acme\nVersion: 1\n")
    entry = blocks["toml"].replace("project.entry-points.", "").replace('"', "")
    put(tmp_path / "site/acme-1.dist-info/entry_points.txt", entry.encode())
    monkeypatch.syspath_prepend(tmp_path / "site")
    all_readers.cache_clear()
    request.addfinalizer(all_readers.cache_clear)
    cli("import", put(tmp_path / "run.jsonl", blocks["json"].encode()))
    assert sql("SELECT task_id, outcome, input_tokens, carried_tokens FROM tasks") == [
        {"task_id": "ticket-7", "outcome": "resolved", "input_tokens": 1840, "carried_tokens": 6}
    ]


def test_from_all_reads_every_harness_that_has_logs(home, cli, totals, monkeypatch):
    for name in ("QWEN_HOME", "QWEN_RUNTIME_DIR", "COPILOT_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert "Found no logs of any harness" in cli("import", "--from", "all", code=2)
    write(home / ".claude/projects/p/s1.jsonl", claude_turns(1))
    write(home / ".codex/sessions/c1.jsonl", timed([codex_meta("c1"), *codex_turn("t1", 0)]))
    printed = cli("import", "--from", "all")
    assert re.findall(r"Looking for (\S+) logs", printed) == ["claude-code", "codex"]
    assert totals() == (2, 3, 2, 3250)


def test_a_store_inside_the_folder_is_not_input(tmp_path, cli):
    log, store = write(tmp_path / "log.jsonl", claude_turns(1)), open_store(load_settings())
    for _ in ("before it has a database", "after"):
        Importer(store).read([log])
        store.append([TaskEvent(id="end", task_id="t")])
        assert files_in([tmp_path]) == [log]
        cli("sql", "SELECT 1")
