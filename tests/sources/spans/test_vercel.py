"""The real Vercel AI SDK, against what a scripted model received."""

import subprocess
from pathlib import Path

import pytest
from peers import need, program
from scripted_model import Call

HERE = Path(__file__).parent


@pytest.mark.outside
@pytest.mark.parametrize("mode", ["generate", "stream"])
@pytest.mark.parametrize("integration", ["OpenTelemetry", "LegacyOpenTelemetry"])
def test_its_spans_give_what_the_model_received(scripted, cli, sql, tmp_path, integration, mode):
    need((HERE / "node_modules").is_dir(), "tests/sources/spans/package.json")
    model = scripted(
        [Call("rows"), [Call("text"), Call("summed")], Call("broken"), "Done."], cached_tokens=90
    )
    command = [program("node"), HERE / "vercel_agent.mjs", integration, mode]
    (tmp_path / "spans.json").write_bytes(subprocess.check_output(command, timeout=60))
    (tmp_path / "toolscope.toml").write_text('labels = ["tenant"]')
    cli("import", tmp_path / "spans.json")

    assert sql("SELECT task_id, input_tokens, model_calls FROM tasks") == [
        {"task_id": "ticket-1", "input_tokens": model.input_tokens, "model_calls": 4}
    ]
    assert sql("SELECT sum(cache_read_tokens) AS read FROM model_calls") == [{"read": 270}]
    assert sql("SELECT key, value FROM labels") == [{"key": "tenant", "value": "acme"}]
    calls = sql("SELECT * FROM tool_calls")
    assert sorted((call["call_id"], call["tool"]) for call in calls) == sorted(model.tools.items())
    assert {call["call_id"]: call["carried_tokens"] for call in calls} == model.carried_tokens()
    assert {call["truncation"] for call in calls} == {"none"}
    assert [call["tool"] for call in calls if call["error"]] == ["broken"]
