"""One setting changes, every other byte stays, and undoing gives the same bytes back."""

import codecs
import json
import os

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from toolscope.errors import ToolscopeError
from toolscope.settings_files.file import SettingsFile, all_or_none

WINDOW = (["autoCompactWindow"], "set", 133000)
READ_LIMIT = (["env", "READ_LIMIT"], "set", "2000")
DENY = (["permissions", "deny"], "add", ["Workflow", "ListAgents"])
LIMIT = (["tool_output_token_limit"], "set", 2000)
NO_AGENTS = (["agents", "enabled"], "set", False)


def changed(path, saved, *changes):
    """The file's bytes after the changes. They are then undone, which must give `saved` back."""
    path.write_bytes(saved := saved if isinstance(saved, bytes) else saved.encode())
    file = SettingsFile(path)
    for change in changes:
        file.change(*change)
    made = file.describe("any")
    file.save()
    after = path.read_bytes()
    assert "secret" not in repr(made.edits)
    file = SettingsFile(path)
    assert file.digest == made.digest
    file.take_back(made)
    file.save()
    assert path.read_bytes() == saved
    return after


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("", WINDOW, '{\n  "autoCompactWindow": 133000\n}\n'),
        ('{"a":1.50,"b":"\\u00e9"}', WINDOW, '{"a":1.50,"b":"\\u00e9", "autoCompactWindow": 133000}'),
        ('{ "autoCompactWindow" : 5, "z": [1,2] }', WINDOW, '{ "autoCompactWindow" : 133000, "z": [1,2] }'),
        (
            '{\r\n\t"a": ["x", "y"]\r\n}\r\n',
            READ_LIMIT,
            '{\r\n\t"a": ["x", "y"],\r\n\t"env": {\r\n\t\t"READ_LIMIT": "2000"\r\n\t}\r\n}\r\n',
        ),
        (
            '{\n    "env": {},\n    "a": "secret"\n}',
            READ_LIMIT,
            '{\n    "env": {\n        "READ_LIMIT": "2000"\n    },\n    "a": "secret"\n}',
        ),
        (
            '{\n  "permissions": {\n    "deny": ["Bash(rm:*)"],\n    "allow": []\n  }\n}\n',
            DENY,
            '{\n  "permissions": {\n    "deny": ["Bash(rm:*)", "Workflow", "ListAgents"],\n    "allow": []\n  }\n}\n',
        ),
        (
            '{"env": {"A": "1"}, "env": {"B": "}"}}',
            READ_LIMIT,
            '{"env": {"A": "1"}, "env": {"B": "}", "READ_LIMIT": "2000"}}',
        ),
    ],
)
def test_json_keeps_its_layout(before, change, after, tmp_path):
    assert changed(tmp_path / "settings.json", before, change).decode() == after


