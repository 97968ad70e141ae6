"""What Qwen Code and Copilot CLI log, and what Codex prints and exports, against the model's bill."""

import json

import pytest
from harnesses.rig import Codex, Harness, source
from harnesses.script import Script
from peers import serving
from scripted_model import Call, Think

pytestmark = pytest.mark.outside

FILES = {f"{number}.py": source(3000, number) for number in range(22)}
MODEL, WINDOW = "claude-sonnet-4-6", 80_000
TOTALS = """SELECT count(*) AS calls, sum(input_tokens) AS input, sum(cache_read_tokens) AS read,
    sum(output_tokens) AS output FROM model_calls"""


class QwenCode(Harness):
    name, program, log_files = "qwen-code", "qwen", ".qwen/projects/**/*.jsonl"

    def read(self, path):
        return Call("read_file", file_path=str(self.project / path))

    def delegate(self, task):
        options = {"subagent_type": "general-purpose", "run_in_background": False}
        return Call("agent", description="Look around", prompt=task, **options)

    def _prepare(self, url, prompt, arguments):
        settings = {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "anthropic"}},
            "model": {"generationConfig": {"contextWindowSize": WINDOW}},
        }
        self.write(self.home / ".qwen/settings.json", settings)
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_MODEL": MODEL}
        return ["--approval-mode", "yolo", *arguments, "-p", prompt], env


class Copilot(Harness):
    name, program, log_files = "copilot", "copilot", ".copilot/session-state/*/events.jsonl"

    def read(self, path):
        return Call("view", path=str(self.project / path))

    def delegate(self, task):
        options = {"agent_type": "general-purpose", "name": "look", "mode": "sync"}
        return Call("task", description="Look around", prompt=task, **options)

    def _prepare(self, url, prompt, arguments):
        provider = {"BASE_URL": url, "TYPE": "anthropic", "API_KEY": "dummy", "MAX_PROMPT_TOKENS": WINDOW}
        env = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        env |= {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false", "COPILOT_MODEL": MODEL}
        return ["-p", prompt, "--allow-all-tools", *arguments], env


def rows(harness, query):
    return json.loads(harness.toolscope("sql", "--json", query))


def assert_is_the_bill(harness, model):
    (totals,) = rows(harness, TOTALS)
    assert totals == {name: getattr(model.bill, name) for name in totals}
    results = {name for request in model.requests for name in request.results}
    assert rows(harness, "SELECT tool_calls FROM tasks") == [{"tool_calls": len(results)}]


def survey(harness, files):
    reads = [harness.read(name) for name in files]
    steps = [Think(300, reads[0]), harness.delegate("Survey it."), *reads[2:]]
    return Script(steps, subagents={"Survey it.": reads[1:2]})


@pytest.mark.parametrize("kind", [QwenCode, Copilot])
def test_a_log_with_a_sub_agent_and_a_summary_imports_as_the_bill(kind, tmp_path):
    harness = kind(tmp_path, FILES)
    model = harness.run(script := survey(harness, FILES))
    harness.toolscope("import", "--from", harness.name)

    assert script.summaries
    assert_is_the_bill(harness, model)
    sent = {name: len(text) for request in model.requests for name, text in request.results.items()}
    assert {row["call_id"]: row["chars"] for row in rows(harness, "FROM tool_calls")} == sent


def test_codex_is_billed_once_from_its_telemetry_its_rollouts_and_its_output(tmp_path):
    codex = Codex(tmp_path, FILES)
    with serving("--store", codex.store, environment={"TOOLSCOPE_DOWNLOAD": "false"}) as server:
        exporter = f'otel.exporter={{otlp-http={{endpoint="{server.url}/v1/logs", protocol="binary"}}}}'
        model = codex.run(
            survey(codex, list(FILES)[:4]), "-c", exporter, "-c", 'otel.metrics_exporter="none"'
        )

    assert_is_the_bill(codex, model)
    reads = "SELECT count(DISTINCT context) AS contexts, min(tokens) AS least FROM tool_calls WHERE operation = 'cat'"
    assert rows(codex, reads) == [{"contexts": 2, "least": pytest.approx(3000, rel=0.05)}]

    codex.write("printed.jsonl", codex.printed)
    for arguments in (["printed.jsonl"], ["--from", "codex"]):
        codex.toolscope("import", *arguments)
        assert_is_the_bill(codex, model)
