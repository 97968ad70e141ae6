import gzip
import json
import os
import re
import tracemalloc
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_logs import (
    claude_reply,
    claude_result,
    claude_turns,
    codex_meta,
    codex_turn,
    langfuse_observations,
    openai_messages,
    time_of,
    timed,
    trajectory,
    wrapped,
    write,
)
from msgspec.structs import replace

from toolscope.analysis.assemble.identity import distinct
from toolscope.importing import importer
from toolscope.records import ToolCall
from toolscope.sources.files import UnreadableFile, as_text, open_utf8
from toolscope.sources.logs import read_file
from toolscope.sources.source import Source
from toolscope.store.codec import from_lines, to_lines

LOGS = {
    "claude": claude_turns(1, 2, 3),
    "codex": timed([codex_meta("c1"), *codex_turn("t1", 0), *codex_turn("t2", 2050, "call output count")]),
    "chat": [{**message, "timestamp": time_of(at)} for at, message in enumerate(openai_messages())],
    "langfuse": langfuse_observations(),
}
DOCUMENTS = [
    [trajectory([wrapped("a")])],
    [trajectory([wrapped("a")], text_format=True)],
    [{"simulations": [{"id": "s", "messages": openai_messages()}]}],
]


@pytest.fixture
def read(measurer, tmp_path):
    def records(data):
        (tmp_path / "log.jsonl").write_bytes(data)
        source = Source(tmp_path / "log.jsonl", measurer)
        unplaced = (
            replace(one, source="") if isinstance(one, ToolCall) else one for one in read_file(source)
        )
        return distinct(unplaced), source.skipped

    return records


def lines_of(rows):
    return [json.dumps(row).encode() + b"\n" for row in rows]


@pytest.mark.parametrize("name", LOGS)
def test_every_earlier_state_of_a_log_adds_nothing_to_the_whole(name, read):
    lines = lines_of(LOGS[name])
    whole, _ = read(b"".join(lines))
    for end in range(1, len(lines)):
        earlier, skipped = read(b"".join(lines[:end]) + lines[end][:30])
        assert skipped == [f"line {end + 1}: torn last line"]
        assert distinct(earlier + whole) == whole


@pytest.mark.parametrize("name", LOGS)
def test_a_grown_log_gives_the_rows_of_the_whole(name, cli, rows_in, tmp_path):
    rows = LOGS[name]
    for end in (len(rows) // 2, len(rows)):
        cli("import", write(tmp_path / "log.jsonl", rows[:end]), "--store", "grown")
    cli("import", "log.jsonl", "--store", "whole")
    assert "New: nothing" in cli("import", "log.jsonl", "--store", "grown")
    assert rows_in("grown") == rows_in("whole")


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.decode().encode("utf-16-le"),
        lambda data: b"\n".join(
            json.dumps(json.loads(line), indent=2).encode() for line in data.splitlines()
        ),
    ],
)
def test_how_a_log_is_saved_changes_nothing(save, read):
    data = b"".join(lines_of(LOGS["claude"]))
    assert read(save(data)) == read(data)


TOO_DEEP = pytest.param(b"[" * 200_000 + b"]" * 200_000 + b"\n", id="too deep for any Python")


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("junk", [b'{"type": "user",\n', b"\0\xff\n", TOO_DEEP, b"7\n"])
def test_a_bad_line_costs_only_itself(name, junk, read):
    lines = lines_of(LOGS[name])
    whole, _ = read(b"".join(lines))
    for at in (0, 2):
        records, skipped = read(b"".join([*lines[:at], junk, *lines[at:]]))
        assert records == whole
        assert len(skipped) == 1
        assert at == 0 or skipped[0].startswith("line 3: ")


def test_a_cut_archive_gives_what_it_has(read):
    packed = gzip.compress(b"".join(lines_of(claude_turns(*range(1, 300)))))
    records, (reason,) = read(packed[: len(packed) * 3 // 4])
    assert 300 < len(records) < 598
    assert "gzip data stops short" in reason


def _places(value, path=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from _places(member, (*path, key))


@settings(max_examples=500)
@given(st.sampled_from([*LOGS.values(), *DOCUMENTS]), st.data())
def test_any_value_in_any_field_gives_sound_records(read, rows, data):
    rows = holder = json.loads(json.dumps(rows))
    *path, last = data.draw(st.sampled_from(list(_places(rows))))
    for key in path:
        holder = holder[key]
    holder[last] = data.draw(
        st.sampled_from([None, -1, 10**30, 1e400, True, "", "\ud83d", [], [[1]], {"a": 1}])
    )
    try:
        records, _ = read(b"".join(lines_of(rows)))
    except UnreadableFile as error:
        assert "malformed" not in str(error)
    else:
        assert from_lines(to_lines(records))[1] == []


def test_json_lines_are_streamed(measurer, tmp_path):
    rows = (row for n in range(1, 1000) for row in (claude_reply(n), claude_result(n, "word " * 2000)))
    path = write(tmp_path / "log.jsonl", rows)
    measurer.count("warm")
    tracemalloc.start()
    count = sum(1 for _ in read_file(Source(path, measurer)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1998
    assert peak < path.stat().st_size / 4


def test_the_summary_says_what_was_skipped_and_why(cli, totals, tmp_path):
    write(tmp_path / "logs/good.jsonl", claude_turns(1))
    write(tmp_path / "logs/run.outcomes.json", [{"a": "resolved"}])
    write(tmp_path / "logs/report.json", [{"resolved_ids": []}])
    write(tmp_path / "logs/other.json", [{"name": "a package"}])
    (tmp_path / "logs/broken.json").write_text('{\n "messages": [\n')
    (tmp_path / "logs/empty.json").touch()
    printed = cli("import", "logs", "logs/../logs/good.jsonl")
    assert totals() == (1, 1, 1, 1200)
    assert printed.count("toolscope outcomes") == 2
    for said in (
        "Read 1 of 6",
        "other.json: unknown format",
        "Codex rollouts",
        "not valid JSON",
        "it is empty",
    ):
        assert said in printed


def test_nothing_readable_is_bad_input(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("hello\n")
    assert "Known formats" in cli("import", "notes.txt", code=2)
    assert "does not exist" in cli("import", "absent", code=2)


def test_two_processes_give_what_one_does(cli, rows_in, tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    for name, rows in LOGS.items():
        (tmp_path / "logs" / f"{name}.jsonl").write_bytes(b"".join(lines_of(rows)) + b'{"torn')
    (tmp_path / "logs" / "other.jsonl").write_text('{"what": 1}\n')
    alone = cli("import", "logs", "--store", "one")

    monkeypatch.setattr(importer, "_WORTH_SHARING_BYTES", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    # This process stops after two files, or it would have read them all before the other has started.
    not_taken = importer._not_taken
    monkeypatch.setattr(importer, "_not_taken", lambda files, taken: not_taken(islice(files, 2), taken))
    assert cli("import", "logs", "--store", "two") == re.sub(r"(?<=[/ ])one\b", "two", alone)
    assert "Read 4 of 5 files" in alone and alone.count("torn last line") == 4
    assert rows_in(tmp_path / "two") == rows_in(tmp_path / "one")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "windows-1252"])
@pytest.mark.parametrize("name", ["€5", "“x”", "Müller"])
def test_a_short_text_is_read_in_its_own_encoding(name, encoding, tmp_path):
    (path := tmp_path / "outcomes.csv").write_bytes(f"id,outcome\n{name},pass\n".encode(encoding))
    with open_utf8(path) as lines:
        assert as_text(b"".join(lines)) == f"id,outcome\n{name},pass\n"
