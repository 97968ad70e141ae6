"""What `apply` takes for granted of the real harnesses, and why some settings are never advised."""

import json

import pytest
from harnesses.cases import UNEVEN, printing, read_on, reading
from harnesses.rig import ClaudeCode, Codex, source
from harnesses.script import Script

pytestmark = pytest.mark.outside


def largest_result(model):
    return max(map(model.count, model.delivered().values()))


def test_codex_obeys_a_project_only_once_it_is_trusted_and_apply_says_so(tmp_path):
    comment = "# Shared with the team.\n"
    codex = Codex(tmp_path, UNEVEN | {".codex/config.toml": comment})
    codex.run(printing(UNEVEN, codex))
    codex.toolscope("import", "--from", "codex")
    large = [codex.shell("cat part2.py")]

    assert "have not trusted the project" in codex.toolscope("apply", "codex-cap", "--yes")
    assert comment in (codex.project / ".codex/config.toml").read_text()
    assert largest_result(codex.run(large)) > 8000
    codex.trust_project()
    assert largest_result(codex.run(large)) < 3000
    codex.toolscope("apply", "--undo")
    assert largest_result(codex.run(large)) > 8000

    (codex.home / ".codex/config.toml").unlink()
    codex.toolscope("apply", "codex-cap", "--yes", "--user")
    assert largest_result(codex.run(large)) < 3000


def test_a_limit_that_backfires_is_found_out_and_undone(tmp_path):
    """The first runs hold no cut, so they cannot show that this model reads every page."""
    claude = ClaudeCode(tmp_path, UNEVEN)

    def five_tasks():
        usd = sum(claude.run(Script(reading(UNEVEN, claude), react=read_on)).bill.usd for _ in range(5))
        claude.toolscope("import", "--from", "claude-code")
        return usd

    before = five_tasks()
    assert "does not fetch the rest" in claude.toolscope("apply", "claude-code-cap-read", "--yes")
    after = five_tasks()

    (row,) = json.loads(claude.toolscope("report", "--json"))["applied"]
    assert row["realised_usd"]["value"] == pytest.approx(before - after, rel=0.01)
    assert row["undo"]
    claude.toolscope("apply", "--undo")
    assert largest_result(claude.run([claude.read("part2.py")])) > 8000


@pytest.mark.parametrize(
    ("settings", "obeyed"),
    [
        ('\ufeff{"permissions": {"deny": ["Workflow"]}}', True),
        ('{"permissions": {}, "permissions": {"deny": ["Workflow"]}}', True),
        ('// Ours.\n{"permissions": {"deny": ["Workflow"]}}', False),
        ('{"permissions": {"deny": ["Workflow"]},}', False),
    ],
)
def test_claude_code_ignores_the_files_that_apply_refuses(settings, obeyed, tmp_path):
    model = ClaudeCode(tmp_path, {".claude/settings.json": settings}).run([])
    assert ("Workflow" not in model.requests[0].definitions) == obeyed


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["ToolSearch"]}},
        {"permissions": {"deny": ["Skill"]}},
        {"skillOverrides": {"workflow-authoring": "user-invocable-only"}},
    ],
)
def test_taking_these_away_makes_the_opening_larger(settings, tmp_path):
    claude = ClaudeCode(tmp_path)
    before = claude.run([]).bill.input
    claude.write(".claude/settings.json", settings)
    assert claude.run([]).bill.input > before + 1000


def test_the_limit_on_a_shell_loses_the_end_of_a_failing_command(tmp_path):
    claude = ClaudeCode(tmp_path, {"a.py": source(6000)})
    failing = [claude.shell("cat a.py; echo $((6 * 7)) FAILED; exit 1")]
    assert "42 FAILED" in "".join(claude.run(failing).delivered().values())
    claude.write(".claude/settings.json", {"bashOutputMaxChars": 8000})
    assert "42 FAILED" not in "".join(claude.run(failing).delivered().values())
