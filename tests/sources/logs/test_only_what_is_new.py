"""However a file grew, and wherever an import was killed, the store ends up as after one clean import."""

import gzip
import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager, suppress

import pytest
from made_logs import ORDERS, claude_turns, codex_meta, codex_turn, openai_messages, timed, write
from msgspec.structs import replace

from toolscope.analysis.assemble.identity import distinct
from toolscope.importing import reading
from toolscope.importing.importer import Importer
from toolscope.measure.secret import state
from toolscope.settings import load_settings
from toolscope.store.interface import SharedState

MADE = {
    "claude": claude_turns(*range(1, 12)),
    "codex": timed([codex_meta("c1"), *(row for n in range(5) for row in codex_turn(f"t{n}", 2050 * n))]),
    "chats": [{"id": n % 4, "messages": timed(openai_messages(f"c{n}"))} for n in range(9)],
    "messages": timed(openai_messages() * 3),
}
REAL = [
    *("codex/work.jsonl", "codex/fork.jsonl", "codex/compaction.jsonl", "formats/codex/august.jsonl"),
    *("formats/gemini-cli/rewind.jsonl", "formats/gemini-cli/task-list.jsonl", "formats/pi/work.jsonl"),
    "claude-code-thinking/5b613073.jsonl",
]


class Killed(BaseException):
    pass


class Kept:
    """A store that keeps what is appended, and whose process can die before any write."""

    def __init__(self, location):
        self.settings, self.location = load_settings(), str(location)
        self.records, self.bookmarks, self.writes_left = [], b"", -1

    def _write(self):
        self.writes_left -= 1
        if self.writes_left == -1:
            raise Killed

    def append(self, records, durable):
        self._write()
        self.records += records

    def start_fold_if_due(self):
        pass

    def shared_value(self, name):
        return self.bookmarks

    @contextmanager
    def shared_state(self, name):
        yield (kept := SharedState(self.bookmarks))
        self._write()
        self.bookmarks = kept.data

    def read(self, path):
        """The records that one import appends."""
        before = len(self.records)
        self.reading = Importer(self).read([path])[path]
        return self.records[before:]

    def contents(self):
        return [replace(record, imported_at=0) for record in distinct(self.records)]


@pytest.fixture(autouse=True)
def small_files_resume(monkeypatch):
    monkeypatch.setattr(reading, "_WORTH_A_CHECKPOINT_BYTES", 0)
    monkeypatch.setattr(reading, "_WORTH_RESUMING_BYTES", 0)
    monkeypatch.setattr(reading, "_BATCH_RECORDS", 7)


def lines_of(rows):
    return b"".join(json.dumps(row).encode() + b"\n" for row in rows)


def grow(data, chance, tmp_path):
    """Returns the store that followed the file, and one that read it once."""
    path, followed, clean = tmp_path / "log.jsonl", Kept(tmp_path / "followed"), Kept(tmp_path / "clean")
    line_ends = [position for position, byte in enumerate(data) if byte == 10]
    ends = [chance.choice(line_ends) + chance.choice([0, 1, 1, -9]) for _ in range(7)]
    for end in sorted(ends):
        path.write_bytes(data[:end])
        followed.writes_left = chance.choice([-1, -1, -1, 0, 1, 2])
        with suppress(Killed):
            followed.read(path)
    path.write_bytes(data)
    followed.writes_left = -1
    followed.read(path)
    clean.read(path)
    assert followed.reading[:3] == clean.reading[:3]
    return followed, clean


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", MADE)
def test_a_log_that_grows_at_random(name, seed, tmp_path):
    rows = MADE[name]
    data = lines_of(rows[:3]) + b"a damaged row\n" + lines_of(rows[3:])
    followed, clean = grow(data, random.Random(seed), tmp_path)
    assert followed.contents() == clean.contents()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", REAL)
