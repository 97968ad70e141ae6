"""Spans that more real libraries wrote, against what their scripted model received and billed."""

import json

import pytest

WHOLE = [
    *("bedrock-openinference", "genai-manual-openinference", "litellm-openinference", "litellm-otel"),
    *("llamaindex-nostream", "vercel", "vercel-ctx", "vercel-legacy", "vercel-tomodel"),
]
TOTALS = """SELECT count(*) AS tasks, sum(model_calls) AS model_calls, sum(tool_calls) AS tool_calls,
    sum(input_tokens) AS input_tokens, sum(loops) AS loops,
    (SELECT sum(cache_read_tokens) FROM model_calls) AS cache_read_tokens,
    (SELECT sum(output_tokens) FROM model_calls) AS output_tokens FROM tasks"""
TOOLS = """SELECT tool, count(*) AS calls, max(chars) AS chars, max(tokens) AS tokens,
    sum(carried_tokens) AS carried_tokens, max(truncation) AS truncation FROM tool_calls GROUP BY tool"""


@pytest.fixture
def load(shared, cli, sql):
    def run(folder):
        cli("import", shared / "captures" / folder / "spans.json")
        truth = json.loads((shared / "captures" / folder / "truth.json").read_text())
        return sql(TOTALS)[0], {row.pop("tool"): row for row in sql(TOOLS)}, truth

    return run


def agree(found, truth, *keys):
    assert {key: found[key] for key in keys} == {key: truth[key] for key in keys}


@pytest.mark.parametrize("folder", WHOLE)
def test_a_capture_gives_its_truth(load, sql, folder):
    totals, tools, truth = load(folder)
    agree(totals, truth, *totals)
    assert tools == truth["tools"]
    assert sql("SELECT cause FROM loops") == [{"cause": truth["loop_cause"]}]
    if "task_ids" in truth:
        assert [row["task_id"] for row in sql("SELECT task_id FROM tasks")] == truth["task_ids"]


def test_one_file_under_two_variants_is_two_equal_tasks(shared, cli, sql):
    for variant in "ab":
        cli("import", shared / "captures/litellm-otel/spans.json", "--variant", variant)
    assert (
        sql("SELECT model_calls, input_tokens FROM tasks") == [{"model_calls": 6, "input_tokens": 22545}] * 2
    )


def test_without_content_the_bill_is_right_and_sizes_come_from_its_growth(load):
    totals, tools, truth = load("vercel-nocontent")
    agree(totals, truth, *totals.keys() - {"loops"})
    for tool, true in truth["tools"].items():
        assert tools[tool]["carried_tokens"] == pytest.approx(true["carried_tokens"], rel=0.03)


@pytest.mark.parametrize("folder", ["genai-auto-openinference", "genai-auto-otel"])
def test_automatic_function_calling_shows_its_tools_and_says_what_is_missing(load, report, folder):
    totals, tools, truth = load(folder)
    agree(totals, truth, "tasks", "tool_calls", "loops")
    assert {tool: row["calls"] for tool, row in tools.items()} == {"list_orders": 2, "read_report": 8}
    said = json.dumps(report())
    assert "unbilled_requests" in said
    assert "never called" not in said


def test_mcp_over_http(load):
    totals, tools, truth = load("mcp-http-otel")
    agree(totals, truth, "tasks", "model_calls", "tool_calls", "loops")
    agree(tools["read_report"], truth["tools"]["read_report"], "calls", "chars", "truncation")
