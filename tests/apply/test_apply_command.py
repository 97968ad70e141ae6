"""`toolscope apply`, as its user meets it."""

import io
import json
import sys
from pathlib import Path

import pytest
from cached_runs import CachedRun

from toolscope.apply.proposal import changed_files
from toolscope.errors import ToolscopeError
from toolscope.settings_files.places import value_in_force
from toolscope.sources.briefing import folder_hashes

CACHE, COMPACT, CODEX = "claude-code-cache-1h", "claude-code-compact", "codex-compact"
SETTINGS, LOCAL = Path(".claude/settings.json"), Path(".claude/settings.local.json")
CONFIG = Path(".codex/config.toml")
OURS = '{\n  "env": {"KEY": "sk-secret"},\n  "permissions": {"allow": ["Bash(ls:*)"]}\n}\n'


def session(service, model, wait=0, folder=None):
    run = CachedRun(f"{service}{folder or ''}", model=model, opening=12_000)
    run.common["service"] = service
    if folder:
        run.think(
            harness_settings=tuple((key, str(value)) for key, value in folder_hashes(str(folder)).items())
        )
    for _ in range(12):
        run.reads(1900, wait=wait).reads(*[1900] * 9)
    return run.end().save()


@pytest.fixture(autouse=True)
def runs():
    session("claude-code", "claude-opus-4-6", wait=900)
    session("codex", "gpt-5.5")


@pytest.fixture
def apply(cli):
    return lambda *arguments: json.loads(cli("apply", "--json", *arguments))


@pytest.fixture
def answer(monkeypatch):
    return lambda typed: monkeypatch.setattr(sys, "stdin", io.StringIO(typed))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def files_under(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != "HEAD"
    }


def test_with_no_id_it_lists_and_changes_nothing(cli, apply, report):
    listed = cli("apply", "--yes")
    applicable = [finding["id"] for finding in report()["findings"] if finding["applicable"]]
    assert {CACHE, COMPACT, CODEX} <= set(applicable)
    assert all(name in listed for name in applicable)
    assert sorted(finding["id"] for finding in apply()["findings"]) == sorted(applicable)
    assert files_under(".") == {}


@pytest.mark.parametrize(
    ("typed", "applied"), [("y\n", True), ("YES\n", True), ("\n", False), ("no\n", False)]
)
def test_it_shows_the_change_its_saving_and_its_risk_and_asks(cli, report, answer, typed, applied):
    (finding,) = (one for one in report()["findings"] if one["id"] == COMPACT)
    write(SETTINGS, OURS)
    answer(typed)

    shown = cli("apply", COMPACT)

    assert f"set autoCompactWindow to {finding['changes'][0]['value']}" in shown
    assert (
        f"${finding['saving_usd']:.2f}, break-even at {finding['break_even_calls']:.0%} more model calls"
        in shown
    )
    assert finding["risk"][:40] in shown
    assert "sk-secret" not in shown
    assert ("autoCompactWindow" in SETTINGS.read_text()) == applied


def test_with_nobody_to_ask_nothing_is_changed(cli, apply, answer):
    answer("")
    assert "Add --yes" in cli("apply", COMPACT, code=2)
    shown = apply(COMPACT)
    assert (shown["applied"], len(shown["changes"])) == (False, 1)
    assert files_under(".") == {}


def test_several_findings_are_applied_together_and_undone_together(cli, apply, report, home, tmp_path):
    savings = {finding["id"]: finding["saving_usd"] for finding in report()["findings"]}
    write(SETTINGS, OURS)

    made = apply(CACHE, COMPACT, CODEX, "--yes")

    window, limit = (
        next(change["value"] for change in made["changes"] if change["key"] == [key])
        for key in ("autoCompactWindow", "model_auto_compact_token_limit")
    )
    assert json.loads(SETTINGS.read_text()) == json.loads(OURS) | {
        "promptCacheTtl": "1h",
        "autoCompactWindow": window,
    }
    assert CONFIG.read_text() == f"model_auto_compact_token_limit = {limit}\n"
    overlapping = made["predicted_saving_usd"] - savings[CODEX]
    assert max(savings[CACHE], savings[COMPACT]) < overlapping < savings[CACHE] + savings[COMPACT]
    assert files_under(home) == {}
    assert not any(b"sk-secret" in data for data in files_under(tmp_path / "store").values())

    assert sorted(apply("--undo")["undone"]) == [CACHE, COMPACT, CODEX]
    assert files_under(".") == {SETTINGS: OURS.encode()}
    assert not CONFIG.parent.exists()
    assert "nothing to undo" in cli("apply", "--undo", code=2)