def test_a_real_log_that_grows_at_random(name, seed, shared, tmp_path):
    followed, clean = grow((shared / name).read_bytes(), random.Random(seed), tmp_path)
    assert followed.contents() == clean.contents()


@pytest.mark.parametrize("name", ["claude", "codex", "chats"])
def test_an_unchanged_file_is_not_opened_and_a_grown_one_is_taken_up_where_it_was(
    name, tmp_path, monkeypatch
):
    rows, store = MADE[name], Kept(tmp_path)
    path = write(tmp_path / "log.jsonl", rows[:-3])
    time.sleep(0.03)
    first = store.read(path)
    with monkeypatch.context() as patched:
        patched.delattr(reading, "content_hashes")
        patched.delattr(reading, "read_file")
        assert store.read(path) == []
        assert store.reading.readable and not store.reading.changed
    write(path, rows)
    assert 0 < len(store.read(path)) < len(first)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"refunded", b"REFUNDED", 1),
        lambda data: data.replace(b"refunded", b"REFUNDED", 1) + lines_of(claude_turns(12)),
        lambda data: data[: data.index(b"\n", len(data) // 2) + 1],
        lambda data: lines_of(MADE["codex"] * 9),
        lambda data: gzip.compress(data + lines_of(claude_turns(12))),
    ],
    ids=["rewritten", "rewritten and grown", "shortened", "replaced", "compressed"],
)
def test_any_other_change_reads_the_whole_file(change, tmp_path):
    store, path = Kept(tmp_path), write(tmp_path / "log.jsonl", MADE["claude"])
    store.read(path)
    times = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert len(store.read(path)) == len(Kept(tmp_path / "clean").read(path)) > 0


@pytest.mark.parametrize(
    ("later", "billed"),
    [
        (claude_turns(1), (1, 3, 3, 6600)),
        (claude_turns(3, 4), (1, 4, 4, 10_800)),
        (claude_turns(7, sessionId="s2"), (2, 4, 4, 13_800)),
    ],
    ids=["shortened", "rotated", "replaced"],
)
def test_calls_that_left_a_file_stay_billed_as_in_one_import_of_both_versions(
    later, billed, cli, totals, tmp_path
):
    cli("import", write(tmp_path / "log.jsonl", claude_turns(1, 2, 3)))
    cli("import", write(tmp_path / "log.jsonl", later))
    assert totals() == billed
    shutil.rmtree(tmp_path / "store")
    cli("import", write(tmp_path / "earlier.jsonl", claude_turns(1, 2, 3)), tmp_path / "log.jsonl")
    assert totals() == billed


def test_a_rewritten_result_takes_the_place_of_the_old_one(cli, sql, tmp_path):
    cli("import", path := write(tmp_path / "log.jsonl", claude_turns(1, 2)))
    path.write_text(path.read_text().replace(ORDERS, "[removed]"))
    cli("import", path)
    assert sql("SELECT chars FROM tool_calls") == [{"chars": 9}] * 2


def test_a_long_chain_of_results_is_saved(tmp_path):
    store, path = Kept(tmp_path), write(tmp_path / "log.jsonl", claude_turns(*range(1, 1201)))
    store.read(path)
    write(path, claude_turns(*range(1, 1202)))
    assert len(store.read(path)) < 5