TOML = """# Ours.
model = 'gpt-5.5'  # the cheap one

# The shop's server.
[mcp_servers.shop]
env = { KEY = "secret" }
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        TOML,
        TOML.rstrip(),
        "",
        "# Only a comment",
        f"tool_output_token_limit = 9_000  # why\n{TOML}",
        f"agents = {{ max_threads = 2 }}  # few\n{TOML}",
        f"agents.max_threads = 2\n{TOML}",
        f"[agents.reviewer]\neffort = 'secret'\n{TOML}",
        f"[agents]\nenabled = true  # for now\n{TOML}[agents.reviewer]\nmodel = 'x'\n",
        'notes = """\ntool_output_token_limit = 1\n[agents]\n"""\n',
    ],
)
def test_toml_keeps_its_comments_and_other_settings(text, newline, tmp_path):
    text = text.replace("\n", newline)
    after = changed(tmp_path / "config.toml", text, LIMIT, NO_AGENTS).decode()

    expected = tomlkit.parse(text).unwrap() | {"tool_output_token_limit": 2000}
    expected["agents"] = {**expected.get("agents", {}), "enabled": False}
    assert tomlkit.parse(after).unwrap() == expected
    assert all(line[line.index("#") :] in after for line in text.splitlines() if "#" in line)
    assert after.count("\r\n") == (after.count("\n") if "\r\n" in text else 0)


def test_a_new_toml_key_does_not_come_between_a_comment_and_its_table(tmp_path):
    assert (
        "# The shop's server.\n[mcp_servers.shop]" in changed(tmp_path / "config.toml", TOML, LIMIT).decode()
    )


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{}[],:é\n ', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('k"}', max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(
    others=st.dictionaries(st.text("ab", max_size=2), VALUES, max_size=3),
    denied=st.none() | st.lists(st.text("xy", max_size=2), max_size=2),
    indent=st.sampled_from([None, 0, 2, 4, "\t"]),
    saved_as=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_json_gains_only_the_change(tmp_path_factory, others, denied, indent, saved_as):
    before = others if denied is None else {"permissions": {"deny": denied}, **others}
    saved = json.dumps(before, indent=indent, ensure_ascii=False).encode(saved_as)
    path = tmp_path_factory.getbasetemp() / "any.json"

    after = changed(path, saved, WINDOW, DENY, READ_LIMIT)

    added = {"autoCompactWindow": 133000, "env": {"READ_LIMIT": "2000"}}
    assert json.loads(after.decode(saved_as)) == others | added | {
        "permissions": {"deny": (denied or []) + DENY[2]}
    }
    remaining = iter(after)
    assert all(byte in remaining for byte in saved)
    assert after.startswith(codecs.BOM_UTF8) == (saved_as == "utf-8-sig")


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("a.json", b'{\n// ours\n"a": 1}', "line 2.*ignores all of a file that has a comment"),
        ("a.json", b'{"a": 1,}', "cannot be parsed"),
        ("a.json", b'{"a": NaN}', "NaN is not JSON"),
        ("a.json", b"[]", "not an object"),
        ("a.json", b'{"a": "\xe9"}', "cannot be parsed"),
        ("a.json", b"[" * 100_000, "cannot be parsed"),
        ("a.json", b'{"permissions": []}', "`permissions` should be a table"),
        ("a.json", b'{"permissions": null}', "`permissions` should be a table"),
        ("a.json", b'{"permissions": {"deny": "Bash"}}', "`permissions.deny` should be a list"),
        ("a.toml", b"a = 1\na = 2", "cannot be parsed"),
        ("a.toml", b"[a", "cannot be parsed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_makes_no_sense_is_refused(name, saved, cause, tmp_path):
    (path := tmp_path / name).write_bytes(saved)
    with pytest.raises(ToolscopeError, match=cause):
        SettingsFile(path).change(*DENY)


def ready(path):
    file = SettingsFile(path)
    file.change(*WINDOW)
    return file


def test_a_link_and_a_private_mode_are_kept(tmp_path):
    (real := tmp_path / "real.json").write_text("{}")
    real.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    ready(link).save()
    assert link.is_symlink()
    assert (json.loads(real.read_text()), real.stat().st_mode & 0o777) == (
        {"autoCompactWindow": 133000},
        0o600,
    )


def test_a_read_only_file_and_one_edited_meanwhile_are_left_alone(tmp_path):
    (path := tmp_path / "a.json").write_text("{}")
    file = ready(path)
    path.write_text('{"a": 1}')
    with pytest.raises(ToolscopeError, match="edited just now"):
        file.save()
    path.chmod(0o444)
    with pytest.raises(ToolscopeError, match="read-only"):
        ready(path).save()
    assert path.read_text() == '{"a": 1}'


def test_a_full_disk_leaves_every_file_as_it_was(tmp_path, monkeypatch):
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    for path in paths:
        path.write_text("{}")
    failures = iter([None, OSError(28, "No space left on device"), None])

    def fsync(descriptor):
        if failure := next(failures):
            raise failure

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ToolscopeError, match="No space left"), all_or_none() as saved:
        for file in map(ready, paths):
            file.save()
            saved.append(file)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.json*")} == {
        "a.json": "{}",
        "b.json": "{}",
    }
