"""Hashes are keyed by a secret that one user's processes share."""

import os
import stat

import pytest

import toolscope
from toolscope.measure import identity_hash, secret

AGENT = """
    import toolscope
    with toolscope.task("t"):
        assert toolscope.tool(lambda pin: "No such PIN.", name="verify")("735102") == "No such PIN."
    assert toolscope.flush()
"""
HASH = "from toolscope.measure import digest; print(digest('735102'))"


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("TOOLSCOPE_STATE_FOLDER", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "TMPDIR"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    return tmp_path / "HOME"


def test_a_loop_across_processes_is_found_and_the_key_stays_private(home, python, sql, tmp_path):
    for _ in range(3):
        python(AGENT)
    key = home / ".local/state/toolscope/hash-key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store/**/*") if path.is_file())
    assert key.read_bytes() not in stored
    assert str(identity_hash('{"pin":"735102"}')).encode() not in stored
    assert sql("SELECT tool, rounds FROM loops") == [{"tool": "verify", "rounds": 3}]


def test_processes_that_start_together_agree_on_the_key(tmp_path, monkeypatch):
    link = os.link

    def after_a_rival(draft, path):
        path.write_text("r" * 64)
        link(draft, path)

    monkeypatch.setattr(os, "link", after_a_rival)
    assert secret._key_in(tmp_path / "state") == "r" * 64
    assert os.listdir(tmp_path / "state") == ["hash-key"]


def test_a_home_that_cannot_be_written_costs_nothing(home, python):
    (home / ".local").write_text("not a folder")
    first, second = python(HASH), python(HASH)
    assert (first.stdout, first.stderr) == (second.stdout, "")


def test_without_any_private_folder_hashes_are_still_keyed(home, python, tmp_path):
    (home / ".local").write_text("not a folder")
    (shared := tmp_path / f"TMPDIR/toolscope-state-{os.getuid()}").mkdir()
    shared.chmod(0o777)
    first, second = python(HASH), python(HASH)
    assert len({first.stdout, second.stdout, f"{identity_hash('735102')}\n"}) == 3
    assert "TOOLSCOPE_HASH_KEY" in first.stderr
    assert not os.listdir(shared)


def test_the_report_says_when_a_task_has_records_under_two_keys(use_hash_key, report):
    def notes_after(key):
        use_hash_key(key)
        with toolscope.task("t"):
            toolscope.tool(lambda: "text", name="read")()
        return [note["kind"] for note in report()["notes"]]

    assert "mixed_keys" not in notes_after("one") + notes_after("one")
    assert "mixed_keys" in notes_after("another")