def test_what_is_applied_is_neither_advised_nor_applied_again(cli, apply, report):
    apply(CACHE, "--yes")
    assert CACHE not in [finding["id"] for finding in report()["findings"] + apply()["findings"]]
    assert "have this change already" in cli("apply", CACHE, "--yes")
    cli("apply", "--undo")
    assert files_under(".") == {}
    assert CACHE in [finding["id"] for finding in report()["findings"]]


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        (COMPACT, SETTINGS, '{"autoCompactWindow": 100000}'),
        (COMPACT, "../home" / SETTINGS, '{"autoCompactWindow": 100000}'),
        (COMPACT, LOCAL, '{"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000"}}'),
        (CACHE, "../home" / SETTINGS, '{"promptCacheTtl": "1h"}'),
        (CODEX, "../home" / CONFIG, "model_auto_compact_token_limit = 60000"),
    ],
)
def test_what_was_set_by_hand_is_not_offered_and_a_stricter_limit_stays(apply, report, name, path, text):
    write(path, text)
    assert name not in [finding["id"] for finding in report()["findings"] + apply()["findings"]]
    done = apply(name, "--yes")
    assert (done["applied"], done["changes"], done["predicted_saving_usd"]) == (False, [], 0)
    assert path.read_text() == text


def test_changes_are_undone_newest_first(cli):
    write(SETTINGS, first := '{"autoCompactWindow": 900000}')
    cli("apply", COMPACT, "--yes")
    second = SETTINGS.read_text()
    cli("apply", CACHE, "--yes")
    for expected in (second, first):
        cli("apply", "--undo")
        assert SETTINGS.read_text() == expected


def test_a_later_edit_is_never_undone(cli, report):
    cli("apply", CACHE, "--yes")
    write(SETTINGS, edited := '{"promptCacheTtl": "1h", "model": "opus"}')
    assert "remove promptCacheTtl" in cli("apply", "--undo", code=2)
    assert SETTINGS.read_text() == edited

    write(SETTINGS, by_hand := '{"model": "opus"}')
    cli("apply", "--undo")
    assert (SETTINGS.read_text(), report()["applied"]) == (by_hand, [])