@pytest.mark.parametrize("name", REAL)
def test_what_is_remembered_holds_no_text_of_the_log(name, shared, tmp_path):
    def texts(value):
        if isinstance(value, (dict, list)):
            for member in value.values() if isinstance(value, dict) else value:
                yield from texts(member)
        elif isinstance(value, str) and " " in value[:24].strip() and len(value) >= 16:
            yield value[:24].encode(errors="replace")

    rows = [json.loads(line) for line in (shared / name).read_text().splitlines()]
    store, folder, kept = Kept(tmp_path), state().folder / "checkpoints", b""
    began = time.time() - 0.1
    for end in range(len(rows) // 12, len(rows), len(rows) // 12):
        store.read(write(tmp_path / "log.jsonl", rows[:end]))
        kept += b"".join(file.read_bytes() for file in folder.glob("?" * 16) if file.stat().st_mtime > began)
    assert b"Transcript" in kept
    assert [text for text in set(texts(rows)) if text in kept + store.bookmarks] == []


def test_a_file_that_is_read_with_a_log_is_a_part_of_it(cli, sql, tmp_path):
    step = {"source": "agent", "message": "Done.", "metrics": {"prompt_tokens": 90}}
    run = {"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "a"}, "steps": [step]}
    path = write(tmp_path / "trial/trajectory.json", [run])
    cli("import", path)
    write(path.with_name("result.json"), [{"task_name": "t", "verifier_result": {"rewards": {"reward": 1}}}])
    assert "Updated: 1 stored task." in cli("import", path)
    assert sql("SELECT outcome FROM tasks") == [{"outcome": "resolved"}]


def test_only_the_sessions_that_changed_are_read_from_opencode(tmp_path):
    def reply(session, at):
        row = {"role": "assistant", "time": {"created": 1_780_000_000_000 + at}, "tokens": {"input": at}}
        database.execute(
            "INSERT INTO message VALUES (?, ?, ?, ?, ?)", (f"m{at}", session, at, at, json.dumps(row))
        )
        database.commit()

    store, path = Kept(tmp_path), tmp_path / "opencode.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, time_created);
            CREATE TABLE message (id, session_id, time_created, time_updated, data);
            CREATE TABLE part (id, message_id, session_id, time_updated, data);
            INSERT INTO session VALUES ('ses_a', NULL, 1), ('ses_b', NULL, 2)"""
        )
        reply("ses_a", 1)
        reply("ses_b", 2)
        assert [record.task_id for record in store.read(path)] == ["ses_a", "ses_b"]
        reply("ses_b", 3)
        assert [record.task_id for record in store.read(path)] == ["ses_b", "ses_b"]


def test_other_options_and_an_emptied_store_read_the_files_again(cli, sql, totals, tmp_path):
    path = write(tmp_path / "log.jsonl", claude_turns(1, 2))
    time.sleep(0.03)
    cli("import", path, "--label", "team=search")
    assert "New: nothing.\nUnchanged since the last import: 1 file." in cli("import", path)
    assert "Unchanged" not in cli("import", path, "--again")
    assert sql("SELECT key, value FROM labels") == [{"key": "team", "value": "search"}]

    printed = cli("import", path, "--label", "team=ads", "--label", "tier=1")
    assert "Updated: 1 stored task. Labelled 1 task team=ads." in printed and "nothing" not in printed
    assert "Updated: 1 stored task." in cli("import", path, "--previews")
    assert [row["value"] for row in sql("SELECT value FROM labels ORDER BY key")] == ["ads", "1"]
    assert "New: 1 task" in cli("import", path, "--variant", "b")

    for empty in (lambda: cli("prune", "--older-than", "1d"), (tmp_path / "store/toolscope.duckdb").unlink):
        cli("import", path)
        empty()
        assert "New: 1 task" in cli("import", path)
    shutil.rmtree(tmp_path / "store")
    cli("import", path)
    assert totals() == (1, 2, 2, 3400)


@pytest.mark.outside
def test_clickhouse_remembers_its_files_and_joins_their_copies(cli, totals, tmp_path, front, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_STORE", front.url("imports"))
    whole, cut = (
        write(tmp_path / "log.jsonl", MADE["codex"]),
        write(tmp_path / "cut.jsonl", MADE["codex"][14:]),
    )
    time.sleep(0.03)
    cli("import", cut)
    assert "Labelled 1 task team=ads." in cli("import", whole, "--label", "team=ads")
    assert "Unchanged since the last import: 2 files." in cli("import", whole, cut)
    assert totals() == (1, 10, 5, 10_250)
