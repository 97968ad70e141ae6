"""Each piece of advice, followed on the real harness, saves what it promised."""

import json
import re

import pytest
from harnesses.cases import CASES
from harnesses.proof import TOLERANCE, bill_of, follow
from harnesses.rig import HERE

from toolscope.replay.harnesses import HARNESSES

PACKAGES = {
    "claude-code": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "gemini-cli": "@google/gemini-cli",
    "opencode": "opencode-ai",
}


@pytest.mark.outside
@pytest.mark.parametrize("case", CASES, ids=lambda case: re.sub(r"\W+", "-", case.name))
def test_the_bill_falls_by_what_was_promised(case, tmp_path):
    outcome = follow(case, tmp_path)
    assert (outcome.promised is not None) == case.advised
    if case.advised:
        assert outcome.realised > 0
        assert abs(outcome.miss) <= TOLERANCE, outcome


@pytest.mark.outside
@pytest.mark.parametrize("name", ["Claude Code, Read limit", "Codex, output limit"])
def test_a_project_is_promised_only_its_own_saving(name, tmp_path):
    (case,) = (case for case in CASES if case.name == name)
    elsewhere = case.harness(tmp_path / "elsewhere")
    bill_of(case, elsewhere)
    elsewhere.store = tmp_path.resolve() / "store"
    elsewhere.toolscope("import", "--from", elsewhere.name)
    outcome = follow(case, tmp_path, share=0.5)
    assert outcome.realised > 0
    assert abs(outcome.miss) <= TOLERANCE, outcome


def test_the_versions_that_advice_names_are_those_that_are_run():
    pinned = json.loads((HERE / "package.json").read_text())["dependencies"]
    named = {name: harness.version for name, harness in HARNESSES.items() if harness.version}
    assert named == {name: pinned[package] for name, package in PACKAGES.items()}
    assert {case.kind.name for case in CASES} == named.keys()