def test_only_user_touches_the_users_own_settings(cli, home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    cli("apply", CACHE, CODEX, "--yes", "--user")
    assert set(files_under(home)) == {home / SETTINGS, home / "elsewhere/config.toml"}
    assert files_under(".") == {}
    assert "add --user" in cli("apply", "--undo", code=2)
    cli("apply", "--undo", "--user")
    assert files_under(home) == {}


def test_the_home_is_no_project_and_a_link_does_not_lead_out_of_one(cli, home, tmp_path, monkeypatch):
    write(home / SETTINGS, OURS)
    write(tmp_path / "other.toml", "")
    SETTINGS.parent.symlink_to(home / ".claude")
    CONFIG.parent.mkdir()
    CONFIG.symlink_to(tmp_path / "other.toml")
    assert "add --user" in cli("apply", CACHE, "--yes", code=2)
    assert "outside this project" in cli("apply", CODEX, "--yes", code=2)
    monkeypatch.chdir(home)
    assert "add --user" in cli("apply", CACHE, "--yes", code=2)

    write(home / ".git/HEAD", "")
    (home / "notes").mkdir()
    monkeypatch.chdir(home / "notes")
    cli("apply", CACHE, "--yes")
    assert set(files_under(home)) == {home / SETTINGS, home / "notes" / SETTINGS}
    assert (home / SETTINGS).read_text() == OURS


def test_another_project_with_the_same_store_has_its_own_changes(cli, tmp_path, monkeypatch):
    cli("apply", CACHE, "--yes")
    for stray in ("second", ".git", ".claude"):  # outside a repository, a folder above is not the project
        (tmp_path / stray).mkdir()
    monkeypatch.chdir(tmp_path / "second")
    assert "nothing to undo" in cli("apply", "--undo", code=2)
    cli("apply", CACHE, "--yes")
    assert SETTINGS.exists()
    cli("apply", "--undo")
    assert files_under(".") == {}
    assert (tmp_path / "project" / SETTINGS).exists()


def test_a_value_is_changed_in_the_file_that_overrides_the_others(apply):
    write(LOCAL, '{"promptCacheTtl": "5m"}')
    assert "overrides `promptCacheTtl`" in apply(CACHE, "--yes", "--user")["cautions"][0]
    apply(CACHE, "--yes")
    assert files_under(".") == {LOCAL: b'{"promptCacheTtl": "1h"}'}


def test_it_says_when_the_harness_will_not_obey(apply, answer, home, monkeypatch):
    answer("")
    assert "have not trusted the project" in apply(CODEX)["cautions"][0]
    write(home / CONFIG, f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"')
    project = Path.cwd()
    Path("src").mkdir()
    monkeypatch.chdir("src")
    assert apply(CODEX)["cautions"] == []
    monkeypatch.setenv("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "400000")
    started_elsewhere, overridden = apply(COMPACT)["cautions"]
    assert started_elsewhere.endswith(f"started in {project}.")
    assert "CLAUDE_CODE_AUTO_COMPACT_WINDOW is set" in overridden


def test_one_bad_file_stops_all_of_the_change(cli, report):
    write(CONFIG, "[unfinished")
    assert f"{CONFIG} cannot be parsed" in cli("apply", CACHE, CODEX, "--yes", code=2)
    assert (files_under("."), report()["applied"]) == ({CONFIG: b"[unfinished"}, [])
    assert CACHE in cli("apply")


def test_a_change_that_the_store_cannot_remember_is_not_made(cli, tmp_path):
    write(SETTINGS, OURS)
    (tmp_path / "store/applied.new").mkdir()  # where the store would write its draft
    assert "store" in cli("apply", CACHE, "--yes", code=2)
    assert SETTINGS.read_text() == OURS


def test_an_id_that_cannot_be_applied_says_why(cli, report):
    assert CACHE in cli("apply", "no-such-id", "--yes", code=2)
    session("shop", "claude-opus-4-6", wait=900)
    finding = next(one for one in report()["findings"] if one["saving_usd"] and not one["applicable"])
    assert finding["advice"] in cli("apply", finding["id"], "--yes", code=2)


def change(harness, key, value, action="set"):
    wanted = {"harness": harness, "key": key.split("."), "value": value, "action": action}
    return changed_files(harness, [wanted], for_user=False)


@pytest.mark.parametrize(
    "arguments",
    [
        ("claude-code", "permissions.allow", ["Bash"], "add"),
        ("claude-code", "permissions.deny", []),
        ("claude-code", "permissions.defaultMode", "acceptEdits"),
        ("codex", "sandbox_mode", "danger-full-access"),
        ("codex", "approval_policy", "never"),
        ("codex", "projects.here.trust_level", "trusted"),
    ],
)
def test_no_permission_is_widened(arguments):
    with pytest.raises(ToolscopeError, match="could widen a permission"):
        change(*arguments)


def test_denials_are_only_added_to_and_a_skill_that_is_off_stays_off(home):
    write(SETTINGS, '{"permissions": {"deny": ["Read(.env)", "Workflow"]}}')
    write(home / SETTINGS, '{"skillOverrides": {"deploy": "off"}}')
    (file,) = change("claude-code", "permissions.deny", ["Workflow", "ListAgents"], "add")
    assert file.get(["permissions", "deny"]) == ["Read(.env)", "Workflow", "ListAgents"]
    assert change("claude-code", "skillOverrides.deploy", "user-invocable-only") == []


def test_the_value_in_force_is_the_one_that_the_harness_would_take(home):
    write(home / SETTINGS, '{"autoCompactWindow": 200000, "permissions": {"deny": ["Workflow"]}}')
    write(SETTINGS, '{"autoCompactWindow": 300000, "permissions": {"deny": ["Grep"]}}')
    write(LOCAL, '{"autoCompactWindow": 400000,}')
    write(CONFIG, "tool_output_token_limit = 2000")
    assert value_in_force("claude-code", ["autoCompactWindow"]) == 300000
    assert value_in_force("claude-code", ["permissions", "deny"]) == ["Workflow", "Grep"]
    assert value_in_force("codex", ["tool_output_token_limit"]) is None
    write(home / CONFIG, f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"')
    assert value_in_force("codex", ["tool_output_token_limit"]) == 2000


def test_a_project_is_promised_and_judged_on_its_own_tasks(cli, apply, report, answer, tmp_path):
    answer("")
    assert "1 stored task from any project" in " ".join(cli("apply", CACHE, "--yes").split())
    cli("apply", "--undo")
    for folder in (Path.cwd(), Path.cwd() / "below", tmp_path / "elsewhere"):
        session("claude-code", "claude-opus-4-6", wait=900, folder=folder)
        session("codex", "gpt-5.5", folder=folder)
    promised = {finding["id"]: finding["saving_usd"] for finding in report()["findings"]}

    assert apply(CACHE, "--user")["predicted_saving_usd"] == pytest.approx(promised[CACHE])
    # Claude Code reads a project's file only where it is started. Codex reads it anywhere in the repository.
    assert apply(CACHE, "--yes")["predicted_saving_usd"] == pytest.approx(promised[CACHE] / 4, rel=0.03)
    assert apply(CODEX, "--yes")["predicted_saving_usd"] == pytest.approx(promised[CODEX] / 2, rel=0.03)
    assert {row["stack"]: row["tasks_before"] for row in report()["applied"]} == {
        "claude-code": 1,
        "codex": 2,
    }


def test_a_fix_that_would_lose_money_in_this_project_is_neither_listed_nor_applied(cli, apply):
    session("claude-code", "claude-opus-4-6", wait=0, folder=Path.cwd())
    assert COMPACT in cli("apply") and CACHE not in cli("apply") and CACHE in cli("apply", "--user")
    assert "The saving is in other projects" in " ".join(cli("apply", CACHE, "--yes", code=2).split())
    assert files_under(".") == {}
