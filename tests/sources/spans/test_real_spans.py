"""Spans that real frameworks wrote, against what their model's server received."""

import json

import pytest

WHOLE = [
    *("augments-adk", "google-adk", "google-adk-content", "langchain-openinference", "langchain-openllmetry"),
    *("langchain-openinference-attr-limit", "langchain-openinference-plus-openai", "openai-agents"),
    *("praisonaiagents-openinference", "promptise", "promptise-openinference", "pydantic-ai"),
    *("pydantic-ai-mcp", "pydantic-ai-no-content", "smolagents", "strands"),
]
WITHOUT_MESSAGES = {"augments-adk", "google-adk", "promptise"}


@pytest.fixture
def load(shared, cli, sql):
    def run(folder):
        cli("import", shared / "spans" / folder / "spans.otlp.jsonl")
        (task,) = sql("SELECT * FROM tasks")
        truth = json.loads((shared / "spans" / folder / "truth.json").read_text())
        return task, sql("SELECT * FROM tool_calls ORDER BY started_at"), truth

    return run


@pytest.mark.parametrize("folder", WHOLE)
def test_a_run_matches_what_the_model_received(load, folder):
    task, calls, truth = load(folder)
    assert (task["input_tokens"], task["model_calls"]) == (truth["prompt_tokens_sum"], truth["model_calls"])
    basis, error = ("inferred", 0.1) if folder in WITHOUT_MESSAGES else ("observed", 0.02)
    for call, true in zip(calls, truth["tool_calls"], strict=True):
        assert (call["tool"], call["carried_basis"]) == (true["tool"], basis)
        assert call["truncation"] != "silent" or call["tool"] == "list_orders_cut"
        if true["tokens"] > 1000:
            assert call["carried_tokens"] == pytest.approx(true["input_tokens_all_sends"], rel=error)


def test_mcp_spans_alone_count_calls_and_know_no_sizes(load):
    task, calls, truth = load("mcp")
    assert [call["tool"] for call in calls] == [call["tool"] for call in truth["tool_calls"]]
    assert task["input_tokens"] is None
    assert {(call["tokens"], call["carried_tokens"]) for call in calls} == {(None, None)}


def test_dropped_attributes_are_named_and_never_zero(load, sql):
    task, calls, truth = load("langchain-openinference-long")
    assert (task["model_calls"], task["tool_calls"]) == (26, 25)
    assert task["input_tokens"] == sum(truth["prompt_tokens"][:13])
    assert sql("SELECT DISTINCT usage_gap, input_tokens FROM model_calls WHERE turn > 13") == [
        {"usage_gap": "dropped_attributes", "input_tokens": None}
    ]
    assert calls[0]["carried_tokens"] == truth["tool_calls"][0]["input_tokens_all_sends"]
