"""The rig itself: each real harness takes the script's steps, alone, and its bill can be trusted."""

import json

import pytest
from harnesses.rig import ClaudeCode, Codex, GeminiCli, Opencode, source
from harnesses.script import Pause, Script
from scripted_model import Think

pytestmark = pytest.mark.outside

TOTALS = """select count(*) as calls, sum(input_tokens) as input, sum(cache_read_tokens) as read,
    sum(output_tokens) as output from model_calls"""


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, GeminiCli, Opencode])
def test_a_harness_takes_the_steps_and_its_log_imports_as_the_bill(kind, tmp_path):
    text = source(3000)
    harness = kind(tmp_path, {"a.py": text})
    model = harness.run([Think(300, harness.read("a.py")), harness.shell("echo $((6 * 7))")])

    read, echoed = model.requests[-1].results.values()
    assert text.splitlines()[-1] in read
    assert "42" in echoed
    assert model.turned_away == []
    harness.toolscope("import", "--from", harness.name)
    (totals,) = json.loads(harness.toolscope("sql", "--json", TOTALS))
    assert totals == {name: getattr(model.bill, name) for name in totals}


def test_the_bill_is_what_claude_code_works_out_for_itself(tmp_path):
    files = {f"{number}.py": source(8000, number) for number in range(10)}
    settings = {"autoCompactWindow": 100_000, "promptCacheTtl": "1h"}
    claude = ClaudeCode(tmp_path, files | {".claude/settings.json": settings})
    reads = [claude.read(name) for name in files]
    script = Script([claude.delegate("Survey it."), *reads], subagents={"Survey it.": reads[:2]})

    bill = claude.run(script).bill

    assert script.summaries == 1
    assert 0 < bill.written_1h < bill.written
    assert bill.usd == pytest.approx(json.loads(claude.printed)["total_cost_usd"])


@pytest.mark.parametrize(("lifetime", "kept"), [("5m", False), ("1h", True)])
def test_a_pause_empties_the_cache_that_it_outlasts(lifetime, kept, tmp_path):
    claude = ClaudeCode(tmp_path, {".claude/settings.json": {"promptCacheTtl": lifetime}})
    first, second = claude.run([claude.shell("echo 1"), Pause(600), "Done."]).requests
    assert second.read == (first.input_tokens if kept else 0)
